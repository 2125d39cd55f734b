"""One pass over served folders: read what changed, settle names, and store the winners."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

from skillgrove.limits import MIB, PackageLimits
from skillgrove.packages.findings import Finding, has_errors
from skillgrove.packages.package import Package
from skillgrove.registry.publishing import publish
from skillgrove.sources import conflicts
from skillgrove.sources.folders import SkillFolder, fingerprint, read_folder
from skillgrove.storage import folder_states
from skillgrove.storage.database import Database
from skillgrove.storage.folder_states import FolderState
from skillgrove.storage.revisions import Revision

Track = Callable[[Sequence[SkillFolder], str], Iterable[SkillFolder]]
"""Wraps a loop over folders, to show its progress under a label."""

# Packages wait in memory until every name is settled. Past this much they are dropped, and read again if they win.
_MAX_HELD_BYTES = 128 * MIB
# Transactions stay short, so that other writers get their turn during a large import.
_BATCH_SKILLS, _BATCH_BYTES = 500, 32 * MIB


@dataclass(frozen=True, slots=True)
class Outcome:
    states: dict[str, FolderState]
    losers: dict[str, Finding]
    published: dict[int, Revision]


class Import:
    def __init__(self, database: Database, roots: Sequence[str], limits: PackageLimits, track: Track) -> None:
        self._database = database
        self._roots = roots
        self._limits = limits
        self._track = track
        self._held: dict[str, Package] = {}
        self._held_bytes = 0

    def run(
        self, folders: Mapping[str, SkillFolder], known: Mapping[str, FolderState], stale: Sequence[SkillFolder]
    ) -> Outcome:
        """Bring the `stale` folders up to date. The others stay as `known` says."""
        # Reading under the lock keeps a slow process from storing an older edit on top of a newer one,
        # and lets processes that start together share one import.
        with self._database.lock("import"):
            with self._database.read() as connection:
                stored = folder_states.load(connection, [folder.path for folder in stale])
            states = {path: known[path] for path in folders if path in known}
            for folder in self._track(stale, "Reading"):
                states[folder.path] = self._state(folder, stored.get(folder.path), known.get(folder.path))

            losers = conflicts.settle(_claims(folders, states))
            for path in losers:
                states[path] = replace(states[path], revision_id=None)
            waiting = [folders[path] for path, state in states.items() if _is_new(state) and path not in losers]
            saved, published = {**known, **stored}, {}
            for batch in self._batches(waiting, states):
                with self._database.write() as connection:
                    for path, revision in publish(connection, batch, self._roots).items():
                        states[path] = saved[path] = replace(states[path], revision_id=revision.id)
                        published[revision.id] = revision
                    folder_states.save(connection, {path: states[path] for path in batch})
            if unsaved := {path: state for path, state in states.items() if _differs(state, saved.get(path))}:
                with self._database.write() as connection:
                    folder_states.save(connection, unsaved)
        return Outcome(states, losers, published)

    def _state(self, folder: SkillFolder, stored: FolderState | None, known: FolderState | None) -> FolderState:
        mark = stamp(folder, self._limits)
        if stored and mark and stored.fingerprint == mark:
            return stored
        reading = read_folder(folder, self._limits)
        good = next((state for state in (stored, known) if state and state.revision_id), None)
        if reading.package is None:
            last_good = good or FolderState(None, ())
            return replace(last_good, fingerprint=mark, findings=reading.findings)
        manifest = reading.package.manifest
        if good and good.checksum == manifest.checksum:
            return replace(good, fingerprint=mark, findings=reading.findings)
        self._held_bytes += _size(reading.package)
        if self._held_bytes <= _MAX_HELD_BYTES:
            self._held[folder.path] = reading.package
        return FolderState(mark, reading.findings, manifest.name, manifest.checksum)

    def _batches(
        self, folders: Sequence[SkillFolder], states: dict[str, FolderState]
    ) -> Iterator[dict[str, tuple[Package, Sequence[Finding]]]]:
        batch: dict[str, tuple[Package, Sequence[Finding]]] = {}
        size = 0
        for folder in self._track(folders, "Storing"):
            state = states[folder.path]
            package = self._held.pop(folder.path, None) or read_folder(folder, self._limits).package
            if package is None or package.manifest.checksum != state.checksum:
                states[folder.path] = replace(state, fingerprint=None)  # Edited meanwhile: the next pass takes it.
                continue
            batch[folder.path] = package, state.findings
            size += _size(package)
            if len(batch) >= _BATCH_SKILLS or size >= _BATCH_BYTES:
                yield batch
                batch, size = {}, 0
        if batch:
            yield batch


def stamp(folder: SkillFolder, limits: PackageLimits) -> str | None:
    """Equal stamps mean that reading the folder again would give the same result."""
    mark = fingerprint(folder, limits)
    return mark and f"{mark}:{_reader_version(limits)}"


@cache
def _reader_version(limits: PackageLimits) -> str:
    """Taken from the reader's own source, so that no release can change a rule and forget to say so."""
    modules = [item for package in ("packages", "sources") for item in files(f"skillgrove.{package}").iterdir()]
    source = b"".join(sorted(module.read_bytes() for module in modules if module.name.endswith(".py")))
    return hashlib.sha256(source + repr(limits).encode()).hexdigest()[:16]


def _claims(folders: Mapping[str, SkillFolder], states: Mapping[str, FolderState]) -> Iterator[conflicts.Claim]:
    for path, state in states.items():
        if state.name and state.checksum and (state.revision_id or _is_new(state)):
            yield conflicts.Claim(folders[path], state.name, state.checksum)


def _is_new(state: FolderState) -> bool:
    return state.revision_id is None and not has_errors(state.findings)


def _differs(state: FolderState, saved: FolderState | None) -> bool:
    return state is not saved and state != saved


def _size(package: Package) -> int:
    return sum(map(len, package.contents.values()))
