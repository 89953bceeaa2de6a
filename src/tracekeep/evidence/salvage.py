"""Filling a new archive with every row that can be read from one that SQLite finds damaged."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import apsw

from tracekeep.database import CHECKSUM_BYTES, columns_of, key_of, open_file, store_files
from tracekeep.errors import StoreError
from tracekeep.evidence import spares, tombstones
from tracekeep.evidence.frames import FINGERPRINT_BYTES
from tracekeep.evidence.pages import Pages, RawRow
from tracekeep.evidence.schema import FORMAT, WAYS_ON

Row = dict[str, Any]
_UNFIT = (apsw.ConstraintError, apsw.MismatchError)


class _Table:
    """Where a table begins, and how its rows are laid out."""

    def __init__(self, definitions: apsw.Connection, name: str, root: int) -> None:
        self.root = root
        self._columns, self._key = columns_of(definitions, name), key_of(definitions, name)

    def named(self, raw: RawRow) -> Row | None:
        """None if it is no row of this table."""
        if len(raw.values) != len(self._columns):
            return None
        if raw.rowid is None:  # The key comes first.
            names = dict.fromkeys([*self._key, *self._columns])
            return dict(zip(names, raw.values, strict=True))
        row = dict(zip(self._columns, raw.values, strict=True))
        if len(self._key) == 1 and row[self._key[0]] is None:
            row[self._key[0]] = raw.rowid
        return row


def salvage(path: Path, into: apsw.Connection) -> bool:
    """Return whether nothing was lost, other than bytes of Records."""
    with open_file(path) as file:
        pages = Pages(file, store_files(path)[0], FORMAT.page_size)
        tables = _listed_tables(pages) or (_usual_tables() if pages.has_checksums else {})
        is_whole = (
            tables.keys() >= {"frames", "large_values"} and _Salvage(pages, tables, into).run()
        )
    if not (is_whole or into.execute("SELECT 1 FROM sources LIMIT 1").get):
        raise StoreError(
            f"{path} is damaged, and no Session can be read from it. Move it aside. {WAYS_ON}"
        )
    return is_whole


def _listed_tables(pages: Pages) -> dict[str, _Table]:
    """The tables that the file itself lists, or none if that list is damaged."""
    definitions, rows = apsw.Connection(":memory:"), list(pages.rows(1))
    if pages.gaps or not all(row.sound for row in rows):
        return {}
    tables = {}
    for kind, name, _, root, sql in (row.values for row in rows if len(row.values) == 5):
        if kind == "table" and str(sql).startswith("CREATE TABLE") and ";" not in _code(sql):
            with suppress(apsw.SQLError):  # SQLite makes `sqlite_sequence` by itself.
                definitions.execute(sql)
            tables[name] = _Table(definitions, name, root)
    return tables


def _code(sql: str) -> str:
    return "".join(line.partition("--")[0] for line in sql.splitlines())


def _usual_tables() -> dict[str, _Table]:
    db = apsw.Connection(":memory:")
    db.pragma("page_size", FORMAT.page_size)
    db.reserve_bytes(reserve=CHECKSUM_BYTES)
    db.execute(FORMAT.schema)
    spares.add_tables(db)
    rows = db.execute("SELECT name, rootpage FROM sqlite_schema WHERE type = 'table'").fetchall()
    return {str(name): _Table(db, str(name), int(root or 0)) for name, root in rows}


class _Salvage:
    def __init__(self, pages: Pages, tables: dict[str, _Table], db: apsw.Connection) -> None:
        self._pages, self._tables, self._db = pages, tables, db
        self._is_whole = True
        self._copy_of = cache(self._read_table)  # A table's pages can be read only once.

    def run(self) -> bool:
        for spare in spares.spares():
            if spare.table in self._tables and spare.table != "frames":
                self._add_all(spare.table, self._best_rows(spare))
        for row, sound in self._rows("sqlite_sequence"):
            if sound:
                keep_sequence(self._db, row["name"], row["seq"])
        if "erased_texts" in self._tables:
            self._add_tombstones_of_format_1()
        self._add_bytes()
        return self._is_whole

    def _add_tombstones_of_format_1(self) -> None:
        def rows(table: str, *columns: str) -> list[list[Any]]:
            found, is_complete = self._copy_of(table)
            self._is_whole &= is_complete and all(sound for _, sound in found)
            return [[row[name] for name in columns] for row, sound in found if sound]

        for session_id, tombstone in tombstones.from_format_1(rows).items():
            tombstones.insert(self._db, tombstones.OURS, session_id, tombstone)

    def _rows(self, name: str) -> Iterator[tuple[Row, bool]]:
        """Each row, and whether its pages are sound."""
        if table := self._tables.get(name):
            for raw in self._pages.rows(table.root):
                if row := table.named(raw):
                    yield row, raw.sound
                else:
                    self._pages.gaps += 1

    def _read_table(self, name: str) -> tuple[list[tuple[Row, bool]], bool]:
        """A table's rows, and whether none seems to be missing."""
        gaps = self._pages.gaps
        rows = list(self._rows(name))
        return rows, name in self._tables and self._pages.gaps == gaps

    def _best_rows(self, spare: spares.Spare) -> list[Row]:
        """A copy that is sound. Failing that, the rows that are sound or that both copies have.

        The spare comes first, since another program may have edited the table.
        """
        copies = [self._copy_of(name) for name in (spare.name, spare.table)]
        first, second = ({frozenset(row.items()) for row, _ in rows} for rows, _ in copies)
        flawless = [rows for rows, whole in copies if whole and rows and all(s for _, s in rows)]
        if flawless:
            # If both are and they differ, the disk has lost a write, and either may be the stale.
            self._is_whole &= len(flawless) == 1 or first == second
            return [row for row, _ in flawless[0]]
        trusted = first & second
        trusted |= {frozenset(row.items()) for rows, _ in copies for row, sound in rows if sound}
        self._is_whole &= any(
            is_complete and len(rows) == len(trusted) for rows, is_complete in copies
        )
        return list(map(dict, trusted))

    def _add_all(self, table: str, rows: list[Row]) -> None:
        if rows:
            self._db.execute(f"DELETE FROM {table}")
        columns = columns_of(self._db, table)  # An earlier format may have others.
        for row in rows:
            self._add(table, {name: row[name] for name in columns if name in row})

    def _add(self, table: str, row: Row, on_conflict: str = "") -> None:
        values = ", ".join(f":{name}" for name in row)
        try:
            self._db.execute(
                f"INSERT INTO {table} ({', '.join(row)}) VALUES ({values}) {on_conflict}", row
            )
        except (*_UNFIT, apsw.SQLError):
            self._is_whole = False

    def _add_bytes(self) -> None:
        """Add the Records' bytes, also from damaged pages. Their fingerprints are checked later."""
        for head, sound in self._rows("spare_frames"):
            if sound:
                self._add("frames", head | {"data": b""})
        gaps = self._pages.gaps
        for name in ("frames", *spares.BULK_TABLES):
            for row, _ in self._rows(name):
                self._add_bulk(name, row)
        for raw in self._pages.stray_rows() if self._pages.gaps > gaps else ():
            for name in ("frames", "large_values"):
                if stray := self._tables[name].named(raw):
                    self._add_bulk(name, stray)

    def _add_bulk(self, table: str, row: Row) -> None:
        digests, data = row.get("digest", row.get("fingerprints", b"")), row["data"]
        has_its_shape = isinstance(digests, bytes) and len(digests) % FINGERPRINT_BYTES == 0
        if has_its_shape and isinstance(data, bytes):
            # Damage may have changed a row's id into another's.
            fills_its_head = """ON CONFLICT DO UPDATE SET data = :data WHERE data = x''
                AND (fingerprints = :fingerprints OR salts = :salts OR sizes = :sizes)"""
            self._add(table, row, fills_its_head if table == "frames" else "ON CONFLICT DO NOTHING")


def keep_sequence(db: apsw.Connection, table: str, last_id: int) -> None:
    """Never give out an id that a row had, also if that row was removed."""
    db.execute(
        "INSERT INTO sqlite_sequence SELECT :table, 0"
        " WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = :table);"
        "UPDATE sqlite_sequence SET seq = max(seq, :last) WHERE name = :table",
        {"table": table, "last": last_id},
    )
