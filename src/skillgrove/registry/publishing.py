"""Turning packages that were read from served folders into revisions."""

import os
from collections.abc import Mapping, Sequence

from sqlalchemy import Connection

from skillgrove.packages.findings import Finding
from skillgrove.packages.package import Package
from skillgrove.storage import revisions
from skillgrove.storage.revisions import Record, Revision


def is_under(path: str, roots: Sequence[str]) -> bool:
    return any(path == root or path.startswith(root.rstrip(os.sep) + os.sep) for root in roots)


def own_history(history: list[Record], roots: Sequence[str]) -> list[Record]:
    """The revisions that came from these roots. Other folders may have used the same store, and the same name."""
    return [record for record in history if any(is_under(origin, roots) for origin in record.origins)]


def publish(
    connection: Connection, packages: Mapping[str, tuple[Package, Sequence[Finding]]], roots: Sequence[str]
) -> dict[str, Revision]:
    """The revision for each folder's package: the newest if it has that content already, else a new one."""
    histories = revisions.histories(connection, [package.manifest.name for package, _ in packages.values()])
    published: dict[str, Revision] = {}
    origins = []
    for path, (package, _) in packages.items():
        history = histories[package.manifest.name]
        newest = (*own_history(history, roots)[:1], *history[:1])
        if same := next((record for record in newest if record.checksum == package.manifest.checksum), None):
            published[path] = Revision(same.id, same.number, package.manifest)
            if path not in same.origins:
                origins.append((same.id, path))
    new = [path for path in packages if path not in published]
    published.update(zip(new, revisions.add(connection, [packages[path] for path in new]), strict=True))
    revisions.add_origins(connection, [*origins, *((published[path].id, path) for path in new)])
    return published
