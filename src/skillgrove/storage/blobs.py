"""File contents, stored once by hash."""

import threading
from collections.abc import Iterable, Mapping

from cachetools import LRUCache
from sqlalchemy import Connection, bindparam, select

from skillgrove.storage.database import Database, chunks
from skillgrove.storage.tables import blobs

_ONE = select(blobs.c.content).where(blobs.c.digest == bindparam("digest"))
_ENTRY_OVERHEAD = 300


def add(connection: Connection, contents: Mapping[str, bytes]) -> None:
    for digests in chunks(contents):
        present = set(connection.scalars(select(blobs.c.digest).where(blobs.c.digest.in_(digests))))
        if rows := [{"digest": digest, "content": contents[digest]} for digest in digests if digest not in present]:
            connection.execute(blobs.insert(), rows)


class Contents:
    """Reads through a cache that is bounded in bytes."""

    def __init__(self, database: Database, max_bytes: int) -> None:
        self._database = database
        self._cache: LRUCache[str, bytes] = LRUCache(max_bytes, lambda content: len(content) + _ENTRY_OVERHEAD)
        self._lock = threading.Lock()

    def get(self, digest: str) -> bytes:
        with self._lock:
            content = self._cache.get(digest)
        if content is None:
            with self._database.read() as connection:
                content = bytes(connection.execute(_ONE, {"digest": digest}).scalar_one())
            if len(content) + _ENTRY_OVERHEAD <= self._cache.maxsize:
                with self._lock:
                    self._cache[digest] = content
        return content

    def beginnings(self, digests: Iterable[str], size: int) -> dict[str, bytes]:
        """The first bytes of many files, without disturbing the cache."""
        with self._database.read() as connection:
            rows = connection.execute(select(blobs.c.digest, blobs.c.content).where(blobs.c.digest.in_(list(digests))))
            return {digest: content[:size] for digest, content in rows}
