"""Carrying out a plan, in an order that leaves every server and skill usable if it stops at any point."""

import os
import tempfile
from pathlib import Path

from msgspec.structs import replace

from skillgrove.client.connect import config_file
from skillgrove.client.connect.adopt import moves, record
from skillgrove.client.connect.adopt.plan import Plan
from skillgrove.client.connect.adopt.record import MovedServer, MovedSkill, Run
from skillgrove.client.connect.adopt.scope import section_keys, table_at, with_value
from skillgrove.client.connect.clients import Entry
from skillgrove.client.connect.config_file import ConfigFile
from skillgrove.errors import SkillgroveError
from skillgrove.files import replace_file


def apply(plan: Plan, entry: Entry) -> Path | None:
    """Returns the backup of the client's file. A skill that cannot be moved is given its reason, and stays."""
    scope, folder = plan.scope, Path(plan.record.skills_folder)
    # Read again: planning takes seconds, and the client may have written since.
    file = scope.read()
    servers = [MovedServer(s.name, s.local_to, s.original, s.written) for s in plan.servers if not s.reason]
    skills = [skill for skill in plan.skills if not skill.reason]
    content, ours = _without(plan, file, servers, entry), plan.ours.edited(plan.ours_wanted)
    file.check_writable()
    plan.ours.check_writable()

    scope.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    backup = _back_up(file, scope.folder) if scope.path.exists() else None
    run = Run(
        servers=servers,
        skills=[MovedSkill(str(s.path), os.readlink(s.path) if s.path.is_symlink() else None) for s in skills],
        entry_before=plan.entry_before,
        entry_after=entry,
        had_section=scope.client.section in file.document,
        backup=backup.name if backup else None,
        left=record.digest(content),
    )
    try:
        record.save(scope, replace(plan.record, runs=[*plan.record.runs, run]))
        folder.mkdir(parents=True, exist_ok=True)
        replace_file(scope.servers_file, ours, secret=True)
        file.write(content)
    except (OSError, SkillgroveError):
        _take_back(plan, backup)
        raise
    for skill in skills:
        try:
            moves.move(skill.path, folder / skill.path.name, moves.link_from(folder, skill.path, scope.project))
        except OSError as error:
            skill.reason = f"It could not be moved: {error.strerror or 'a file could not be copied'}."
    return backup


def _without(plan: Plan, file: ConfigFile, servers: list[MovedServer], entry: Entry) -> bytes:
    section, wanted = plan.scope.client.section, file.document
    edits = [((section,), plan.record.name, plan.entry_before, entry)]
    for keys, name, seen, value in [
        *edits,
        *((section_keys(section, s.local_to), s.name, s.original, None) for s in servers),
    ]:
        if table_at(file.document, *keys).get(name) != seen:
            raise config_file.changed(file.path)
        wanted = with_value(wanted, (*keys, name), value)
    return file.edited(wanted)


def _back_up(file: ConfigFile, folder: Path) -> Path:
    descriptor, name = tempfile.mkstemp(dir=folder, prefix="backup-", suffix=file.path.suffix)
    os.close(descriptor)
    replace_file(Path(name), file.content, secret=True)
    return Path(name)


def _take_back(plan: Plan, backup: Path | None) -> None:
    """The client's file is untouched, so its servers must not also be ours."""
    scope = plan.scope
    if plan.ours.content:
        replace_file(scope.servers_file, plan.ours.content, secret=True)
    else:
        scope.servers_file.unlink(missing_ok=True)
    if backup:
        backup.unlink()
    if plan.record.runs:
        record.save(scope, plan.record)
    else:
        record.record_file(scope).unlink(missing_ok=True)
        moves.remove_if_empty(scope.skills_folder, scope.skills_folder.parent, scope.folder)
