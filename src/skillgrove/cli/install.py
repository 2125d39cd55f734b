"""`skillgrove install` and `uninstall`."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

from cyclopts import Parameter

from skillgrove.cli.findings import short
from skillgrove.cli.options import DEFAULT_SERVER, Json, ReadingLimits, Server
from skillgrove.cli.output import say, say_json
from skillgrove.errors import SkillgroveError
from skillgrove.limits import PackageLimits
from skillgrove.packages.names import split_revision

if TYPE_CHECKING:
    from skillgrove.client.install.installer import Installer
    from skillgrove.client.install.lock_file import Pin
    from skillgrove.client.install.trees import Step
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
AsSkill = Annotated[bool, Parameter(help="Take the skill, where a tree has the same name.")]


def install(
    *names: str,
    dir: Dir = None,
    agent: Agent = None,
    for_user: ForUser = False,
    skill: AsSkill = False,
    check: bool = False,
    update: bool = False,
    force: Force = False,
    json: Json = False,
    server: Server = DEFAULT_SERVER,
    limits: ReadingLimits = None,
) -> int:
    """Install skills, or all that a tree pins, into an agent's own folder and skillgrove.lock.

    Args:
        names: A tree or a skill, as NAME or NAME@REV. With none, exactly what the lock file says.
        check: Change nothing; exit with 1 if a folder differs from the lock file. Needs no server.
        update: Move what the lock file has to the newest revisions, or to its trees' current pins.
    """
    from skillgrove.packages.names import require_name

    wanted = {require_name(name): number for name, number in map(split_revision, names)}
    if check and (update or any(wanted.values())):
        message = "--check compares folders with the lock file, so it takes no revision and no --update."
        raise SkillgroveError("invalid_request", message, "Leave one of them out.")
    adding = bool(wanted) and not (check or update)
    place = _Place(dir, agent, for_user, needed=adding)
    with _installer(place, force, server, limits) as (installer, folder):
        if adding and folder:
            steps = list(_adding(installer, folder, wanted, skill=skill))
        elif update:
            steps = list(_updating(installer, _pins(installer, folder, list(wanted), skill=skill), wanted))
        else:
            action = installer.check if check else installer.reproduce
            steps = [(p.dir, p.name, partial(action, p)) for p in _pins(installer, folder, list(wanted), skill=skill)]
        return _run(installer, steps, json=json)


def uninstall(
    name: str,
    /,
    *,
    dir: Dir = None,
    agent: Agent = None,
    for_user: ForUser = False,
    skill: AsSkill = False,
    force: Force = False,
    json: Json = False,
) -> int:
    """Remove an installed skill's folder and its pin, or those that a tree brought.

    Args:
        name: The tree's or the skill's name.
    """
    from skillgrove.client.install.trees import pins_of, release

    with _installer(_Place(dir, agent, for_user), force, DEFAULT_SERVER, None) as (installer, folder):
        is_tree = not skill and bool(pins_of(installer, name, folder))
        action = partial(release, installer, tree=name) if is_tree else installer.remove
        steps: list[Step] = [(p.dir, p.name, partial(action, p)) for p in _pins(installer, folder, [name], skill=skill)]
        return _run(installer, steps, json=json)


def _adding(installer: "Installer", folder: str, wanted: dict[str, int | None], *, skill: bool) -> "Iterator[Step]":
    """A tree wins over a skill of its name."""
    from skillgrove.client.install.trees import tree_steps

    client, trees = installer.connect(None), []
    known = set() if skill else {tree["name"] for tree in client.trees()}
    for name, number in wanted.items():
        if name not in known:
            yield folder, name, partial(installer.install, folder, name, number)
        else:
            trees.append(tree := client.tree(f"{name}@{number}" if number else name))
            clash = " A skill has the same name; --skill installs that instead." * _exists(
                partial(client.history, name)
            )
            say(f"Installing the tree {name}@{tree['version']}.{clash}", err=True)
    yield from tree_steps(installer, folder, trees, None)


def _exists(fetch: Callable[[], object]) -> bool:
    try:
        fetch()
    except SkillgroveError as error:
        if error.code != "not_found":
            raise
        return False
    return True


def _updating(installer: "Installer", pins: "list[Pin]", wanted: dict[str, int | None]) -> "Iterator[Step]":
    from skillgrove.client.install.trees import tree_steps

    for pin in pins:
        if not pin.trees:
            yield pin.dir, pin.name, partial(installer.install, pin.dir, pin.name, wanted.get(pin.name), pin.server)
    for folder, server in dict.fromkeys((pin.dir, pin.server) for pin in pins if pin.trees):
        trees = []
        for name in dict.fromkeys(
            tree for pin in pins if (pin.dir, pin.server) == (folder, server) for tree in pin.trees
        ):
            try:
                trees.append(installer.connect(server).tree(f"{name}@{wanted[name]}" if wanted.get(name) else name))
            except SkillgroveError as error:
                hint = f"If it is gone, run `skillgrove uninstall {name}`." if error.code == "not_found" else error.hint
                yield folder, name, partial(_fail, SkillgroveError(error.code, error.message, hint))
        yield from tree_steps(installer, folder, trees, server)


def _fail(error: SkillgroveError) -> NoReturn:
    raise error


@dataclass(frozen=True, slots=True)
class _Place:
    given: Path | None
    agent: str | None
    for_user: bool
    needed: bool = False

    def directory(self) -> Path | None:
        """None stands for every folder in the lock file."""
        from skillgrove.client.install.agents import skills_folder

        if self.given and (self.agent or self.for_user):
            raise SkillgroveError("invalid_request", "--dir already says where.", "Leave out --agent and --global.")
        if self.given:
            return Path(os.path.abspath(os.path.expanduser(self.given)))
        return skills_folder(self.agent, for_user=self.for_user) if self.agent or self.for_user or self.needed else None


@contextmanager
def _installer(
    place: _Place, force: bool, server: Server, limits: PackageLimits | None
) -> "Iterator[tuple[Installer, str | None]]":
    """The installer, and the chosen folder as its lock file names it."""
    from skillgrove.client.install import lock_file
    from skillgrove.client.install.installer import Installer

    directory = place.directory()
    with ExitStack() as cleanup, lock_file.opened(lock_file.locate(directory, beside=place.for_user)) as lock:

        @cache
        def connect(pinned_url: str | None) -> "Client":
            return cleanup.enter_context(_server_for(pinned_url, server).client())

        folder = lock.relative(directory) if directory else None
        trusted = folder if place.given or place.for_user else None
        yield Installer(lock, connect, limits or PackageLimits(), force, trusted), folder


def _server_for(pinned_url: str | None, given: Server) -> Server:
    """Anyone can write a lock file, so the server that it names gets no token but one saved for that server."""
    from skillgrove.client import logins

    if given.url or pinned_url is None:
        return given
    if given.token and pinned_url != logins.load().default:
        message = f"The lock file names {pinned_url}, and the token that was given may be meant for another server."
        raise SkillgroveError("no_server", message, "Say where it should go with --url or SKILLGROVE_URL.")
    return Server(url=pinned_url, token=given.token)


def _pins(installer: "Installer", folder: str | None, names: Sequence[str], *, skill: bool) -> "list[Pin]":
    lock = installer.lock
    if not lock.path.exists():
        raise SkillgroveError("no_lock_file", f"There is no {short(str(lock.path))}.", "Install a skill by name first.")
    pins = [pin for pin in lock.pins.values() if folder in (None, pin.dir)]
    if folder and lock.pins and not pins:
        folders = ", ".join(sorted({pin.dir for pin in lock.pins.values()}))
        message = f"{short(str(lock.path))} pins nothing in that folder, only in {folders}."
        raise SkillgroveError("not_found", message, "Leave out --dir and --agent.")
    trees = set() if skill else {tree for pin in pins for tree in pin.trees}.intersection(names)
    if missing := set(names) - trees - {pin.name for pin in pins}:
        raise SkillgroveError("not_found", f"{min(missing)!r} is not in {short(str(lock.path))}.", "Install it first.")
    return [pin for pin in pins if not names or pin.name in set(names) - trees or not trees.isdisjoint(pin.trees)]


def _run(installer: "Installer", steps: "list[Step]", *, json: bool) -> int:
    from skillgrove.client.install.installer import Result

    results = []
    for directory, name, step in steps:
        try:
            result = step()
        except (SkillgroveError, OSError) as error:
            notes = [error.message, error.hint] if isinstance(error, SkillgroveError) else [str(error)]
            result = Result(name, str(installer.lock.path.parent / directory / name), "failed", notes=notes)
        results.append(result)
        if not json:
            label = f"{name}@{result.version}" if result.version else name
            label += f" from {result.server}" if result.outcome in ("installed", "updated", "restored") else ""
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
