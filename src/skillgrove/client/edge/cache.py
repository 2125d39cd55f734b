"""Catalogs in memory, by credential and surface or tree. One that has expired is never used, whatever happens."""

import asyncio
import hashlib
import time
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass

from skillgrove.client.edge.asker import Asker, segment
from skillgrove.client.edge.backend import Backend, UnavailableError
from skillgrove.client.edge.catalog import Catalog, SkillCatalog, TreeCatalog
from skillgrove.client.edge.relay import knock
from skillgrove.errors import SkillgroveError

_ENTRY_OVERHEAD = 1024


@dataclass(frozen=True, slots=True)
class Fetch:
    task: asyncio.Task[Catalog | SkillgroveError]
    started: float

    async def result(self, patience: float | None) -> Catalog:
        """`patience` counts from its start, so that requests in a row do not each wait for a hung backend."""
        left = None if patience is None else max(self.started + patience - time.monotonic(), 0)
        await asyncio.wait([self.task], timeout=left)
        if not self.task.done():
            raise UnavailableError("is slow to answer")
        if isinstance(outcome := self.task.result(), SkillgroveError):
            raise outcome
        return outcome


@dataclass(slots=True)
class _Copy:
    """Callers who were sent the same bytes share one."""

    key: Hashable
    catalog: Catalog
    size: int
    holders: int = 0


@dataclass(frozen=True, slots=True)
class _Entry:
    copy: _Copy
    etag: bytes | None
    expires: float


class CatalogCache:
    def __init__(self, backend: Backend, seconds: float, max_bytes: int) -> None:
        self.size = 0
        self._backend = backend
        self._seconds = seconds
        self._max_bytes = max_bytes
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._copies: dict[Hashable, _Copy] = {}
        self._fetches: dict[Hashable, Fetch] = {}

    def get(self, asker: Asker) -> Catalog | Fetch:
        key, now = asker.key, time.monotonic()
        if (entry := self._entries.get(key)) and now < entry.expires:
            self._entries.move_to_end(key)
            return entry.copy.catalog
        if key not in self._fetches:
            self._fetches[key] = Fetch(asyncio.create_task(self._fetch(asker, now)), now)
        return self._fetches[key]

    def forget(self, key: Hashable) -> None:
        if entry := self._entries.pop(key, None):
            self.size -= _ENTRY_OVERHEAD
            entry.copy.holders -= 1
            if not entry.copy.holders:
                self.size -= self._copies.pop(entry.copy.key).size

    async def _fetch(self, asker: Asker, started: float) -> Catalog | SkillgroveError:
        try:
            if not asker.credentials or "/" in (asker.tree or ""):  # Which REST would take for another route.
                await knock(self._backend, asker)
            copy, etag = await self._revalidated(asker)
            # From the start of the fetch, since a token may have been revoked during it.
            self._keep(asker.key, copy, etag, started + self._seconds)
            return copy.catalog
        except SkillgroveError as error:
            if not isinstance(error, UnavailableError):
                self.forget(asker.key)
            return error
        finally:
            del self._fetches[asker.key]

    async def _revalidated(self, asker: Asker) -> tuple[_Copy, bytes | None]:
        held = self._entries.get(asker.key)
        target = f"/v1/trees/{segment(asker.tree)}/catalog" if asker.tree else f"/v1/skills?surface={asker.surface}"
        condition = {b"if-none-match": held.etag} if held and held.etag else {}
        reply = await self._backend.get(target, asker.headers | condition)
        reply.require_admission()
        if held and reply.status == 304:
            return held.copy, held.etag
        if reply.status != 200:
            raise reply.missing(asker.tree)
        key = hashlib.sha256(reply.body).digest(), asker.tree
        if (copy := self._copies.get(key)) is None:
            copy = _Copy(key, TreeCatalog(reply, asker.tree) if asker.tree else SkillCatalog(reply), len(reply.body))
        return copy, reply.headers.get("etag", "").encode(reply.headers.encoding) or None

    def _keep(self, key: Hashable, copy: _Copy, etag: bytes | None, expires: float) -> None:
        self.forget(key)
        copy = self._copies.setdefault(copy.key, copy)
        self.size += _ENTRY_OVERHEAD + (0 if copy.holders else copy.size)
        copy.holders += 1
        self._entries[key] = _Entry(copy, etag, expires)
        while self.size > self._max_bytes and len(self._entries) > 1:
            self.forget(next(iter(self._entries)))
