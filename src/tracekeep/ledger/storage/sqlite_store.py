"""The embedded store: connections to `ledger.db`, shared by threads and kept from forks."""

import os
import threading
import weakref
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path

import apsw

from tracekeep import lock
from tracekeep.database import (
    BUSY_TIMEOUT_MS,
    connect,
    open_store,
    remove_logs,
    store_errors,
    transaction,
)
from tracekeep.errors import StoreError
from tracekeep.folder import LEDGER_STAMP, create_folder
from tracekeep.ledger.storage.patience import current_patience
from tracekeep.ledger.storage.sqlite_checks import CheckedTables
from tracekeep.ledger.storage.sqlite_tables import FORMAT
from tracekeep.ledger.storage.sqlite_writer import WriterTables
from tracekeep.ledger.storage.store import WouldWait

# The setting that freezes a ledger. It holds the id of the database that took its place.
MOVED = "moved.to"
# The setting that marks a backup of a database, which may still be signing.
COPIED = "copied.from.database"


class SqliteStore:
    """Nothing is created before the first write. One writer works at a time."""

    is_shared = False
    generation = 0

    def __init__(self, path: Path, *, even_if_moved: bool = False) -> None:
        self.path = path
        self._even_if_moved = even_if_moved
        self._write_lock = threading.RLock()
        self._writer: WriterTables | None = None
        self._idle_readers: list[CheckedTables] = []
        _stores.add(self)

    @property
    def exists(self) -> bool:
        return self.path.exists()

    @contextmanager
    def reading(self, *, snapshot: bool = True) -> Iterator[CheckedTables]:
        try:
            tables, reusable = self._idle_readers.pop(), True
        except IndexError:
            with store_errors(self.path):
                tables = CheckedTables(open_store(self.path, FORMAT, write=False))
            reusable = bool(tables.connection.filename)  # Or it stands in for a file yet to come.
        try:
            with store_errors(self.path), tables.connection if snapshot else nullcontext():
                yield tables
        finally:
            if reusable:
                self._idle_readers.append(tables)

    @contextmanager
    def writing(
        self, only: Collection[str] | None = None, *, wait: bool = True
    ) -> Iterator[CheckedTables]:
        patience = current_patience()
        if not self._write_lock.acquire(wait, patience.left() if patience else -1):
            raise patience.exhausted() if patience else WouldWait
        try:
            usual = BUSY_TIMEOUT_MS if wait else 0
            tables = self._open_writer(round(patience.left() * 1000) if patience else usual)
            tables.begin()
            try:
                if not self._even_if_moved and tables.setting(MOVED):
                    raise StoreError(
                        f"{self.path} was moved to PostgreSQL, and takes no more writes. "
                        "Start this program again; if the move was cut short, first run "
                        "`tracekeep ledger move` again."
                    )
                yield tables
                tables.commit()
            finally:
                tables.abandon()
        except (apsw.Error, UnicodeDecodeError) as error:
            if isinstance(error, apsw.BusyError) and (patience or not wait):
                raise patience.exhausted() if patience else WouldWait from None
            with store_errors(self.path):  # Entered only now, since every append comes this way.
                raise
        finally:
            self._write_lock.release()

    def turn(self, name: str) -> AbstractContextManager[None]:
        return lock.hold(self.path.parent, f"{name}.lock")

    def settled_sequence(self) -> None:
        return None

    def scrub(self) -> None:
        with self._write_lock, store_errors(self.path):
            connection = self._open_writer(BUSY_TIMEOUT_MS).connection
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
            held = tables.keys(), tables.entry_count()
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

    def _open_writer(self, busy_timeout_ms: int) -> WriterTables:
        self._writer = self._writer or WriterTables(self._connect_writer())
        self._writer.connection.set_busy_timeout(busy_timeout_ms)
        return self._writer

    def _connect_writer(self) -> apsw.Connection:
        create_folder(self.path.parent)
        connection = open_store(self.path, FORMAT, write=True)
        with suppress(OSError):  # A full disk is the commit's to report.
            self.path.with_name(LEDGER_STAMP).touch(0o600)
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


@contextmanager
def new_file(path: Path) -> Iterator[CheckedTables]:
    """Fill a new ledger that is whole in this one file, with no write-ahead log beside it."""
    with store_errors(path), closing(open_store(path, FORMAT, write=True)) as connection:
        connection.pragma("journal_mode", "delete")
        remove_logs(path)
        with transaction(connection):
            yield CheckedTables(connection)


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
