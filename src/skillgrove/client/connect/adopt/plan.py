"""Deciding what moves, and what the client will load afterwards. Nothing of the user's is written here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from os.path import expanduser
from pathlib import Path
from typing import Any

from skillgrove.client.connect.adopt import context, own_entry, record, servers, skill_folders, skills
from skillgrove.client.connect.adopt.record import Record
from skillgrove.client.connect.adopt.scope import OWN_SECTION, Scope, section_keys, table_at, with_value
from skillgrove.client.connect.adopt.servers import Server
from skillgrove.client.connect.adopt.settings import read_settings
from skillgrove.client.connect.adopt.skills import Skill
from skillgrove.client.connect.adopt.translation import provided_for
from skillgrove.client.connect.clients import Entry
from skillgrove.client.connect.config_file import ConfigFile
from skillgrove.client.connect.merge import Arguments, arguments_of
from skillgrove.client.connect.targets import Local
from skillgrove.errors import SkillgroveError
from skillgrove.upstreams.config.reading import project_key


@dataclass(frozen=True, repr=False)
class Plan:
    scope: Scope
    record: Record
    """What was adopted before."""
    servers: list[Server]
    skills: list[Skill]
    ours: ConfigFile
    ours_wanted: dict[str, Any]
    entry_before: Entry | None
    entry: Entry | None
    """None if there is nothing to do."""
    own_before: int
    own_after: int
    """Bytes of context that Skillgrove itself takes."""

    @property
    def before(self) -> int:
        return self.own_before + sum(item.size or 0 for item in self._items)

    @property
    def after(self) -> int:
        return self.own_after + sum(item.size or 0 for item in self._items if item.reason)

    @property
    def _items(self) -> list[Server | Skill]:
        return [*self.servers, *self.skills]


def make_plan(scope: Scope, name: str | None, given: Local, *, shared: bool, tell: Callable[[str], None]) -> Plan:
    """`tell` is given each slow step as it begins."""
    # A project's entry replaces the user's entry of the same name, which would hide all that the user adopted.
    default = "skillgrove-project" if scope.project else "skillgrove"
    adopted = record.load(scope) or Record(name or default, str(scope.skills_folder), [])
    if name not in (None, adopted.name):
        message = f"What was adopted from {scope.path} is served by the entry '{adopted.name}'."
        raise SkillgroveError("entry_conflict", message, "Leave out --name, or run --undo first.")
    file, ours = scope.read(), scope.read_servers()
    settings = read_settings(scope, file)
    local = table_at(file.document, *section_keys(scope.client.section, project_key()))
    if adopted.name in settings.elsewhere or adopted.name in local:
        message = (
            f"Another scope of {scope.client.title}'s also has an entry '{adopted.name}', and one would hide the other."
        )
        raise SkillgroveError("entry_conflict", message, "Choose another name with --name.")
    if not scope.project and adopted.name in settings.unstarted:
        message = f"The entry '{adopted.name}' is switched off in this project."
        raise SkillgroveError("entry_conflict", message, f"Switch it on in {scope.client.title} first.")
    old = table_at(file.document, scope.client.section).get(adopted.name)
    entry = own_entry.adopting(scope, file, adopted.name, given, Path(adopted.skills_folder))
    arguments = arguments_of(entry) or Arguments([], [])

    served = [Path(expanduser(folder)) for folder in arguments.folders]
    tell("Reading and scanning the skills…")
    all_skills = skills.choose(scope, settings, served, shared=shared)
    tell("Starting each server to see its tools…")
    all_servers = servers.choose(scope, file.document, ours.document, settings, adopted.name)
    new_skills = [skill.path for skill in all_skills if not skill.reason]
    new_servers = [server for server in all_servers if not server.reason]
    entry = provided_for(scope, entry, [server.written for server in new_servers])
    wanted: dict[str, Any] = {OWN_SECTION: {}} | ours.document
    if workspace := servers.workspace(scope):
        wanted["workspace"] = str(workspace)
    for server in new_servers:
        wanted = with_value(wanted, (*section_keys(OWN_SECTION, server.local_to), server.name), server.written)

    tell("Measuring the context in a trial run…")
    earlier = arguments_of(old)
    before = context.skillgrove_bytes(earlier) if earlier else 0
    if not (new_skills or new_servers or (adopted.runs and entry != old)):
        return Plan(scope, adopted, all_servers, all_skills, ours, wanted, old, None, before, before)
    after = context.skillgrove_bytes(arguments, new_skills, wanted)
    return Plan(scope, adopted, all_servers, all_skills, ours, wanted, old, entry, before, after)


def notes(plan: Plan) -> Iterator[str]:
    """What the user cannot tell from the list of what moves."""
    scope, title = plan.scope, plan.scope.client.title
    if any(not server.reason for server in plan.servers):
        yield "Only a moved server's tools are passed on: not its prompts or resources, nor the client's roots."
        yield f"Adopted tools are called through Skillgrove's, so {title}'s approvals of single tools no longer apply."
        if scope.agent in ("cursor", "vscode"):
            yield (
                f"Servers and tools that you switched off in {title}'s window are not in its file. "
                f"Give them 'disabled' or 'deny' in {scope.servers_file}."
            )
    for folder in sorted({skill.path.parent for skill in plan.skills if not skill.reason}):
        if others := skill_folders.other_readers(scope, folder):
            yield (
                f"{folder} is also read by {others}. To keep the moved skills there, "
                f"run `skillgrove connect CLIENT {plan.record.skills_folder}`."
            )
    if scope.project and plan.entry:
        yield "The entry holds this machine's paths, so others who use this project would lose what moves."
        yield f"{title} uses a project's servers only once you have trusted or approved them."
    if scope.agent == "claude-code" and not scope.project:
        for key, state in table_at(scope.read().document, "projects").items():
            if key != project_key() and table_at(state, scope.client.section):
                yield f"{key} has servers of its own. Run this command there to adopt them too."
