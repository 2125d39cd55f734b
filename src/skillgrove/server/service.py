"""Builds the parts of a running server, in one place, whichever transport it speaks."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from skillgrove.access.audit import AuditLog
from skillgrove.access.authentication import Authenticator
from skillgrove.access.people import People
from skillgrove.delivery.library import Library
from skillgrove.limits import Limits
from skillgrove.packages.names import slug
from skillgrove.registry.moderation import Moderator
from skillgrove.registry.publishing import Publisher
from skillgrove.registry.served import Change, ServedFolders
from skillgrove.registry.skills import Registry
from skillgrove.registry.watching import Watcher
from skillgrove.storage.database import Database


@dataclass(frozen=True, slots=True)
class Service:
    limits: Limits
    database: Database
    folders: ServedFolders
    registry: Registry
    watcher: Watcher
    library: Library
    authenticator: Authenticator
    people: People
    audit_log: AuditLog
    publisher: Publisher
    moderator: Moderator


@contextmanager
def open_service(
    roots: Sequence[str], data_dir: Path | None, limits: Limits, *, public: bool, report: Callable[[list[Change]], None]
) -> Iterator[Service]:
    """The caller imports with `folders.load`, then calls `watcher.start`."""
    with ExitStack() as cleanup:
        database = Database(Path(os.path.expanduser(data_dir)).absolute() if data_dir else default_data_dir(roots))
        cleanup.callback(database.close)
        folders = ServedFolders(database, roots, limits, public=public)
        registry = Registry(database, folders)
        library = Library(database, registry, limits)
        cleanup.callback(library.close)
        registry.catch_up()
        watcher = Watcher(folders, registry, report)
        cleanup.callback(watcher.stop)
        authenticator = Authenticator(database)
        yield Service(
            limits=limits,
            database=database,
            folders=folders,
            registry=registry,
            watcher=watcher,
            library=library,
            authenticator=authenticator,
            people=People(database, authenticator),
            audit_log=AuditLog(database),
            publisher=Publisher(database, registry, limits),
            moderator=Moderator(database, registry),
        )


def default_data_dir(roots: Sequence[str]) -> Path:
    """Each set of folders has a store of its own, named so that a person can tell which."""
    ordered = sorted(roots)
    digest = hashlib.sha256(b"\0".join(map(os.fsencode, ordered))).hexdigest()[:12]
    name = f"{slug(os.path.basename(ordered[0])) or 'skills'}-{digest}" if ordered else "default"
    return platformdirs.user_data_path("skillgrove", appauthor=False) / "stores" / name
