"""Keeps a search index in step with a changing collection, off the request path."""

import asyncio
import threading
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import takewhile
from typing import Generic, Protocol, TypeVar

from skillgrove.search.index import Index, Item

_T = TypeVar("_T")
# A commit costs the same for one item as for fifty, so writes gather for this long unless a search is waiting.
_GATHER_SECONDS = 0.5


class Describer(Protocol[_T]):
    def stamp(self, thing: _T) -> str:
        """Cheap, the same in every run, and different whenever the thing's item would be."""

    def items(self, things: list[tuple[str, _T]]) -> Iterator[Item]:
        """For each key and thing. It may read the store."""


class Finder(Generic[_T]):
    def __init__(self, describer: Describer[_T]) -> None:
        self._describer = describer
        self._index = Index()
        self._indexed: Mapping[str, _T] = {}
        self._wanted: Mapping[str, _T] = self._indexed
        self._closed = False
        self._hurry = threading.Event()
        self._worker = ThreadPoolExecutor(1, "skillgrove-index")
        self._latest: Future[None] = self._worker.submit(self._catch_up)

    def follow(self, things: Mapping[str, _T]) -> None:
        """`things` is never changed afterwards, and holds the same objects for what has not changed."""
        self._wanted = things
        self._latest = self._worker.submit(self._catch_up)

    async def search(
        self, query: str, limit: int, *, groups: Collection[str] | None = None, keys: Collection[str] | None = None
    ) -> tuple[list[str], int]:
        """The best keys, and how many match. Waits for the index, so it is never behind a listing."""
        if self._latest.done() and self._latest.exception():
            self.follow(self._wanted)
        if not self._latest.done():
            self._hurry.set()
            await asyncio.shield(asyncio.wrap_future(self._latest))
        return self._index.search(query, limit, groups, keys)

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
        removed = [key for key, thing in indexed.items() if wanted.get(key) is not thing]
        added = [(key, thing) for key, thing in wanted.items() if indexed.get(key) is not thing]
        if removed or added:
            self._index.update(removed, takewhile(lambda _: not self._closed, self._describer.items(added)))
        self._indexed = wanted
