"""Archiving the tables that no reader knows, of a known database or of any that a runtime keeps.

The rows that name a Session are a Source of that Session, and those that name none are one more.
A database that is a single Session's own is kept with its schema, so that it can be made again.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64

from tracekeep.evidence.archive import Label
from tracekeep.evidence.capture import SHARED_FILE, Capture, FoundFile, Outcome
from tracekeep.evidence.files import ROWS
from tracekeep.evidence.rows import Row, capture_rows
from tracekeep.folder import printable
from tracekeep.runtimes.base import KEPT
from tracekeep.runtimes.tables import SCHEMA_TABLE, Table, is_credential_column, quoted, words_of
from tracekeep.sync.foreign import ForeignDatabase
from tracekeep.sync.keeping import ids_in, names_a_session
from tracekeep.sync.logins import without_logins
from tracekeep.sync.places import Spot

# After the `#` in the path of such a Source, which sets it apart from the Session's known rows.
_MARK = "+"
# In a larger database, a long value counts as changed only if its length or its row's others do.
_WHOLLY_COMPARED_BYTES = 16 << 20
_LONG_VALUE_BYTES = 200
_is_private = re.compile(
    r"(.*_)?(credential|secret|o?auth|account|cookie|password|key|keyring|login|enrollment|setting"
    r"|config|preference|cache)s?(_.*)?|(.*_)?tokens?"
).fullmatch
_is_bookkeeping = re.compile(r"(.*_)?(migrations?|schema_version|permissions?|logs)").fullmatch
_SESSION = r"(session|thread|conversation|chat)"
_is_session_column = re.compile(rf"{_SESSION}(_?id|_uuid)?").fullmatch
_is_session_table = re.compile(rf"{_SESSION}s?(_v?\d+)?").fullmatch
_SAMPLED_ROWS = 20
# In a table of no Session, any row of such a column may be a login.
_OPEN_COLUMNS = frozenset(("value", "key", "headers", "env", "environment"))


class _Plan(NamedTuple):
    name: str
    columns: list[str]
    # SQL for a row's Session, or for "" if it has none.
    key: str
    # SQL for what tells a row from the others.
    row_id: str
    has_rowid: bool


def _names_sessions(table: str, column: str) -> bool:
    name = words_of(column)
    return bool(_is_session_column(name) or (name == "id" and _is_session_table(words_of(table))))


def has_rows_of_a_session(database: ForeignDatabase, is_session: Callable[[str], bool]) -> bool:
    """Whether the first or latest rows of some table of history name an archived Session."""
    for table, has_rowid in database.table_names().items():
        if _is_private(words_of(table)) or _is_bookkeeping(words_of(table)):
            continue
        for column in (each for each in database.columns(table) if _names_sessions(table, each)):
            for order in ("", "ORDER BY _rowid_ DESC") if has_rowid else ("",):
                query = f"SELECT {quoted(column)} FROM {quoted(table)} {order}"
                rows = list(database.query(f"{query} LIMIT {_SAMPLED_ROWS}"))
                if any(isinstance(key, str) and is_session(key) for (key,) in rows):
                    return True
    return False


class OtherTables:
    def __init__(self, capture: Capture, database: ForeignDatabase, spot: Spot) -> None:
        self._capture, self._database, self._spot = capture, database, spot
        self._runtime, self._is_one_sessions = spot.runtime, names_a_session(spot)
        # Tables that may hold history, and also may hold credentials.
        self.left_out: list[str] = []
        tables = database.table_names()
        self._columns = {name: database.columns(name) for name in tables}
        self._plans = [
            plan
            for name, has_rowid in tables.items()
            if name not in database.selected and (plan := self._plan(name, has_rowid))
        ]

    def _plan(self, name: str, has_rowid: bool) -> _Plan | None:
        words, every = words_of(name), self._columns[name]
        if _is_private(words) or name in self._runtime.not_history_tables:
            return None
        columns = [each for each in every if not is_credential_column(each)]
        key = None if self._is_one_sessions else self._session_in(name) or self._by_parent(name)
        if key is None and not self._is_one_sessions:
            if columns != every or _is_bookkeeping(words):
                return None
            if not _OPEN_COLUMNS.isdisjoint(map(words_of, every)):
                self.left_out.append(name)
                return None
        primary = self._database.primary_key(name)
        if not columns or not (has_rowid or set(primary) <= set(columns)):
            return None
        row_id = "_rowid_"  # VACUUM may renumber these, so a primary key comes first.
        if primary and set(primary) <= set(columns):
            row_id = " || ',' || ".join(f"quote({quoted(each)})" for each in primary)
        return _Plan(
            name, columns, f"coalesce(CAST({key or 'NULL'} AS TEXT), '')", row_id, has_rowid
        )

    def _session_in(self, table: str) -> str | None:
        """The column that names a row's Session: by its name, or else by what it holds."""
        for column in self._columns[table]:
            if _names_sessions(table, column):
                return quoted(column)
        for column in self._columns[table]:
            name = words_of(column)
            if name.endswith("id") or re.search(_SESSION, name):
                query = f"SELECT {quoted(column)} FROM {quoted(table)} LIMIT {_SAMPLED_ROWS}"
                values = [value for (value,) in self._database.query(query)]
                if any(isinstance(each, str) and self._is_known(each) for each in values):
                    return quoted(column)
        return None

    def _by_parent(self, table: str) -> str | None:
        """A column such as `message_id` leads to a row that names the Session."""
        for column in self._columns[table]:
            stem = words_of(column).removesuffix("_id")
            for parent in (stem, f"{stem}s") if stem != words_of(column) else ():
                is_parent = parent != table and "id" in self._columns.get(parent, ())
                if is_parent and (key := self._session_in(parent)):
                    link = f"parent.id = {quoted(table)}.{quoted(column)}"
                    return f"(SELECT parent.{key} FROM {quoted(parent)} AS parent WHERE {link})"
        return None

    def _is_known(self, key: str) -> bool:
        return self._capture.archive.has_session(self._runtime.name, key)

    def capture(self, held: dict[str, str], owner: Callable[[], str | None]) -> Iterator[Outcome]:
        """Archive what changed. The paths that are still there are taken out of `held`."""
        path, spot = self._database.path, self._spot
        for named, (checksum, row_ids) in self._groups().items():
            inner, state = f"{path}#{_MARK}{named}", SHARED_FILE + checksum.hexdigest()
            if held.pop(inner, None) == state:
                continue
            key, name = named if self._is_known(named) else None, f"{spot.place}#{named}"
            if self._is_one_sessions:  # A Session in its own right, with or without a trace.
                key, name = owner() or ids_in(spot.runtime, spot.place)[0], spot.place
            label = Label(spot.runtime.name, key, KEPT, ROWS, printable(name), None)
            place = spot.place if self._is_one_sessions else None
            seen = FoundFile(inner, state, place, label, by_name=True)
            with closing(self._rows(named, row_ids)) as rows:
                yield capture_rows(self._capture, seen, rows, 0, is_native=True)

    def _groups(self) -> dict[str, tuple[xxh3_64, dict[str, str | None]]]:
        """By Session: a checksum of its rows, and their rowids by table. Few such tables have an
        index on their Session, so each is read once for all Sessions."""
        groups: dict[str, tuple[xxh3_64, dict[str, str | None]]]
        groups = defaultdict(lambda: (xxh3_64(), {}))
        is_large = os.path.getsize(self._database.path) > _WHOLLY_COMPARED_BYTES
        for plan in self._plans:
            values = list(map(quoted, plan.columns))
            if is_large:
                sizes = ((each, f"octet_length({each})") for each in values)
                values = [f"iif({size} > {_LONG_VALUE_BYTES}, {size}, {v})" for v, size in sizes]
            row = " || ".join(f"quote({each})" for each in values)
            row_ids = "json_group_array(_rowid_)" if plan.has_rowid else "NULL"
            for key, content, ids in self._database.query(
                f"SELECT {plan.key}, CAST(group_concat({row}) AS BLOB), {row_ids}"
                f" FROM {quoted(plan.name)} GROUP BY 1"
            ):
                groups[key][0].update(plan.name.encode() + content)
                groups[key][1][plan.name] = ids
        return groups

    def _rows(self, key: str, row_ids: dict[str, str | None]) -> Generator[Row, None, None]:
        if self._is_one_sessions:
            yield from self._schema()
        for plan in (each for each in self._plans if each.name in row_ids):
            table = _Rows(
                plan.name,
                plan.key,
                json_column=None if self._is_one_sessions else "data",
                id_column=f"({plan.row_id})",
                order="_rowid_" if plan.has_rowid else "1",
            )
            chosen = row_ids[plan.name] or key
            rows = self._database.rows_of(table, plan.columns, chosen, readable=True)
            yield from map(without_logins, rows)

    def _schema(self) -> Iterator[Row]:
        query = (
            "SELECT name, sql FROM sqlite_master WHERE type IN ('table', 'index') AND sql NOT NULL"
        )
        rows = {name: {"sql": sql} for name, sql in self._database.query(query)}
        [(version,)] = self._database.query("PRAGMA user_version")
        for name, row in {**rows, "": {"user_version": version}}.items():
            record = {"table": SCHEMA_TABLE, "id": name, "changed": 0, "row": row}
            yield Row(SCHEMA_TABLE, name, msgspec.json.encode(record))


class _Rows(Table, frozen=True):
    """Chosen by a list of rowids, if the table has those."""

    def condition(self) -> str:
        by_rowid = "_rowid_ IN (SELECT value FROM json_each(?1))"
        return by_rowid if self.order == "_rowid_" else Table.condition(self)
