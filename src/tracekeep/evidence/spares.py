"""A second copy of the archive's tables, so that a damaged page costs only the Records in it.

The Records' bytes have no second copy: they are most of the archive.
"""

from functools import cache
from typing import NamedTuple

import apsw

from tracekeep.database import empty_store, key_of, tables_of, transaction
from tracekeep.evidence.schema import FORMAT

# The tables that hold nothing but Records' bytes. Those of `frames` are its `data`.
BULK_TABLES = ("large_values", "remains")


class Spare(NamedTuple):
    table: str
    # A column's name -> its type.
    columns: dict[str, str]
    key: list[str]

    @property
    def name(self) -> str:
        return f"spare_{self.table}"


@cache
def spares() -> list[Spare]:
    db, found = empty_store(FORMAT), []
    for table in tables_of(db):
        if table not in BULK_TABLES:
            columns = dict(db.execute("SELECT name, type FROM pragma_table_info(?)", (table,)))
            if table == "frames":
                del columns["data"]
            found.append(Spare(table, columns, key_of(db, table)))
    return found


def add_tables(db: apsw.Connection) -> None:
    with transaction(db):
        for spare in spares():
            parts = [f"{name} {kind}" for name, kind in spare.columns.items()]
            parts += [f"PRIMARY KEY ({', '.join(spare.key)})"] if spare.key else []
            by_rowid = [spare.columns[name] for name in spare.key] in ([], ["INTEGER"])
            options = "" if by_rowid else "WITHOUT ROWID"
            db.execute(
                f"CREATE TABLE {spare.name} ({', '.join(parts)}) {options};"
                f"INSERT INTO {spare.name} SELECT {', '.join(spare.columns)} FROM {spare.table}"
            )
    # Each table then begins at the page where any later VACUUM leaves it. Salvage relies on that
    # when the page that lists the tables is lost.
    db.execute("VACUUM")


def maintain(db: apsw.Connection) -> None:
    """Have this connection write every change twice. No other program's change reaches a spare."""
    if "spare_store" not in tables_of(db):
        add_tables(db)
    db.pragma("recursive_triggers", True)  # Else the rows that REPLACE removes would stay.
    db.execute("".join(map(_triggers, spares())))


def _triggers(spare: Spare) -> str:
    add = f"INSERT INTO {spare.name} VALUES ({', '.join(f'new.{c}' for c in spare.columns)});"
    same = " AND ".join(f"{name} = old.{name}" for name in spare.key) or "1"
    remove = f"DELETE FROM {spare.name} WHERE {same};"
    return "".join(
        f"CREATE TEMP TRIGGER {spare.name}_{event} AFTER {event} ON {spare.table} BEGIN {body} END;"
        for event, body in (("insert", add), ("update", remove + add), ("delete", remove))
    )


def agree(db: apsw.Connection) -> bool:
    """Whether each table is the same as its spare."""
    if "spare_store" not in tables_of(db):
        return False
    for spare in spares():
        counts = f"SELECT count(*) = (SELECT count(*) FROM {spare.table}) FROM {spare.name}"
        same = " AND ".join(f"own.{name} IS copy.{name}" for name in spare.columns)
        lacking = f"""SELECT 1 FROM {spare.table} AS own
            WHERE NOT EXISTS (SELECT 1 FROM {spare.name} AS copy WHERE {same}) LIMIT 1"""
        if not db.execute(counts).get or db.execute(lacking).get:
            return False
    return True
