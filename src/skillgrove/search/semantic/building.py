"""Gets a vector for every item that a finder follows."""

import logging
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from pathlib import Path

from skillgrove.search.documents import number_of
from skillgrove.search.encoder import Encoder
from skillgrove.search.index import Describe
from skillgrove.search.semantic.blend import Blend
from skillgrove.search.semantic.vectors import Record, Vectors

log = logging.getLogger(__name__)

# So few are encoded as part of the update, so that an edit does not switch ranking to words alone and back.
_MAX_AT_ONCE = 16
_BATCH = 128


class Builder:
    """For the finder's thread, on which `later` runs work. Large batches are encoded in the encoder's background."""

    def __init__(
        self,
        encoder: Encoder,
        directory: Path | None,
        later: Callable[[Callable[[], None]], None],
        on_ready: Callable[[Blend], None],
    ) -> None:
        model = encoder.loaded.result()
        assert model
        self._model = model
        self._encoder = encoder
        self._later = later
        self._on_ready = on_ready
        self._vectors = Vectors(directory / model.fingerprint if directory else None, model.width)
        self._keys: Mapping[int, str] = {}
        self._describe: Describe = lambda _: ()
        self._batch: Future[list[Record]] | None = None
        self._ready = False

    def follow(self, keys: Mapping[int, str], describe: Describe) -> Blend | None:
        """None while vectors are missing; `on_ready` is then called once they are all there."""
        self._keys, self._describe, self._ready = keys, describe, False
        self._vectors.trim(keys)
        missing = [number for number in keys if number not in self._vectors.rows]
        if len(missing) > _MAX_AT_ONCE:
            self._start(missing[:_BATCH])
        elif not missing or self._store(self._encode(describe, missing)):
            self._ready = True
            return Blend(self._model, self._encoder.queries, self._vectors, keys)
        return None

    def keep_only(self, numbers: Collection[int]) -> None:
        self._keys = {number: key for number, key in self._keys.items() if number in numbers}
        self._vectors.keep_only(numbers)

    def close(self) -> None:
        if self._batch and not self._batch.cancel():
            wait([self._batch])

    def _start(self, numbers: list[int]) -> None:
        if not self._batch:
            with suppress(RuntimeError):  # The encoder is closed.
                self._batch = self._encoder.background.submit(self._encode, self._describe, numbers)
                self._batch.add_done_callback(lambda batch: self._later(partial(self._finish, batch)))

    def _finish(self, batch: Future[list[Record]]) -> None:
        self._batch = None
        if batch.cancelled() or not self._store(batch.result()) or self._ready:
            return
        if blend := self.follow(self._keys, self._describe):
            self._on_ready(blend)

    def _encode(self, describe: Describe, numbers: list[int]) -> list[Record]:
        """All of them, or none. Words must go on answering whatever happens here."""
        try:
            records = [
                (number, number_of(item.group), self._model.encode_item(item)) for number, item in describe(numbers)
            ]
        except Exception:
            log.exception("Search goes by words alone until the next change, because vectors cannot be built.")
            return []
        return records if len(records) == len(numbers) else []

    def _store(self, records: list[Record]) -> bool:
        # What was purged while it was being encoded must not reach the disk.
        self._vectors.add([record for record in records if record[0] in self._keys])
        return bool(records)
