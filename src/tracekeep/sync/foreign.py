"""Reading a runtime's own SQLite database, without changing it or making it wait."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import apsw

from tracekeep.evidence.files import database_signature
from tracekeep.evidence.rows import Row
from tracekeep.runtimes.base import Table

_BUSY_MS = 2000
_NO_LOCKS = "win32-none" if os.name == "nt" else "unix-none"


class OvertakenError(OSError):
    """The runtime opened its database while that was being read without locks."""


class Summary(NamedTuple):
    """What can be told of a Session's rows without reading them."""

    size: int
    changed: float
    # Differs after nearly any change.
    stamp: str


def _quoted(name: str, quote: str = '"') -> str:
    return quote + name.replace(quote, quote * 2) + quote


def _uri(path: str) -> str:
    """SQLite takes no host, so that of a Windows share such as WSL's stays part of the path."""
    rest = Path(path).as_uri().removeprefix("file://")
    return f"file://{rest}" if rest.startswith("/") else f"file:////{rest}"


@contextmanager
def opened(path: str) -> Iterator["ForeignDatabase"]:
    """SQLite's errors leave here as OSError, like those of any file that cannot be read."""
    with _as_file_errors():
        database = ForeignDatabase(path)
    try:
        yield database
    finally:
        database.db.close(force=True)


@contextmanager
def _as_file_errors() -> Iterator[None]:
    try:
        yield
    except (apsw.Error, UnicodeDecodeError) as error:
        raise OSError(f"its database cannot be read: {error}") from error


class ForeignDatabase:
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
        self._queries: dict[Table, str] = {}

    def select(self, tables: Sequence[Table]) -> bool:
        """Read these tables, and never another. Return whether the database has them."""
        with _as_file_errors():
            columns = {
                table: [row[1] for row in self.db.execute(f"PRAGMA table_info({table.name})")]
                for table in tables
            }
        found = [each for each in tables if {"id", *filter(None, each[1:4])} <= {*columns[each]}]
        if any(table.required and table not in found for table in tables):
            return False
        self._queries = {table: _rows_query(table, columns[table]) for table in found}
        allowed = {"sqlite_master", *(table.name for table in found)}

        def authorize(action: int, table: str | None, *_rest: Any) -> int:
            refused = action == apsw.SQLITE_READ and table not in allowed
            return apsw.SQLITE_DENY if refused else apsw.SQLITE_OK

        self.db.authorizer = authorize
        return True

    def keys(self) -> list[str]:
        sessions = next(iter(self._queries))
        query = f"SELECT CAST(id AS TEXT) FROM {sessions.name} WHERE id != '' ORDER BY rowid"
        with self._reading():
            return [key for (key,) in self.db.execute(query)]

    def summary(self, key: str) -> Summary:
        with self._reading():
            totals: list[Any] = [
                self.db.execute(
                    f"SELECT total(octet_length({table.json_column or 'id'})),"
                    f" coalesce(max({_changed(table)}), 0), total({_changed(table)} % 1000000007),"
                    f" count(*) FROM {table.name} WHERE {table.session_column} = ?",
                    (key,),
                ).fetchone()
                for table in self._queries
            ]
        stamp = " ".join(f"{size:.0f}/{times:.0f}/{count}" for size, _, times, count in totals)
        return Summary(int(sum(row[0] for row in totals)), max(row[1] for row in totals), stamp)

    def rows(self, key: str) -> Generator[Row, None, None]:
        """The Session's rows as they are at one moment."""
        with self._reading(), self.db:
            for table, query in self._queries.items():
                cursor = self.db.execute(query, (key,))
                # Checked in runs, so that nothing that a change may have torn is handed on.
                while run := _some(cursor):
                    self._check()
                    yield from (Row(table.name, row_id, record) for row_id, record in run)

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


def _some(cursor: Iterator[Any]) -> list[Any]:
    run, size = [], 0
    for row in cursor:
        run.append(row)
        size += len(row[1])
        if size >= 1 << 20:
            break
    return run


def _changed(table: Table) -> str:
    return f"coalesce(CAST({table.changed_column} AS INTEGER), 0)"


def _rows_query(table: Table, columns: list[str]) -> str:
    members = []
    for name in columns:
        text = f"CAST({_quoted(name)} AS TEXT)"
        if name == table.json_column:
            value = f"iif(json_valid({text}), json({text}), {text})"
        else:
            value = f"iif(typeof({_quoted(name)}) = 'blob', {text}, {_quoted(name)})"
        members.append(_quoted(name, "'") + f", {value}")
    return (
        f"SELECT CAST(id AS TEXT), CAST(json_object('table', '{table.name}', 'id',"
        f" CAST(id AS TEXT), 'changed', {_changed(table)},"
        f" 'row', json_object({', '.join(members)})) AS BLOB)"
        f" FROM {table.name} WHERE {table.session_column} = ? AND id NOT NULL ORDER BY rowid"
    )
