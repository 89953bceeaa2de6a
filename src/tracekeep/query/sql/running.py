"""Running a user's SQL: one statement, read-only, within bounds."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

import apsw
import apsw.ext
from msgspec import Struct
from msgspec.structs import astuple

from tracekeep.errors import InvalidInputError, UnknownNameError
from tracekeep.query.connection import IndexReader
from tracekeep.query.opening import open_reader

_LONGEST_VALUE = 256 << 20

Parameters = Mapping[str, Any] | Sequence[Any]

_READING = (apsw.SQLITE_SELECT, apsw.SQLITE_READ, apsw.SQLITE_FUNCTION, apsw.SQLITE_RECURSIVE)
# Full-text search asks for the first; the others describe relations.
_HARMLESS_PRAGMAS = ("data_version", "table_info", "table_xinfo", "table_list")
_READ_ONLY = "SQL is read-only here: only SELECT is allowed"
_BAD_BINDINGS = (apsw.BindingsError, apsw.TooBigError, apsw.MismatchError, apsw.RangeError)
_BAD_VALUES = (*_BAD_BINDINGS, TypeError, ValueError, OverflowError)


class SqlResult(Struct, omit_defaults=True):
    columns: list[str]
    rows: list[dict[str, Any]]
    complete: bool
    # Which bound cut it: "row_limit", "size_limit" or "time_limit".
    incomplete_reason: str | None = None


def run_sql(
    folder: Path,
    query: str,
    parameters: Parameters | None,
    limit: int,
    max_bytes: int,
    timeout: float,
    masked: bool = False,
) -> SqlResult:
    query = query.removeprefix("\ufeff")
    with closing(open_reader(folder, masked)) as db:
        if "session_metadata" in query.lower():
            add_metadata(db, folder)
        db.limit(apsw.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
        if timeout:
            deadline = time.monotonic() + timeout
            db.set_progress_handler(lambda: time.monotonic() > deadline, 500)
        try:
            if masked:
                from tracekeep.query.masked.sandbox import confine

                confine(db, query, _authorize)
            db.authorizer = _authorize
            columns = _columns(db, query)
            if "semantic" in query.lower():
                from tracekeep.query.sql.shortcuts import with_plain_columns

                query = with_plain_columns(db, query)
            rows = db.execute(query, _bindings(parameters))
            return _collect(columns, rows, limit, max_bytes if limit else 0)
        except apsw.InterruptError:
            raise InvalidInputError(
                f"the query was stopped at its time limit of {timeout:g} s, before any row"
            ) from None
        except (apsw.AuthError, apsw.ReadOnlyError) as error:
            raise InvalidInputError(_READ_ONLY) from error
        except KeyError as error:
            raise InvalidInputError(f"no value was given for the parameter {error}") from None
        except apsw.SQLError as error:
            if "cannot modify" in str(error) or "not authorized" in str(error):
                raise InvalidInputError(_READ_ONLY) from error
            if "no such" in str(error):
                raise UnknownNameError(str(error)) from error
            raise InvalidInputError(str(error)) from error
        except _BAD_VALUES as error:
            raise InvalidInputError(f"the query cannot run: {error}") from error


def _bindings(parameters: Parameters | None) -> Any:
    if isinstance(parameters, Mapping):
        return {name.lstrip(":@$"): value for name, value in parameters.items()}
    return {} if parameters is None else tuple(parameters)


def add_metadata(db: IndexReader, folder: Path) -> None:
    """Users' metadata is in the archive, of which SQL may see nothing else."""
    from tracekeep.evidence.metadata import all_metadata
    from tracekeep.evidence.store import Evidence

    db.execute(
        "CREATE TEMP TABLE _metadata (session_id INTEGER, runtime TEXT, native_id TEXT,"
        " metadata TEXT, version INTEGER, updated_at INTEGER)"
    )
    with Evidence(folder) as evidence:
        db.executemany(
            "INSERT INTO _metadata VALUES ((SELECT session_id FROM _sessions"
            " WHERE runtime = ?1 AND native_id = ?2), ?1, ?2, ?3, ?4, ?5)",
            map(astuple, all_metadata(evidence)),
        )
    db.add_view("session_metadata", "_metadata")


def _authorize(action: int, first: str | None, *_rest: str | None) -> int:
    harmless = action == apsw.SQLITE_PRAGMA and first in _HARMLESS_PRAGMAS
    return apsw.SQLITE_OK if action in _READING or harmless else apsw.SQLITE_DENY


def _columns(db: apsw.Connection, query: str) -> list[str]:
    statement = apsw.ext.query_info(db, query)
    rest = statement.query_remaining
    if rest and apsw.ext.query_info(db, rest).has_vdbe:
        raise InvalidInputError("give one SQL statement at a time")
    if not statement.has_vdbe:
        raise InvalidInputError("the query is empty")
    columns: list[str] = []
    for name, _ in statement.description:
        # Rows are objects, so a repeated name gets a number, as it does in SQLite's subqueries.
        names = (f"{name}:{number}" if number else name for number in count())
        columns.append(next(each for each in names if each not in columns))
    return columns


def _collect(columns: list[str], cursor: apsw.Cursor, limit: int, max_bytes: int) -> SqlResult:
    rows: list[dict[str, Any]] = []
    size = 0
    try:
        for row in cursor:
            if limit and len(rows) == limit:
                return SqlResult(columns, rows, False, "row_limit")
            if max_bytes:
                size += sum(map(_size, row))
                if size > max_bytes:
                    return SqlResult(columns, rows, False, "size_limit")
            rows.append(dict(zip(columns, row, strict=True)))
    except apsw.InterruptError:
        if not rows:
            raise
        return SqlResult(columns, rows, False, "time_limit")
    finally:
        cursor.close(force=True)
    return SqlResult(columns, rows, True)


def _size(value: Any) -> int:
    if isinstance(value, str):
        return len(value) if value.isascii() else len(value.encode())
    return len(value) if isinstance(value, bytes) else 8
