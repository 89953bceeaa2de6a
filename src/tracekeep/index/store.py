"""Opening `index.db` to write it, and starting it again when it cannot be used."""

from pathlib import Path

import apsw

from tracekeep.database import connect, use_wal
from tracekeep.folder import INDEX_FILE
from tracekeep.index.schema import PAGE_SIZE, SCHEMA, VERSION


def open_index(folder: Path) -> apsw.Connection:
    db = connect(folder / INDEX_FILE, write=True)
    try:
        use_wal(db, PAGE_SIZE, checksums=True)
        # It is derived: a power cut may cost the last commits, and cannot damage it.
        db.pragma("synchronous", "normal")
        db.pragma("cache_size", -16_000)
    except BaseException:
        db.close(force=True)
        raise
    return db


def is_derived_from(db: apsw.Connection, store_id: str, revision: int) -> bool:
    """Whether this release derived it, from this archive as it is or was."""
    if db.pragma("user_version") != VERSION:
        return False
    try:
        progress = db.execute("SELECT store_id, begun FROM _progress").fetchone()
    except apsw.SQLError:
        return False
    return progress is not None and progress[0] == store_id and progress[1] <= revision


def start_afresh(db: apsw.Connection, store_id: str) -> None:
    """Empty it. The caller holds the transaction."""
    found = "SELECT type, name FROM sqlite_schema WHERE type IN ('table', 'view')"
    for kind, name in db.execute(
        f"{found} AND name NOT LIKE 'sqlite%' ORDER BY rootpage"
    ).fetchall():
        db.execute(f'DROP {kind} IF EXISTS "{name}"')
    db.execute(SCHEMA)
    db.execute("INSERT INTO _progress (store_id) VALUES (?)", (store_id,))
    db.pragma("user_version", VERSION)
