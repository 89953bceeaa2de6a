"""Archiving a runtime's own SQLite database, without changing it or making it wait.

Each Session in it is a Source, at the path `DATABASE#KEY`.
"""

import os
import random
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import apsw
import msgspec

from tracekeep.evidence.archive import Label
from tracekeep.evidence.capture import SHARED_FILE, Capture, FoundFile, Outcome
from tracekeep.evidence.files import ROWS
from tracekeep.evidence.rows import Row, capture_rows
from tracekeep.evidence.signatures import database_signature
from tracekeep.folder import printable
from tracekeep.runtimes.base import TRACE
from tracekeep.runtimes.registry import runtimes
from tracekeep.runtimes.tables import Table, with_blobs
from tracekeep.sync.places import Places, folder_owners

_BUSY_MS = 2000
_NO_LOCKS = "win32-none" if os.name == "nt" else "unix-none"
FOREIGN = "a database of no known runtime"
# About this much of the Sessions that look unchanged is compared anyway, at random.
_SAMPLE_BYTES = 16 << 20


class OvertakenError(OSError):
    """The runtime opened its database while that was being read without locks."""


class Summary(NamedTuple):
    """What is known of a Session's rows without reading them."""

    size: int
    changed: float
    # Differs after nearly any change.
    signature: str


class _Queries(NamedTuple):
    table: Table
    columns: list[str]
    summary: str
    rows: str


def _uri(path: str) -> str:
    """SQLite takes no host, so that of a Windows share such as WSL's stays part of the path."""
    rest = Path(path).as_uri().removeprefix("file://")
    return f"file://{rest}" if rest.startswith("/") else f"file:////{rest}"


@contextmanager
def _as_file_errors() -> Iterator[None]:
    try:
        yield
    except (apsw.Error, UnicodeDecodeError, msgspec.DecodeError, RecursionError) as error:
        raise OSError(f"its database cannot be read: {error}") from error


class ForeignDatabase:
    """SQLite's errors leave here as OSError, like those of any file that cannot be read."""

    @_as_file_errors()
    def __init__(self, path: str) -> None:
        self.path = path
        # Even a read-only connection would create the log and its index. Where they are absent
        # nobody has the database open, so it is read without locks, and checked for change.
        shared = os.path.exists(f"{path}-shm") and os.path.exists(f"{path}-wal")
        self._unlocked_at = None if shared else database_signature(path)
        if shared:
            options = "readonly_shm=1"
        else:
            options = f"vfs={_NO_LOCKS}" if os.path.exists(f"{path}-wal") else "immutable=1"
        flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
        self.db = apsw.Connection(f"{_uri(path)}?mode=ro&{options}", flags)
        self.db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        self.db.set_busy_timeout(_BUSY_MS)
        if not shared:
            self.db.pragma("locking_mode", "exclusive")  # Keeps the log's index in memory.
        self._tables: list[_Queries] = []

    def close(self) -> None:
        self.db.close(force=True)

    def select(self, tables: Sequence[Table]) -> bool:
        """Read these tables, and never another. Return whether the database has them."""
        with _as_file_errors():
            found = [queries for table in tables if (queries := self._prepare(table))]
        if not found or {table for table in tables if table.required} - {q.table for q in found}:
            return False
        self._tables, allowed = found, {"sqlite_master", *(each.table.name for each in found)}

        def authorize(action: int, table: str | None, *_rest: Any) -> int:
            refused = action == apsw.SQLITE_READ and table not in allowed
            return apsw.SQLITE_DENY if refused else apsw.SQLITE_OK

        self.db.authorizer = authorize
        return True

    def _prepare(self, table: Table) -> _Queries | None:
        """None if the table, or a column that its queries use, is absent."""
        columns = [row[1] for row in self.db.execute(f"PRAGMA table_info({table.name})")]
        queries = _Queries(table, columns, table.summary_query(columns), table.rows_query(columns))
        try:
            self.db.execute(f"{queries.rows} LIMIT 0", ("",)).fetchall()
        except apsw.SQLError:
            return None
        return queries

    def keys(self) -> list[str]:
        with self._reading():
            return [key for (key,) in self.db.execute(self._tables[0].table.sessions_query())]

    def summary(self, key: str) -> Summary:
        with self._reading():
            totals = [self.db.execute(each.summary, (key,)).get for each in self._tables]
        sizes, times, _, _ = zip(*totals, strict=True)
        signature = " ".join(f"{size:.0f}/{check:.0f}/{count}" for size, _, check, count in totals)
        return Summary(int(sum(sizes)), max(times), signature)

    def rows(self, key: str) -> Generator[Row, None, None]:
        """The Session's rows as they are at one moment."""
        with self._reading(), self.db:
            for table, columns, _, query in self._tables:
                cursor, no_blobs = self.db.execute(query, (key,)), (None,) * len(columns)
                # Checked in batches, so that no row that a change may have torn is handed on.
                while batch := _next_batch(cursor):
                    self._check()
                    for row in batch:
                        if row[2:] == no_blobs:
                            yield Row(table.name, row[0], row[1])
                        else:
                            values = zip(columns, row[2:], strict=True)
                            blobs = {name: each for name, each in values if each is not None}
                            yield Row(table.name, row[0], with_blobs(row[1], blobs), row[1])

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with _as_file_errors():
                yield
        except OSError:
            self._check()
            raise
        self._check()

    def _check(self) -> None:
        if self._unlocked_at and self._unlocked_at != database_signature(self.path):
            raise OvertakenError("it changed while it was being read")


def _next_batch(cursor: Iterator[Any]) -> list[Any]:
    batch, size = [], 0
    while size < 1 << 20 and (row := next(cursor, None)):
        batch.append(row)
        size += len(row[1])
    return batch


def capture_database(
    capture: Capture, path: str, signature: str, places: Places
) -> Iterator[tuple[Outcome, int]]:
    """For each Session: the outcome, and its size."""
    name, owners = printable(os.path.basename(path)), folder_owners(path, places)
    # Two runtimes may have one schema, so the folder decides first, and then the name.
    asked = sorted(runtimes().values(), key=lambda r: (r not in owners, not r.is_database(name)))
    with closing(ForeignDatabase(path)) as database:
        runtime = next((each for each in asked if database.select(each.tables)), None)
        if runtime is None:
            capture.pass_over(path, signature, FOREIGN)
            yield Outcome.FOREIGN, 0
            return
        capture.note(path, None)  # Until all of it was read, it is read again.
        held = capture.sessions_in(path)
        share = _SAMPLE_BYTES / max(os.path.getsize(path), 1)
        for key in database.keys():  # noqa: SIM118
            inner, summary = f"{path}#{key}", database.summary(key)
            state = SHARED_FILE + summary.signature
            if held.pop(inner, None) == state and random.random() > share:
                continue
            seen = FoundFile(inner, state, None, Label(runtime.name, key, TRACE, ROWS, name, None))
            with closing(database.rows(key)) as rows:
                result = capture_rows(capture, seen, rows, summary.changed, runtime in owners)
            yield result, summary.size
        for _ in range(capture.count_missing(capture.vacate_all(held))):
            yield Outcome.MISSING, 0
        capture.note(path, signature)
