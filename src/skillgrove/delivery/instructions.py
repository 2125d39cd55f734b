"""The server instructions: what to do, then as much of an index as fits."""

from collections.abc import Iterator, Sequence

from skillgrove.delivery import paging
from skillgrove.delivery.view import View
from skillgrove.packages.package import Manifest
from skillgrove.search.text import topics
from skillgrove.upstreams.toolbox import Toolbox

# Clients cut instructions at 2,048 characters. Counting bytes also bounds the cost of non-Latin text.
MAX_BYTES = 2048
_SHORTEST_DESCRIPTION = 48
_SERVERS_BYTES = 300
_TOPIC_SAMPLE = 2000

_OPENING = (
    "This server holds skills: written procedures for specific tasks. Before any non-trivial work, look for a matching "
    "skill, in the index below or with list_skills(query). If one fits, load it with load_skill(name) before acting, "
    "and follow it. Load the files it refers to with load_skill(name, resource). Look again when the task changes.\n\n"
)


_ON_TOOLS = (
    "It also holds tools that are not in your list. Before deciding that you lack one, look with tool_search(query), "
    "then run it with call_tool(name, arguments). Servers: {}\n\n"
)


def instructions(view: View) -> str:
    shelf = view.shelf("model")
    opening = _OPENING + (_ON_TOOLS.format(server_index(view.toolbox)) if view.toolbox.servers else "")
    room = MAX_BYTES - len(opening.encode())
    skills = [shelf.skills[name].revision.manifest for name in shelf.names]
    return opening + next(index for index in _indexes(skills, room) if len(index.encode()) <= room)


def server_index(toolbox: Toolbox) -> str:
    """Only what the operator wrote, so it is the same before and after they connect."""
    servers = toolbox.servers.values()
    described = ", ".join(f"{s.prefix} ({s.description})" if s.description else s.prefix for s in servers)
    if paging.size(described) <= _SERVERS_BYTES:
        return described
    names = paging.fitting(toolbox.servers, _SERVERS_BYTES)
    more = f" and {len(servers) - len(names)} more, which an empty query lists" if len(names) < len(servers) else ""
    return ", ".join(names) + more


def _indexes(skills: Sequence[Manifest], room: int) -> Iterator[str]:
    """Ever shorter indexes. The last always fits."""
    if not skills:
        yield "There are no skills yet. list_skills shows any that are added."
    if len(skills) < room // 3:
        heading = "Skills:"
        share = _fair_share(skills, room - len(heading) - sum(len(f"\n- {skill.name}: ") for skill in skills))
        if share >= _SHORTEST_DESCRIPTION:
            yield heading + "".join(f"\n- {skill.name}: {_clip(skill.description, share)}" for skill in skills)
        yield "Skills (list_skills describes them): " + ", ".join(skill.name for skill in skills)
    sample = skills[:: len(skills) // _TOPIC_SAMPLE + 1]
    words = topics(skill.name for skill in sample)[:60] + topics(skill.description[:200] for skill in sample)
    main_topics = _clip(", ".join(list(dict.fromkeys(words))[:80]), room // 2)
    yield f"There are {len(skills)} skills, so search them with list_skills(query). Main topics: {main_topics}"


def _fair_share(skills: Sequence[Manifest], room: int) -> int:
    """The most bytes that any one description may have, once short ones have left their room to the others."""
    sizes = sorted(len(skill.description.encode()) for skill in skills)
    for position, size in enumerate(sizes):
        if size > (share := room // (len(sizes) - position)):
            return share
        room -= size
    return MAX_BYTES


def _clip(text: str, size: int) -> str:
    if len(encoded := text.encode()) <= size:
        return text
    start = encoded[: size - len("…".encode())].decode(errors="ignore")
    return (start.rpartition(" ")[0] if " " in start[-20:] else start).rstrip(",;:") + "…"
