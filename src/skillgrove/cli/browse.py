"""`skillgrove list`, `search` and `show`: reading a running server."""

import shutil
import sys
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from skillgrove.cli.options import Json, Token, Url
from skillgrove.cli.output import say, say_json

if TYPE_CHECKING:
    from skillgrove.client.rest import SkillSummary

Surface = Annotated[Literal["mcp", "agent"] | None, Parameter(help="Only skills for this surface.")]


def list_skills(*, surface: Surface = None, url: Url = None, token: Token = None, json: Json = False) -> None:
    """List a server's skills."""
    from skillgrove.client.rest import Client

    _table(Client(url, token).skills(surface=surface or ""), "The server has no skills.", json=json)


def search(
    query: str,
    /,
    *more: Annotated[str, Parameter(show=False)],
    limit: int = 10,
    surface: Surface = None,
    url: Url = None,
    token: Token = None,
    json: Json = False,
) -> None:
    """Search a server's skills, best first.

    Args:
        query: Words about the task.
        limit: The most skills to show.
    """
    from skillgrove.client.rest import Client

    found = Client(url, token).skills(query=" ".join((query, *more)), surface=surface or "", limit=limit)
    _table(found, "No skill matches.", json=json)


def show(name: str, /, *, resource: str = "", url: Url = None, token: Token = None, json: Json = False) -> None:
    """Print a skill's SKILL.md as it is served, or one of its files.

    Args:
        name: The skill's name.
        resource: A file's path, or a file name that is unique in the package.
    """
    import msgspec

    from skillgrove.client.rest import Client

    skill = Client(url, token).skill(name, resource)
    text = skill.body or skill.content or ""
    if json:
        say_json(msgspec.to_builtins(skill))
    elif sys.stdout.isatty():
        say(text.replace("\r\n", "\n").rstrip("\n"))
    else:
        sys.stdout.buffer.write(text.encode())


def _table(skills: "list[SkillSummary]", when_empty: str, *, json: bool) -> None:
    import msgspec

    if json:
        return say_json({"skills": msgspec.to_builtins(skills)})
    if not skills:
        return say(when_empty, err=True)
    width = max(len(skill.name) for skill in skills)
    room = max(shutil.get_terminal_size().columns - width - 8, 20) if sys.stdout.isatty() else sys.maxsize
    for skill in skills:
        description = skill.description if len(skill.description) <= room else skill.description[: room - 1] + "…"
        say((skill.name.ljust(width), "bold"), (f"  {skill.version:>3}  ", "dim"), description)
    return None
