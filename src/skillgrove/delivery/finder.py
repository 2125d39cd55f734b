"""Keeps the search index in step with the catalog, off the request path."""

import asyncio
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from skillgrove.delivery.catalog import Shelf, group_of
from skillgrove.packages.document import body_of
from skillgrove.registry.served import Skill
from skillgrove.search.index import BODY_BYTES, Index, Item
from skillgrove.storage.blobs import Contents
from skillgrove.storage.database import chunks

# A commit costs the same for one skill as for fifty, so writes gather for this long unless a search is waiting.
_GATHER_SECONDS = 0.5


class Finder:
    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._index = Index()
        self._indexed: Mapping[str, Skill] = {}
        self._wanted: Mapping[str, Skill] = self._indexed
        self._closed = False
        self._hurry = threading.Event()
        self._worker = ThreadPoolExecutor(1, "skillgrove-index")
        self._latest: Future[None] = self._worker.submit(self._catch_up)

    def follow(self, skills: Mapping[str, Skill]) -> None:
        self._wanted = skills
        self._latest = self._worker.submit(self._catch_up)

    async def search(self, query: str, shelf: Shelf, limit: int) -> tuple[list[str], int]:
        """The best names on a shelf, and how many match. Waits for the index, so it is never behind a listing."""
        if self._latest.done() and self._latest.exception():
            self.follow(self._wanted)
        if not self._latest.done():
            self._hurry.set()
            await asyncio.shield(asyncio.wrap_future(self._latest))
        names, total = self._index.search(query, shelf.groups, limit)
        return [name for name in names if name in shelf.skills], total

    def close(self) -> None:
        self._closed = True
        self._hurry.set()
        self._worker.shutdown(cancel_futures=True)

    def _catch_up(self) -> None:
        if self._wanted is self._indexed:
            return
        if self._indexed:
            self._hurry.wait(_GATHER_SECONDS)
        self._hurry.clear()
        indexed, wanted = self._indexed, self._wanted
        removed = [name for name, skill in indexed.items() if wanted.get(name) is not skill]
        added = [skill for name, skill in wanted.items() if indexed.get(name) is not skill]
        if removed or added:
            self._index.update(removed, self._items(added))
        self._indexed = wanted

    def _items(self, skills: list[Skill]) -> Iterator[Item]:
        for batch in chunks(skills, 100):
            if self._closed:
                return
            mains = self._contents.each(skill.revision.manifest.main.digest for skill in batch)
            texts = {digest: content[:BODY_BYTES] for digest, content in mains}
            for skill in batch:
                manifest = skill.revision.manifest
                body = body_of(texts.get(manifest.main.digest, b"").decode(errors="ignore"))  # Unless just purged.
                yield Item(manifest.name, manifest.description, body, group_of(skill))
