"""Harming a store's file as a disk would: behind SQLite's back."""

import re
import sqlite3
from contextlib import closing

import apsw


def _query(path, query, *bindings):
    with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as db:
        return db.execute(query, bindings).fetchall()


def page_size(path):
    return _query(path, "PRAGMA page_size")[0][0]


def pages_of(path, table, kind="%"):
    """Its `internal`, `leaf` or `overflow` pages."""
    query = "SELECT pageno FROM dbstat WHERE name = ? AND pagetype LIKE ?"
    return [number for (number,) in _query(path, query, table, kind)]


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def zero_page(path, number, size=None):
    size = size or page_size(path)
    overwrite(path, (number - 1) * size, bytes(size))


def flip(path, offset, bit=0):
    overwrite(path, offset, bytes([path.read_bytes()[offset] ^ 1 << bit]))


def flip_in(path, value):
    """One bit in the middle of a stored value, and of any stale copy that SQLite has left."""
    middle = value[len(value) // 2 :][:24]
    stored = path.read_bytes()
    assert middle in stored
    for found in re.finditer(re.escape(middle), stored):
        flip(path, found.start() + len(middle) // 2)


def frame_of(folder, native_id, column="data"):
    """A column of the Session's first frame."""
    query = f"""SELECT frames.{column} FROM frames JOIN sources USING (source_id)
        JOIN sessions USING (session_id) WHERE key = ? ORDER BY first_record_id"""
    return _query(folder / "evidence.db", query, native_id)[0][0]


def flip_frame(folder, native_id):
    flip_in(folder / "evidence.db", frame_of(folder, native_id))


def with_plain_sqlite(path, statement, *bindings):
    """Such a program keeps neither checksums nor spares."""
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement, bindings).fetchall()
