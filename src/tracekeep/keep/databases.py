"""Making an SQLite file from archived rows."""

import re
from collections import defaultdict
from contextlib import closing
from typing import Any

import apsw

from tracekeep.errors import TracekeepError
from tracekeep.runtimes.tables import SCHEMA_TABLE, RowVersion, quoted

# An imported archive is not trusted, so nothing else of a schema is run.
_is_definition = re.compile(
    r"CREATE (TABLE (?!sqlite_)[^(]+\(|(UNIQUE )?INDEX )", re.IGNORECASE
).match


def as_database(records: list[bytes]) -> bytes:
    """A file with the latest version of each row. It has types only if its schema was kept."""
    tables: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for record in records:
        version = RowVersion.of(record)
        tables[version.table][version.id] = version.values()
    with closing(apsw.Connection(":memory:")) as db:
        try:
            _define(db, list(tables.pop(SCHEMA_TABLE, {}).values()))
            for table, rows in tables.items():
                _fill(db, quoted(table), [row for row in rows.values() if row])
        except apsw.Error as error:
            raise TracekeepError(f"its rows no longer make a database: {error}") from error
        return db.serialize("main") or b""


def _define(db: apsw.Connection, schema: list[dict[str, Any]]) -> None:
    db.authorizer = _only_definitions
    statements = [str(row["sql"]) for row in schema if "sql" in row]
    for sql in sorted(
        filter(_is_definition, statements), key=lambda each: "TABLE" not in each[:12]
    ):
        db.execute(sql)
    db.authorizer = None
    for row in schema:
        if isinstance(version := row.get("user_version"), int):
            db.pragma("user_version", version)


def _only_definitions(action: int, *_details: Any) -> int:
    refused = (apsw.SQLITE_ATTACH, apsw.SQLITE_PRAGMA, apsw.SQLITE_SELECT, apsw.SQLITE_RECURSIVE)
    return apsw.SQLITE_DENY if action in refused else apsw.SQLITE_OK


def _fill(db: apsw.Connection, table: str, rows: list[dict[str, Any]]) -> None:
    if columns := list(dict.fromkeys(name for row in rows for name in row)):
        names, marks = ", ".join(map(quoted, columns)), ", ".join("?" for _ in columns)
        db.execute(f"CREATE TABLE IF NOT EXISTS {table} ({names})")
        insert = f"INSERT INTO {table} ({names}) VALUES ({marks})"
        db.executemany(insert, ([*map(row.get, columns)] for row in rows))
