"""One caller's view of the library at one moment. What they may not see answers as if it did not exist."""

from dataclasses import dataclass

from rapidfuzz import fuzz, process

from skillgrove.access import policy
from skillgrove.access.policy import Clearance
from skillgrove.delivery.catalog import Catalog, Invoker, Shelf, invalid_cursor
from skillgrove.delivery.finder import Finder
from skillgrove.errors import SkillgroveError
from skillgrove.packages.findings import excerpt
from skillgrove.packages.names import slug
from skillgrove.packages.package import File
from skillgrove.packages.traits import Surface
from skillgrove.registry.served import ServedFolders, Skill
from skillgrove.storage.blobs import Contents
from skillgrove.storage.revisions import Record, Revision

__all__ = ["MAX_QUERY_LENGTH", "Page", "Revision", "View"]

MAX_QUERY_LENGTH = 4000


@dataclass(frozen=True, slots=True)
class Page:
    skills: list[Revision]
    total: int
    start: int
    shelf: Shelf | None
    """None if the page is ranked."""

    def cursor_after(self, count: int) -> str | None:
        """The cursor that continues after the first `count` skills."""
        position = self.start + count
        if self.shelf:
            return self.shelf.cursor_at(position)
        return f"rank:{position}" if count and position < self.total else None


@dataclass(frozen=True, slots=True)
class View:
    _catalog: Catalog
    _cleared: Clearance
    _surface: Surface | None
    _served: ServedFolders
    _contents: Contents
    _finder: Finder

    @property
    def shareable(self) -> bool:
        return policy.may_share_answers(self._cleared)

    def shelf(self, invoker: Invoker | None = None) -> Shelf:
        return self._catalog.shelf(self._cleared, self._surface, invoker)

    async def page(
        self, query: str | None, limit: int | None, cursor: str | None, invoker: Invoker | None = None
    ) -> Page:
        """Skills by name or, with a query, best first."""
        shelf = self.shelf(invoker)
        limit = limit or len(shelf.names)
        if not (query and query.strip()):
            start = shelf.after(cursor)
            found = [shelf.skills[name].revision for name in shelf.names[start : start + limit]]
            return Page(found, len(shelf.names), start, shelf)
        kind, _, rank = (cursor or "rank:0").partition(":")
        if kind != "rank" or not (rank.isascii() and rank.isdigit() and len(rank) < 10):
            raise invalid_cursor()
        names, total = await self._finder.search(query, shelf, int(rank) + limit)
        return Page([shelf.skills[name].revision for name in names[int(rank) :]], total, int(rank), None)

    def skill(self, name: str, invoker: Invoker | None = None) -> Skill:
        """The skill of that name. `invoker` only narrows the names that are suggested in its absence."""
        skill = self._catalog.skills.get(name)
        if skill is None or not policy.may_see(self._cleared, public=skill.public):
            raise self._unknown(name, invoker)
        surfaces = skill.revision.manifest.traits.surfaces
        if self._surface and self._surface not in surfaces:
            message = f"There is no skill named {name!r} on the {self._surface!r} surface."
            raise SkillgroveError("not_found", message, f"It applies only to the {surfaces[0]!r} surface.")
        return skill

    def history(self, name: str) -> list[Record]:
        self.skill(name)
        return [
            record
            for record in self._served.history(name)
            if policy.may_see_past_revision(self._cleared, served_publicly=record.served_publicly)
        ]

    def revision(self, name: str, number: int) -> Revision:
        current = self.skill(name).revision
        if number == current.number:
            return current
        if record := next((record for record in self.history(name) if record.number == number), None):
            return self._served.revision(record)
        hint = f"The current one is {current.number}."
        raise SkillgroveError("revision_not_found", f"The skill {name!r} has no revision {number}.", hint)

    def content(self, file: File) -> bytes:
        return self._contents.get(file.digest)

    def directory(self, skill: Skill) -> str | None:
        return skill.directory if policy.may_see_disk_paths(self._cleared) else None

    def _unknown(self, name: str, invoker: Invoker | None) -> SkillgroveError:
        wanted, names = slug(name), self.shelf(invoker).names
        # A cheap pass narrows a large library down for the scorer that also knows parts and reordered words.
        close = [match[0] for match in process.extract(wanted, names, scorer=fuzz.ratio, limit=20)]
        close += [candidate for candidate in names if wanted in candidate][:20] if len(wanted) > 2 else []
        nearest = process.extract(wanted, list(dict.fromkeys(close)), scorer=fuzz.WRatio, limit=3, score_cutoff=65)
        hint = "List or search the skills to see their names."
        if nearest:
            hint = f"Did you mean {', '.join(repr(match[0]) for match in nearest)}? {hint}"
        if not policy.may_see(self._cleared, public=self._served.public):
            hint += " Private skills need a token."
        return SkillgroveError("not_found", f"There is no skill named {excerpt(name)}.", hint)
