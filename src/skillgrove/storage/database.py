"""One store: a SQLite database that any number of threads and processes may share."""

import sqlite3
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock
from sqlalchemy import URL, Connection, Select, create_engine, event
from sqlalchemy.exc import DBAPIError

from skillgrove.errors import SkillgroveError
from skillgrove.storage import migrations

_T = TypeVar("_T")


class Database:
    def __init__(self, directory: Path, url: str | None = None) -> None:
        self.directory = directory
        file = directory / "skillgrove.db"
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not file.exists():
                file.touch(mode=0o600)  # It holds private skills. SQLite gives its side files the same mode.
        except OSError as error:
            raise self.failure(error.strerror) from error
        self._engine = create_engine(URL.create("sqlite", database=str(file)), hide_parameters=True, max_overflow=-1)
        event.listen(self._engine, "connect", _configure)
        # Before SQLite 3.51.3, two connections that write and checkpoint at once can corrupt a WAL database.
        # Checkpoints happen on commit and on close, so both are done under this lock.
        self._write_lock = self.lock("write")
        self._write_turn = threading.Lock()
        try:
            self._migrate()
        except SkillgroveError:
            self.close()
            raise

    def lock(self, purpose: str) -> FileLock:
        """A lock shared with every other process that uses this store. A process that dies lets go of it."""
        return FileLock(self.directory / f"skillgrove.{purpose}-lock", mode=0o600)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            raise self.failure(error.orig) from error

    def lookup(self, query: Select[Any]) -> Callable[[object], Any]:
        """For a query of one value by one parameter, run so often that SQLAlchemy would be most of its cost."""
        compiled = query.compile(self._engine)
        [name], statement = compiled.params, str(compiled)

        def value(key: object) -> Any:
            try:
                with closing(self._engine.raw_connection()) as connection, closing(connection.cursor()) as cursor:
                    cursor.execute(statement, (key,) if compiled.positional else {name: key})
                    return row[0] if (row := cursor.fetchone()) else None
            except self._engine.dialect.loaded_dbapi.Error as error:
                raise self.failure(error) from error

        return value

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction, committed if the block ends without an exception."""
        with self._write_turn, self._write_lock, self.read() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    def watch(self, seconds: float, stop: threading.Event) -> Generator[Connection, None, None]:
        """Gives a connection whenever the store may have changed, and at least that often."""
        with self.read() as connection:
            yield connection
            while not stop.wait(seconds):
                yield connection

    def empty_log(self) -> bool:
        """Old versions of pages stay in the write-ahead log until this. False if a long read prevented it."""
        with self._write_turn, self._write_lock, self.read() as connection:
            return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()

    def close(self) -> None:
        with self._write_turn, self._write_lock:
            self._engine.dispose()

    def failure(self, cause: object) -> SkillgroveError:
        hint = f"Check the free space and permissions of {self.directory}, or give another --data-dir."
        return SkillgroveError("store_failed", f"The store cannot be used: {cause}.", hint)

    def _migrate(self) -> None:
        with self._write_lock, self.read() as connection:
            if migrations.is_current(connection):
                return
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            with self.write() as transaction:
                migrations.upgrade(transaction)


def chunks(items: Iterable[_T], size: int = 500) -> Iterator[list[_T]]:
    """Batches that stay within any database's limit on bound parameters."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def _configure(connection: sqlite3.Connection, _: object) -> None:
    # Left to itself the driver would run schema changes outside a transaction. `write` begins its own.
    connection.isolation_level = None
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")  # A purge must leave no copy in a freed page.
