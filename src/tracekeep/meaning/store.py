"""`vectors.db`: each piece's vector by the hash of its text, and where the pieces stand.

It is derived, and may be deleted at any time. It needs nothing of the extra, so that `forget`
cleans it in any installation.
"""

import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import apsw

from tracekeep.database import Format, delete_store, open_store, rewrite, store_errors, transaction
from tracekeep.errors import DamagedError
from tracekeep.folder import VECTORS_FILE
from tracekeep.meaning.pieces import content_of

_SCHEMA = """
CREATE TABLE header (
    -- The fingerprint of the model that made the vectors.
    model TEXT,
    -- The state of the index that was last embedded whole. NULL while vectors may be unused.
    index_state TEXT,
    -- Drawn anew by each erasure, so that text which was read before it is not stored after it.
    epoch INTEGER NOT NULL,
    -- Drawn anew whenever `sessions` changes.
    revision INTEGER NOT NULL
);
INSERT INTO header VALUES (NULL, NULL, random(), random());

-- A vector has a signed byte for each dimension. Its length means nothing.
CREATE TABLE vectors (
    vector_id INTEGER PRIMARY KEY, hash BLOB NOT NULL UNIQUE, vector BLOB NOT NULL
);

CREATE TABLE sessions (
    session_id INTEGER PRIMARY KEY,
    -- Changes when the Session may have, and is quick to tell. `content` is exact.
    stamp TEXT NOT NULL,
    content TEXT NOT NULL,
    items INTEGER NOT NULL,
    -- For each piece, a `Place`, and the signs of its vector as bits.
    places BLOB NOT NULL,
    signs BLOB NOT NULL
);
CREATE INDEX session_stamps ON sessions (stamp, items);
"""
_FORMAT = Format(VECTORS_FILE, 0x746B7663, 1, _SCHEMA, (), "", page_size=8192, checksums=True)
_PLACE = struct.Struct("<qqii")
PLACE_FIELDS = [("item_id", "<i8"), ("digest", "<i8"), ("vector_id", "<i4"), ("kind", "<i4")]
# The kind of a title's piece, which stands at the Session's first request.
OF_TITLE = -1


class Place(NamedTuple):
    item_id: int
    # Of the Item's text when it was embedded. An id alone may since name another Item.
    digest: int
    vector_id: int
    # The place of the Item's role in `ROLES`, or `OF_TITLE`.
    kind: int


class Header(NamedTuple):
    model: str | None
    index_state: str | None
    epoch: int
    revision: int


@contextmanager
def open_vectors(folder: Path, *, write: bool = False) -> Iterator[apsw.Connection]:
    """A reader of a store that does not exist gets an empty one."""
    path = folder / VECTORS_FILE
    with store_errors(path), closing(open_store(path, _FORMAT, write=write)) as db:
        if write:
            db.pragma("synchronous", "normal")
            db.pragma("secure_delete", True)
        yield db


def header_of(store: apsw.Connection) -> Header:
    return Header(*store.execute("SELECT * FROM header").get)


def packed(places: Iterable[Place]) -> bytes:
    return b"".join(_PLACE.pack(*each) for each in places)


def vector_ids(store: apsw.Connection, session_id: int | None = None) -> set[int]:
    """Those that one Session uses, or that any does."""
    where = "" if session_id is None else f"WHERE session_id = {session_id}"
    rows = store.execute(f"SELECT places FROM sessions {where}")
    return {each[2] for (places,) in rows for each in _PLACE.iter_unpack(places)}


def drop_sessions(store: apsw.Connection, session_ids: Iterable[int]) -> None:
    """Also every vector that is then unused. Call it in a transaction."""
    store.executemany("DELETE FROM sessions WHERE session_id = ?", zip(session_ids))
    held = {vector_id for (vector_id,) in store.execute("SELECT vector_id FROM vectors")}
    store.executemany("DELETE FROM vectors WHERE vector_id = ?", zip(held - vector_ids(store)))
    store.execute("UPDATE header SET revision = random()")


def scrub_vectors(folder: Path, index: apsw.Connection) -> None:
    """Leave no byte of any vector whose text the index may have lost."""
    if not os.path.exists(folder / VECTORS_FILE):
        return
    try:
        with open_vectors(folder, write=True) as store:
            with transaction(store):
                held = list(store.execute("SELECT session_id, content FROM sessions"))
                drop_sessions(store, (each for each, was in held if content_of(index, each) != was))
                store.execute("UPDATE header SET epoch = random(), index_state = NULL")
            rewrite(store)
    except DamagedError:
        delete_store(folder / VECTORS_FILE)
