"""Searching revisions that trees pin. They are indexed when they are first searched."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from dataclasses import replace

from skillgrove.delivery.describing import SkillDescriber
from skillgrove.registry.served import Skill
from skillgrove.search.finder import Finder
from skillgrove.search.index import Item

_MOST_KEPT = 20_000


class PinnedDescriber(SkillDescriber):
    """An item goes by its node's name, and is also found by its skill's."""

    def items(self, things: list[tuple[str, Skill]]) -> Iterator[Item]:
        for item in super().items(things):
            label = item.key.partition(" ")[0]
            yield (
                item
                if label == item.name
                else replace(item, name=label, description=f"{item.name}. {item.description}")
            )


class PinnedSearch:
    def __init__(self, finder: Finder[Skill]) -> None:
        self._finder = finder
        self._followed: Mapping[str, Skill] = {}

    async def search(self, query: str, limit: int, skills: Mapping[str, Skill]) -> tuple[list[str], int]:
        """The best of these skills' labels, and how many match."""
        wanted = {f"{label} {s.revision.id} {hash(s.revision.manifest.description)}": s for label, s in skills.items()}
        while wanted:
            if not wanted.keys() <= self._followed.keys():
                self._follow({**wanted, **self._followed} if len(self._followed) < _MOST_KEPT else wanted)
            keys, total = await self._finder.search(query, limit, keys=wanted)
            if wanted.keys() <= self._followed.keys():  # Or they were dropped while the search waited.
                return [key.partition(" ")[0] for key in keys], total
        return [], 0

    def purge(self) -> Future[None]:
        self._follow({})
        return self._finder.purge()

    def close(self) -> None:
        self._finder.close()

    def _follow(self, things: Mapping[str, Skill]) -> None:
        self._followed = things
        self._finder.follow(things)
