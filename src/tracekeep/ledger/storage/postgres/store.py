"""Connections and locks. Appends wait only for others to the same Trace.

Every writer holds one advisory lock: an append shares it, and whatever changes the ledger as a
whole holds it alone. An append also locks its Traces. It reads only once it has its locks, and
each statement sees the latest commit, so nothing that it has read can be stale.
"""

import os
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from tracekeep.errors import StoreError
from tracekeep.ledger.storage.patience import current_patience
from tracekeep.ledger.storage.postgres.database import (
    LOCKS,
    WAIT_SECONDS,
    WRITERS,
    Connection,
    Database,
)
from tracekeep.ledger.storage.postgres.tables import PostgresTables
from tracekeep.ledger.storage.sqlite_store import COPIED, MOVED, new_file
from tracekeep.ledger.storage.store import COLUMNS, LEDGER_ID, WouldWait

MOST_CONNECTIONS = 20

# A host that hangs in the middle of an append loses its locks after this long.
_SHARE = f"""
    SET LOCAL idle_in_transaction_session_timeout = '30s';
    SELECT pg_advisory_xact_lock_shared({LOCKS}, {WRITERS})"""
_LOCK_TIMEOUT = "SET LOCAL lock_timeout = '{}ms'; "
_WRITERS_AT_WORK = f"""
    SELECT virtualtransaction FROM pg_locks
    WHERE locktype = 'advisory' AND (classid, objid, objsubid) = ({LOCKS}, {WRITERS}, 2) AND granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
_IS_OWNER = "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = 'entries'::regclass"
_OLDER_TRANSACTIONS = """
    SELECT pid FROM pg_stat_activity WHERE pid != pg_backend_pid() AND (
        age(backend_xid) > age($1::xid)
        OR datname = current_database() AND age(backend_xmin) > age($1::xid))"""


class PostgresStore:
    is_shared = True
    exists = True

    def __init__(self, url: str) -> None:
        self._database = Database(url)
        self.name = self._database.name
        self.generation = 0
        self._start_pool()

    @contextmanager
    def reading(self, *, snapshot: bool = True) -> Iterator[PostgresTables]:
        begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if snapshot else ""
        with self._session(begin) as connection:
            yield PostgresTables(connection)
            connection.commit()  # After a rollback, psycopg prepares every statement anew.

    @contextmanager
    def writing(
        self, only: Collection[str] | None = None, *, wait: bool = True
    ) -> Iterator[PostgresTables]:
        if only is None:
            locks = f"SELECT pg_advisory_xact_lock({LOCKS}, {WRITERS})"
        else:  # Always in one order, so that no two transactions wait for each other.
            keys = sorted(map(_lock_key, only))
            locks = "; ".join([_SHARE, *(f"SELECT pg_advisory_xact_lock({key})" for key in keys)])
        limit = "" if wait else _LOCK_TIMEOUT.format(200)
        if patience := current_patience():
            limit = _LOCK_TIMEOUT.format(round(patience.left() * 1000))
        with self._session(f"BEGIN; {limit}{locks}", wait=wait) as connection:
            yield PostgresTables(connection)
            connection.commit()

    @contextmanager
    def turn(self, name: str) -> Iterator[None]:
        # On a connection of its own, so that the lock ends with it, and with its host.
        with closing(self._database.connect()) as connection:
            with self._database.errors():
                key = _lock_key(f"turn {name}")
                while not _column(connection, f"SELECT pg_try_advisory_lock({key})")[0]:
                    time.sleep(0.05)  # Not inside a statement, whose snapshot would hold up others.
            yield

    def settled_sequence(self) -> int:
        """Appends to different Traces commit out of order, so outwait those that are at work.

        A writer that holds a lower sequence than the highest in sight got it before now.
        """
        with self._session("") as connection:
            last = PostgresTables(connection).last_sequence()
            at_work = set(_column(connection, _WRITERS_AT_WORK))
            self._wait(
                lambda: not at_work or at_work.isdisjoint(_column(connection, _WRITERS_AT_WORK)),
                "a writer has been at work for a minute; try again once it has finished",
            )
        return last

    def scrub(self) -> None:
        with self._session("") as connection:
            if not _column(connection, _IS_OWNER)[0]:  # VACUUM would only warn.
                raise StoreError(f"{self.name}: only the tables' owner can rewrite them")
            # A rewrite keeps whatever an older transaction could still see.
            now = _column(connection, "SELECT pg_current_xact_id()::xid::text")[0]
            self._wait(
                lambda: not _column(connection, _OLDER_TRANSACTIONS, now),
                "the erasure is logged, but an open transaction keeps the old bytes; "
                "erase again once it has finished",
            )
            with connection.patient():
                connection.execute("VACUUM FULL entries, content")
                with suppress(psycopg.errors.InsufficientPrivilege):  # Else the next frees them.
                    connection.execute("CHECKPOINT")

    def copy_to(self, path: Path) -> tuple[list[str], int]:
        with self.reading() as view, new_file(path) as copy:
            for table in COLUMNS:
                copy.add_rows(table, view.all_rows(table))
            for name in (LEDGER_ID, MOVED):  # They are about this database, not the ledger.
                copy.drop_setting(name)
            copy.put_setting(COPIED, b"1")
            return copy.keys(), copy.entry_count()

    def close(self) -> None:
        """Close what is idle. The store reconnects if it is used again."""
        while connection := self._take_idle():
            connection.close()

    def _start_pool(self) -> None:
        self._process = os.getpid()
        self._idle: list[Connection] = []
        self._slots = threading.Semaphore(MOST_CONNECTIONS)

    def _leave_parent(self) -> None:
        if self._process != os.getpid():  # Forked: those connections are not ours.
            self._start_pool()

    def _take_idle(self) -> Connection | None:
        self._leave_parent()
        with suppress(IndexError):
            return self._idle.pop()
        return None

    @contextmanager
    def _session(self, begin: str, *, wait: bool = True) -> Iterator[Connection]:
        """Lend a live connection that has run `begin`. What is not committed is rolled back."""
        self._leave_parent()
        slots = self._slots
        if not slots.acquire(timeout=WAIT_SECONDS):
            raise StoreError(f"{self.name}: all {MOST_CONNECTIONS} connections stayed busy")
        try:
            with self._database.errors():
                try:
                    connection = self._begun(begin)
                    try:
                        yield connection
                    finally:
                        self._put_back(connection)
                except psycopg.errors.LockNotAvailable:
                    if patience := current_patience():
                        raise patience.exhausted() from None
                    if wait:
                        raise
                    raise WouldWait from None
        finally:
            slots.release()

    def _begun(self, begin: str) -> Connection:
        """An idle connection may have died with a restart, and then the next one is tried."""
        while True:
            self._database.refuse_if_silent()
            idle = self._take_idle()
            connection = idle or self._database.connect()
            self.generation += idle is None
            try:
                if begin:
                    connection.execute(begin, prepare=False)
                else:  # If the server has gone, read its last message, then the end of the stream.
                    connection.pgconn.consume_input()
                    connection.pgconn.consume_input()
            except BaseException as error:
                died = isinstance(error, psycopg.Error) and connection.broken
                self._put_back(connection)
                if not (idle and died):
                    raise
            else:
                return connection

    def _put_back(self, connection: Connection) -> None:
        status = connection.pgconn.transaction_status
        if status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            with suppress(psycopg.Error):
                connection.rollback()
        if connection.pgconn.transaction_status == TransactionStatus.IDLE:
            self._idle.append(connection)
        else:
            connection.close()

    def _wait(self, is_over: Callable[[], bool], otherwise: str) -> None:
        deadline, pause = time.monotonic() + WAIT_SECONDS, 0.002
        while not is_over():
            if time.monotonic() > deadline:
                raise StoreError(f"{self.name}: {otherwise}")
            time.sleep(pause)
            pause = min(2 * pause, 0.2)


def _column(connection: Connection, sql: str, *values: Any) -> list[Any]:
    return [value for (value,) in connection.execute(sql, values)]


def _lock_key(name: str) -> int:
    return int.from_bytes(blake2b(name.encode(errors="replace"), digest_size=8).digest()) >> 1
