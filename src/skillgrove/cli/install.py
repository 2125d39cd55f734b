"""`skillgrove install` and `uninstall`."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from skillgrove.cli.findings import short
from skillgrove.cli.options import DEFAULT_SERVER, Json, ReadingLimits, Server, split_revision
from skillgrove.cli.output import say, say_json
from skillgrove.errors import SkillgroveError
from skillgrove.limits import PackageLimits

if TYPE_CHECKING:
    from skillgrove.client.install.installer import Installer, Result
    from skillgrove.client.install.lock_file import Pin
    from skillgrove.client.rest import Client

Agent = Annotated[
    Literal["claude-code", "codex", "cursor", "copilot", "vscode", "gemini", "opencode"] | None,
    Parameter(help="Use the folder in which this agent looks for skills."),
]
Dir = Annotated[
    Path | None, Parameter(help="The folder that holds the skills. For a new skill, .agents/skills by default.")
]
ForUser = Annotated[bool, Parameter(name="--global", help="Use the agent's folder for all your projects.")]
Force = Annotated[bool, Parameter(help="Discard local edits.")]
_Step = tuple[str, str, "Callable[[], Result]"]


def install(
    *names: str,
    dir: Dir = None,
    agent: Agent = None,
    for_user: ForUser = False,
    check: bool = False,
    update: bool = False,
    force: Force = False,
    json: Json = False,
    server: Server = DEFAULT_SERVER,
    limits: ReadingLimits = None,
) -> int:
    """Install skills into an agent's own folder, and pin them in skillgrove.lock.

    Args:
        names: NAME or NAME@REV. With none, exactly what the lock file says.
        check: Change nothing; exit with 1 if a folder differs from the lock file. Needs no server.
        update: Move what the lock file has to the newest revisions.
    """
    from skillgrove.packages.names import require_name

    if check and update:
        raise SkillgroveError("invalid_request", "--check changes nothing, so it cannot update.", "Give one of them.")
    wanted = {require_name(name): number for name, number in map(split_revision, names)}
    adding = bool(wanted) and not (check or update)
    directory = _directory(dir, agent, for_user, needed=adding)
    with _installer(directory, for_user, force, server, limits) as installer:
        steps: list[_Step] = []
        if adding and (place := installer.chosen_dir):
            steps = [(place, name, partial(installer.install, place, name, number)) for name, number in wanted.items()]
        for pin in [] if adding else _pins(installer, list(wanted)):
            if update:
                steps.append((pin.dir, pin.name, partial(installer.install, pin.dir, pin.name, wanted.get(pin.name))))
            else:
                steps.append((pin.dir, pin.name, partial(installer.check if check else installer.reproduce, pin)))
        return _run(installer, steps, json=json)


def uninstall(
    name: str,
    /,
    *,
    dir: Dir = None,
    agent: Agent = None,
    for_user: ForUser = False,
    force: Force = False,
    json: Json = False,
) -> int:
    """Remove an installed skill's folder and its pin.

    Args:
        name: The skill's name.
    """
    with _installer(_directory(dir, agent, for_user, needed=False), for_user, force, DEFAULT_SERVER, None) as installer:
        steps: list[_Step] = [(pin.dir, name, partial(installer.remove, pin)) for pin in _pins(installer, [name])]
        return _run(installer, steps, json=json)


def _directory(given: Path | None, agent: str | None, for_user: bool, *, needed: bool) -> Path | None:
    from skillgrove.client.install.agents import skills_folder

    if given and (agent or for_user):
        raise SkillgroveError("invalid_request", "--dir already says where.", "Leave out --agent and --global.")
    if given:
        return Path(os.path.abspath(given.expanduser()))
    return skills_folder(agent, for_user=for_user) if agent or for_user or needed else None


@contextmanager
def _installer(
    directory: Path | None, for_user: bool, force: bool, server: Server, limits: PackageLimits | None
) -> "Iterator[Installer]":
    from skillgrove.client.install import lock_file
    from skillgrove.client.install.installer import Installer

    with ExitStack() as cleanup, lock_file.opened(lock_file.locate(directory, beside=for_user)) as lock:

        @cache
        def connect(pinned_url: str | None) -> "Client":
            return cleanup.enter_context(_server_for(pinned_url, server).client())

        yield Installer(
            lock, connect, limits or PackageLimits(), force, lock.relative(directory) if directory else None
        )


def _server_for(pinned_url: str | None, given: Server) -> Server:
    """Anyone can write a lock file, so the server that it names gets no token but one saved for that server."""
    from skillgrove.client import logins

    if given.url or pinned_url is None:
        return given
    if given.token and pinned_url != logins.load().default:
        message = f"The lock file names {pinned_url}, and the token that was given may be meant for another server."
        raise SkillgroveError("no_server", message, "Say where it should go with --url or SKILLGROVE_URL.")
    return Server(url=pinned_url, token=given.token)


def _pins(installer: "Installer", names: Sequence[str]) -> "list[Pin]":
    lock = installer.lock
    if not lock.path.exists():
        raise SkillgroveError("no_lock_file", f"There is no {short(str(lock.path))}.", "Install a skill by name first.")
    pins = [pin for pin in lock.pins.values() if installer.chosen_dir in (None, pin.dir)]
    if installer.chosen_dir and lock.pins and not pins:
        folders = ", ".join(sorted({pin.dir for pin in lock.pins.values()}))
        message = f"{short(str(lock.path))} pins nothing in that folder, only in {folders}."
        raise SkillgroveError("not_found", message, "Leave out --dir and --agent.")
    if missing := set(names) - {pin.name for pin in pins}:
        raise SkillgroveError("not_found", f"{min(missing)!r} is not in {short(str(lock.path))}.", "Install it first.")
    return [pin for pin in pins if not names or pin.name in names]


def _run(installer: "Installer", steps: list[_Step], *, json: bool) -> int:
    from skillgrove.client.install.installer import Result

    results = []
    for directory, name, step in steps:
        try:
            result = step()
        except SkillgroveError as error:
            path = str(installer.lock.path.parent / directory / name)
            result = Result(name, path, "failed", notes=[error.message, error.hint])
        results.append(result)
        if not json:
            label = f"{name}@{result.version}" if result.version else name
            say(
                (f"{result.outcome:<10}", "green" if result.ok else "bold red"),
                label,
                (f"  {short(result.path)}", "dim"),
            )
            for note in result.notes:
                say(f"    {note}")
    if json:
        say_json({"lock_file": str(installer.lock.path), "skills": [asdict(result) for result in results]})
    elif not results:
        say("The lock file pins nothing.", err=True)
    return 0 if all(result.ok for result in results) else 1
