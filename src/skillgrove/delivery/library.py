"""The way in: an actor gets a view, and everything else is asked of the view."""

from collections.abc import Mapping

from skillgrove.access import policy
from skillgrove.access.policy import Actor
from skillgrove.access.tickets import Tickets
from skillgrove.delivery.catalog import Catalog
from skillgrove.delivery.describing import SkillDescriber
from skillgrove.delivery.downloads import Downloads
from skillgrove.delivery.view import Parts, View
from skillgrove.limits import Limits
from skillgrove.packages.surfaces import Surface
from skillgrove.registry.served import Skill
from skillgrove.registry.skills import Registry
from skillgrove.search.finder import Finder
from skillgrove.storage.blobs import Contents
from skillgrove.storage.database import Database


class Library:
    def __init__(self, database: Database, registry: Registry, limits: Limits) -> None:
        contents = Contents(database, limits.max_cache_bytes)
        self._tickets = Tickets(database, limits.max_link_seconds)
        self._parts = Parts(
            registry, contents, Finder(SkillDescriber(contents)), Downloads(database, contents, self._tickets, limits)
        )
        self._catalog = Catalog(0, {})
        registry.on_change = self._replace

    @property
    def generation(self) -> int:
        """Rises whenever any answer could change."""
        return self._catalog.generation

    def require_entry(self, actor: Actor) -> None:
        policy.require_entry(actor, anything_public=self._parts.registry.anything_public)

    def view(self, actor: Actor, surface: Surface | None = None) -> View:
        return View(self._parts, self._catalog, actor, surface)

    def redeem(self, ticket: str) -> bytes:
        """The zip that a download link stands for."""
        actor, name, number = self._tickets.redeem(ticket)
        view = self.view(actor)
        return view.archive(view.revision(name, number))

    def close(self) -> None:
        self._parts.finder.close()

    def _replace(self, skills: Mapping[str, Skill], reblocked: bool) -> None:
        self._parts.finder.follow(skills)
        self._catalog = Catalog(self._catalog.generation + 1, skills)
        if reblocked:
            self._parts.contents.forget()
            self._parts.downloads.discard(self._parts.registry.rules.blocked)
