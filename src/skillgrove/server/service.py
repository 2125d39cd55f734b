"""Builds the parts of a running server, in one place, whichever transport it speaks."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from skillgrove.delivery.library import Library
from skillgrove.limits import Limits
from skillgrove.packages.names import slug
from skillgrove.registry.served import Change, ServedFolders
from skillgrove.registry.watching import Watcher
from skillgrove.storage.blobs import Contents
from skillgrove.storage.database import Database


@dataclass(frozen=True, slots=True)
class Service:
    database: Database
    folders: ServedFolders
    watcher: Watcher
    library: Library
    limits: Limits


@contextmanager
def open_service(
    roots: Sequence[str], data_dir: Path | None, limits: Limits, *, public: bool, report: Callable[[list[Change]], None]
) -> Iterator[Service]:
    """The caller imports with `folders.load`, then calls `watcher.start`."""
    with ExitStack() as cleanup:
        database = Database(data_dir.expanduser().absolute() if data_dir else default_data_dir(roots))
        cleanup.callback(database.close)
        folders = ServedFolders(database, roots, limits, public=public)
        library = Library(folders, Contents(database, limits.max_cache_bytes))
        cleanup.callback(library.close)
        watcher = Watcher(folders, report)
        cleanup.callback(watcher.stop)
        yield Service(database, folders, watcher, library, limits)


def default_data_dir(roots: Sequence[str]) -> Path:
    """Each set of folders has a store of its own, named so that a person can tell which."""
    ordered = sorted(roots)
    digest = hashlib.sha256(b"\0".join(map(os.fsencode, ordered))).hexdigest()[:12]
    name = f"{slug(os.path.basename(ordered[0])) or 'skills'}-{digest}" if ordered else "default"
    return platformdirs.user_data_path("skillgrove", appauthor=False) / "stores" / name
