"""Opening the irreplaceable stores: one place for durability, versions and SQLite's errors."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import apsw

from tracekeep.errors import StoreError

BUSY_TIMEOUT_MS = 60_000

# Faults of the file or the disk, as opposed to faults of a statement.
STORE_FAULTS = (
    apsw.BusyError,
    apsw.CantOpenError,
    apsw.CorruptError,
    apsw.FullError,
    apsw.IOError,
    apsw.NotADBError,
    apsw.PermissionsError,
    apsw.ReadOnlyError,
)


class Format(NamedTuple):
    """What a store's file must be."""

    application_id: int
    version: int
    schema: str
    page_size: int = 4096


@contextmanager
def store_errors(path: Path) -> Iterator[None]:
    """Turn a fault of the file or the disk into a `StoreError` that names `path`."""
    try:
        yield
    except STORE_FAULTS as error:
        locked_out = path.exists() and not os.access(path.parent, os.W_OK)
        cause = ". Its folder is read-only: work on a copy." * locked_out
        raise StoreError(f"{path}: {error}{cause}") from error


@contextmanager
def transaction(connection: apsw.Connection) -> Iterator[None]:
    """Hold the write lock from the start, so that a read inside cannot go stale."""
    connection.execute("BEGIN IMMEDIATE")
    try:
        yield
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")


@contextmanager
def snapshot(connection: apsw.Connection) -> Iterator[None]:
    """Read one state of the database, whatever is committed meanwhile."""
    with connection:
        yield


def connect(path: Path, *, write: bool) -> apsw.Connection:
    """Open a database. A writer creates the file, readable by its owner alone."""
    if write and not path.exists():
        try:
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        except OSError as error:
            raise StoreError(f"cannot create {path}: {error.strerror}") from error
    flags = apsw.SQLITE_OPEN_READWRITE if write else apsw.SQLITE_OPEN_READONLY
    connection = apsw.Connection(str(path), flags=flags)
    if write and connection.readonly("main"):  # SQLite falls back to that without a word.
        raise StoreError(f"{path} is read-only, and this changes it")
    connection.set_busy_timeout(BUSY_TIMEOUT_MS)
    connection.pragma("fullfsync", True)  # macOS flushes the drive's cache only on request.
    return connection


def use_wal(connection: apsw.Connection, page_size: int) -> None:
    """Readers then see the last commit, and never wait for a writer."""
    import ctypes

    # The log's files stay, empty: without them nothing can be read on a read-only disk.
    keep = ctypes.c_int(1)
    connection.file_control("main", apsw.SQLITE_FCNTL_PERSIST_WAL, ctypes.addressof(keep))
    connection.pragma("page_size", page_size)
    connection.pragma("journal_size_limit", 4 << 20)
    deadline = time.monotonic() + BUSY_TIMEOUT_MS / 1000
    while True:
        try:
            connection.pragma("journal_mode", "wal")
            return
        except apsw.BusyError:  # SQLite does not wait here when processes create a file together.
            if time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def open_store(path: Path, expected: Format, *, write: bool) -> apsw.Connection:
    """Open a store whose commits must be durable, creating it for a writer.

    A file of another kind or from a newer release is refused untouched. A reader of a store
    that does not exist yet gets an empty one in memory.
    """
    with store_errors(path):
        if not write and not path.exists():
            return _empty(expected)
        connection = connect(path, write=write)
        version = _checked_version(connection, path, expected)
        if not write:
            return connection if version else _empty(expected)
        connection.pragma("synchronous", "full")
        use_wal(connection, expected.page_size)
        if not version:
            _create(connection, expected)
        return connection


def _checked_version(connection: apsw.Connection, path: Path, expected: Format) -> int:
    with connection:  # One snapshot: another process may be creating the store.
        version: int = connection.pragma("user_version")
        in_use = connection.execute("SELECT count(*) FROM sqlite_schema").get
        application_id = connection.pragma("application_id")
    if in_use and application_id != expected.application_id:
        raise StoreError(f"{path} is not a store of tracekeep's")
    if version > expected.version:
        raise StoreError(
            f"{path} has format {version}, from a newer release; this one reads up to format "
            f"{expected.version}. Upgrade tracekeep."
        )
    return version


def _create(connection: apsw.Connection, expected: Format) -> None:
    with transaction(connection):
        if not connection.pragma("user_version"):
            connection.execute(expected.schema)
            connection.pragma("application_id", expected.application_id)
            connection.pragma("user_version", expected.version)


def _empty(expected: Format) -> apsw.Connection:
    connection = apsw.Connection(":memory:")
    connection.execute(expected.schema)
    return connection
