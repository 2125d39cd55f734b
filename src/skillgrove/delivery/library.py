"""The way in: an actor gets a view, and everything else is asked of the view."""

from skillgrove.access import policy
from skillgrove.access.policy import Actor
from skillgrove.delivery.catalog import Catalog
from skillgrove.delivery.finder import Finder
from skillgrove.delivery.view import View
from skillgrove.packages.traits import Surface
from skillgrove.registry.served import ServedFolders, Skill
from skillgrove.storage.blobs import Contents


class Library:
    def __init__(self, served: ServedFolders, contents: Contents) -> None:
        self._served = served
        self._contents = contents
        self._finder = Finder(contents)
        self._catalog = Catalog(0, {})
        served.on_change = self._replace

    @property
    def generation(self) -> int:
        """Rises whenever any answer could change."""
        return self._catalog.generation

    def require_entry(self, actor: Actor) -> None:
        policy.require_entry(actor, anything_public=self._served.public)

    def view(self, actor: Actor, surface: Surface | None = None) -> View:
        return View(self._catalog, policy.clearance(actor), surface, self._served, self._contents, self._finder)

    def close(self) -> None:
        self._finder.close()

    def _replace(self, skills: dict[str, Skill]) -> None:
        self._finder.follow(skills)
        self._catalog = Catalog(self._catalog.generation + 1, skills)
