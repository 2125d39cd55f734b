"""The trees in served folders. They follow edits to their files, and to the folders' skills."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from skillgrove.access import audit, policy
from skillgrove.access.policy import ANONYMOUS, Actor
from skillgrove.files import stamp_of
from skillgrove.graphs.frozen import Frozen
from skillgrove.graphs.reading import TreeReading
from skillgrove.limits import PackageLimits
from skillgrove.packages.findings import Finding, PackageRefusedError, has_errors
from skillgrove.registry.served import Change, ServedFolders, Status
from skillgrove.registry.skills import Registry
from skillgrove.registry.trees.pinning import Pinning, Terms
from skillgrove.registry.trees.served import Release, ServedTree, load_release
from skillgrove.sources.tree_files import presentable, read_tree_file
from skillgrove.storage import trees
from skillgrove.storage.database import Database
from skillgrove.upstreams.gateway import Gateway


@dataclass(frozen=True, slots=True)
class _File:
    stamp: object
    reading: TreeReading
    release: Release | None
    """The last good one."""
    findings: tuple[Finding, ...] = ()


class FolderTrees:
    def __init__(
        self, database: Database, registry: Registry, folders: ServedFolders, gateway: Gateway, limits: PackageLimits
    ) -> None:
        self.on_changes: Callable[[list[Change]], None] = lambda _: None
        self._database = database
        self._registry = registry
        self._folders = folders
        self._gateway = gateway
        self._limits = limits
        self._lock = threading.Lock()
        self._files: dict[str, _File] = {}
        self._statuses: dict[str, Status] | None = None
        self._pinned_against: tuple[object, object] = None, None

    def load(self) -> list[Status]:
        """The first reading, after the folders' skills have been imported."""
        with self._lock:
            self._statuses = {}
            self._refresh()
            return list(self._statuses.values())

    def refresh(self) -> None:
        with self._lock:
            if changes := self._refresh():
                self.on_changes(changes)

    def update(self, actor: Actor, name: str) -> tuple[Release, Release]:
        """Take in new tools and newly pushed skills, as an edit of the file would. Gives the tree before and after."""
        policy.require(actor, "admin")
        with self._lock:
            before = self._registry.trees.from_folders[name].current
            path = str(before.record.origin)
            file = self._files[path] = self._pinned(path, self._files[path], actor)
            if has_errors(file.findings):
                raise PackageRefusedError(file.findings)
            self._serve()
            return before, file.release or before

    def _refresh(self) -> list[Change]:
        if self._statuses is None:
            return []
        against = self._registry.skills, self._gateway.toolbox
        is_stale = any(now is not then for now, then in zip(against, self._pinned_against, strict=True))
        files = {}
        for path in self._folders.found.tree_files:
            file, stamp = self._files.get(path), stamp_of(path)
            if file is None or file.stamp != stamp:
                release = file.release if file else self._last_good(path)
                file = self._pinned(path, _File(stamp, read_tree_file(path, self._limits), release), None)
            elif is_stale:
                file = self._pinned(path, file, None)
            files[path] = file
        unchanged = files.keys() == self._files.keys() and all(files[path] is self._files[path] for path in files)
        self._files, self._pinned_against = files, against
        return [] if unchanged else self._serve()

    def _pinned(self, path: str, file: _File, updater: Actor | None) -> _File:
        reading, previous = file.reading, file.release
        terms = Terms(os.path.basename(path), previous, may_call=True, awaits=True)
        if previous and previous.frozen.tree == reading.tree and not updater:
            # Only the folder's own edits move it: not a skill that is pushed, nor a tool that an upstream adds.
            pushed = {node: pinned for node, pinned in previous.pinned.items() if pinned.pushed}
            kept = {n: p for n, p in pushed.items() if not self._registry.is_from_folder(p.revision.manifest.name)}
            terms = replace(terms, kept=kept, settled=previous.frozen.pins)
        pinning = Pinning(self._registry, self._gateway.toolbox, reading.references, terms)
        findings = presentable((*reading.findings, *pinning.findings))
        if reading.tree is None or has_errors(findings):
            return replace(file, findings=findings)
        frozen = Frozen(reading.tree, pinning.pins)
        if previous is None or previous.frozen != frozen:
            with self._database.write() as connection:
                record = trees.last_from(connection, path)  # Another process may have stored it already.
                if record is None or record.checksum != frozen.checksum:
                    record = trees.add(connection, frozen, pinning.revision_ids, None, path)
                    details = {"version": record.number, "checksum": record.checksum, "tools": sorted(frozen.tools)}
                    audit.record(connection, updater or ANONYMOUS, "tree.publish", record.name, **details)
                previous = load_release(connection, record)
        return replace(file, release=previous, findings=findings)

    def _last_good(self, path: str) -> Release | None:
        with self._database.read() as connection:
            record = trees.last_from(connection, path)
            return load_release(connection, record) if record else None

    def _serve(self) -> list[Change]:
        """Of two files with one name, the first that was found is served."""
        served: dict[str, ServedTree] = {}
        statuses = {}
        for path, file in self._files.items():
            name, version, findings = file.reading.name, None, file.findings
            name = file.release.record.name if file.release else name
            if file.release and name and name in served:
                message = f"A tree named {name!r} is already served from {served[name].current.record.origin}."
                clash = Finding("name_conflict", "error", os.path.basename(path), 1, message, "Rename one of them.")
                findings = (*findings, clash)
            elif file.release and name:
                served[name], version = ServedTree(file.release, self._folders.public, None), file.release.record.number
            statuses[path] = Status(path, name, version, findings, is_tree=True)
        before, self._statuses = self._statuses or {}, statuses
        if served != self._registry.trees.from_folders:
            self._registry.take_folder_trees(served)
        pairs = ((before.get(path), statuses.get(path)) for path in {**before, **statuses})
        return [(old, new) for old, new in pairs if old != new]
