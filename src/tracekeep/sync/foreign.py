"""Reading a runtime's own SQLite database, without changing it or making it wait."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import apsw
import msgspec

from tracekeep.evidence.rows import Row
from tracekeep.evidence.signatures import database_signature
from tracekeep.runtimes.tables import Table, is_credential_column, quoted, with_blobs

_BUSY_MS = 2000
_NO_LOCKS = "win32-none" if os.name == "nt" else "unix-none"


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
        """Read Sessions from these tables. Return whether the database has them."""
        with _as_file_errors():
            found = [queries for table in tables if (queries := self._prepare(table))]
        if not found or {table for table in tables if table.required} - {q.table for q in found}:
            return False
        self._tables = found
        return True

    @property
    def selected(self) -> set[str]:
        return {each.table.name for each in self._tables}

    def query(self, sql: str, *bindings: str) -> Iterator[Any]:
        with self._reading():
            yield from self.db.execute(sql, bindings)

    def table_names(self) -> dict[str, bool]:
        """Each ordinary table, and whether it has rowids. A full-text index is only a cache."""
        query = "SELECT name, wr FROM pragma_table_list WHERE type = 'table' ORDER BY name"
        return {name: not wr for name, wr in self.query(query) if not name.startswith("sqlite_")}

    def columns(self, table: str) -> list[str]:
        return [row[1] for row in self.query(f"PRAGMA table_info({quoted(table)})")]

    def primary_key(self, table: str) -> list[str]:
        return [row[1] for row in self.query(f"PRAGMA table_info({quoted(table)})") if row[5]]

    def _prepare(self, table: Table) -> _Queries | None:
        """None if the table, or a column that its queries use, is absent."""
        columns = [each for each in self.columns(table.name) if not is_credential_column(each)]
        if not set(table.told_by).issubset(columns):
            return None
        queries = _Queries(table, columns, table.summary_query(columns))
        try:
            self.db.execute(f"{table.rows_query(columns)} LIMIT 0", ("",)).fetchall()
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
            for table, columns, *_ in self._tables:
                yield from self.rows_of(table, columns, key)

    def rows_of(
        self, table: Table, columns: list[str], key: str, *, readable: bool = False
    ) -> Iterator[Row]:
        with self._reading():
            cursor = self.db.execute(_rows_query(table, tuple(columns)), (key,))
            no_blobs = (None,) * len(columns)
            # Checked in batches, so that no row that a change may have torn is handed on.
            while batch := _next_batch(cursor):
                self._check()
                for row in batch:
                    if row[2:] == no_blobs:
                        yield Row(table.name, row[0], row[1])
                    else:
                        values = zip(columns, row[2:], strict=True)
                        blobs = {name: each for name, each in values if each is not None}
                        yield Row(table.name, row[0], with_blobs(row[1], blobs, readable), row[1])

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


@lru_cache
def _rows_query(table: Table, columns: tuple[str, ...]) -> str:
    return table.rows_query(list(columns))


def _next_batch(cursor: Iterator[Any]) -> list[Any]:
    batch, size = [], 0
    while size < 1 << 20 and (row := next(cursor, None)):
        batch.append(row)
        size += len(row[1])
    return batch
