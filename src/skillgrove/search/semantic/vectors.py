"""Items' vectors, in memory and in a file that any number of processes append to."""

import logging
import os
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import numpy as np

from skillgrove.files import replace_file
from skillgrove.search.semantic.model import Vector

log = logging.getLogger(__name__)

Record = tuple[int, int, Vector]
"""An item's number, the number of its group, and its vector."""

_MAX_UNUSED = 10_000


class Vectors:
    """For one thread. Rows are only ever added to `table`, so another thread may read the rows that it knows of."""

    def __init__(self, path: Path | None, width: int) -> None:
        self._path = path
        self._type = np.dtype([("number", "<i8"), ("group", "<i8"), ("vector", "<f4", (width,)), ("crc", "<u8")])
        self.table = np.zeros(0, self._type)
        self.rows: dict[int, int] = {}
        """By an item's number."""
        if path:
            with suppress(OSError):
                self._read(path)

    def add(self, records: list[Record]) -> None:
        new = np.array([(*record, 0) for record in records if record[0] not in self.rows], self._type)
        new["crc"] = self._checksums(new)
        start, end = len(self.rows), len(self.rows) + len(new)
        if end > len(self.table):
            self.table = np.concatenate([self.table, np.zeros(max(len(new), start // 8), self._type)])
        self.table[start:end] = new
        self.rows.update(zip(new["number"].tolist(), range(start, end), strict=True))
        self._save(lambda path: _append(path, new.tobytes()))

    def trim(self, used: Collection[int]) -> None:
        """Some unused vectors are kept, for things that come back and for other processes."""
        if len(self.rows) > len(used) + _MAX_UNUSED:
            self.keep_only({*used, *list(self.rows)[-_MAX_UNUSED // 2 :]})

    def keep_only(self, numbers: Collection[int]) -> None:
        self.table = self.table[[row for number, row in self.rows.items() if number in numbers]]
        self.rows = {number: row for row, number in enumerate(self.table["number"].tolist())}
        self._save(lambda path: replace_file(path, self.table.tobytes(), secret=True))

    def _read(self, path: Path) -> None:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            self.table = np.fromfile(file, self._type, size // self._type.itemsize)
        whole = np.flatnonzero(self.table["crc"] == self._checksums(self.table))
        self.rows = dict(zip(self.table["number"][whole].tolist(), whole.tolist(), strict=True))
        if len(self.rows) * self._type.itemsize != size:  # Damaged, cut short, or added by two processes.
            self.keep_only(self.rows)

    def _checksums(self, table: np.ndarray) -> np.ndarray:
        records = table.view(np.uint8).reshape(len(table), self._type.itemsize)
        return np.array([zlib.crc32(record[:-8].data) for record in records], np.uint64)

    def _save(self, write: Callable[[Path], None]) -> None:
        if not self._path:
            return
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write(self._path)
        except OSError as error:
            log.warning("Search vectors cannot be kept in %s, so each start builds them: %s", self._path.parent, error)
            self._path = None


def _append(path: Path, content: bytes) -> None:
    with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
