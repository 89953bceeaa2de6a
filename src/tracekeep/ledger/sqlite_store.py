"""The embedded store: connections to `ledger.db`, shared by threads and kept from forks."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import apsw

from tracekeep.database import BUSY_TIMEOUT_MS, connect, open_store, store_errors, transaction
from tracekeep.errors import StoreError
from tracekeep.folder import create_folder
from tracekeep.ledger.sqlite_tables import FORMAT, Tables
from tracekeep.ledger.store import WouldWait

FILE_NAME = "ledger.db"


class SqliteStore:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._write_lock = threading.RLock()
        self._writer: Tables | None = None
        self._idle_readers: list[Tables] = []
        _stores.add(self)

    @contextmanager
    def reading(self) -> Iterator[Tables]:
        try:
            tables, reusable = self._idle_readers.pop(), True
        except IndexError:
            tables = Tables(open_store(self.path, FORMAT, write=False))
            reusable = bool(tables.connection.filename)  # Or it stands in for a file yet to come.
        try:
            with store_errors(self.path), tables.connection:
                yield tables
        finally:
            if reusable:
                self._idle_readers.append(tables)

    @contextmanager
    def writing(self, *, wait: bool = True) -> Iterator[Tables]:
        if not self._write_lock.acquire(wait):
            raise WouldWait
        try:
            with store_errors(self.path):
                tables = self._open_writer(wait)
                try:
                    with transaction(tables.connection):
                        yield tables
                except apsw.BusyError:
                    if wait:
                        raise
                    raise WouldWait from None
        finally:
            self._write_lock.release()

    def scrub(self) -> None:
        with self._write_lock, store_errors(self.path):
            connection = self._open_writer(wait=True).connection
            # `secure_delete` would miss the copies that rebalancing leaves inside live pages.
            connection.execute("VACUUM")
            busy, _, _ = connection.pragma("wal_checkpoint", "truncate")
        if busy:
            raise StoreError(
                f"the erasure is logged, but a reader keeps the old bytes in {self.path}-wal; "
                "erase again once it has finished"
            )

    def copy_to(self, path: Path) -> tuple[list[str], int]:
        with self.reading() as tables, closing(connect(path, write=True)) as copy:
            held = tables.keys(), tables.last_sequence()
            with store_errors(path), copy.backup("main", tables.connection, "main") as backup:
                backup.step(-1)
        return held

    def close(self) -> None:
        """Close what is idle. The store reopens if it is used again."""
        with self._write_lock:
            idle, self._idle_readers = self._idle_readers, []
            # The writer goes last, because only it can fold the write-ahead log into the file.
            for tables in filter(None, [*idle, self._writer]):
                tables.connection.close()
            self._writer = None

    def _open_writer(self, wait: bool) -> Tables:
        self._writer = self._writer or Tables(self._connect_writer())
        self._writer.connection.set_busy_timeout(BUSY_TIMEOUT_MS if wait else 0)
        return self._writer

    def _connect_writer(self) -> apsw.Connection:
        create_folder(self.path.parent)
        connection = open_store(self.path, FORMAT, write=True)
        # Random ids touch pages all over their index: keep it cached, and write it back seldom.
        connection.pragma("cache_size", -64_000)
        connection.pragma("wal_autocheckpoint", 8_000)
        connection.pragma("journal_size_limit", 64 * 2**20)
        return connection

    def pause_for_fork(self) -> None:
        self._write_lock.acquire()
        self.close()

    def resume_after_fork(self) -> None:
        self._write_lock.release()


_stores: "weakref.WeakSet[SqliteStore]" = weakref.WeakSet()
_paused: list[SqliteStore] = []


def _before_fork() -> None:
    for store in list(_stores):
        store.pause_for_fork()
        _paused.append(store)


def _after_fork() -> None:
    while _paused:
        _paused.pop().resume_after_fork()


# A SQLite connection that crosses a fork can corrupt its file, so none is left open to cross.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
