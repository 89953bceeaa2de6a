"""Looking for a secret in the data folder after it was erased."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import apsw
import zstandard

from tracekeep.compression import decompress
from tracekeep.database import connect, open_file, store_errors, tables_of
from tracekeep.evidence.holding import is_in_pieces
from tracekeep.folder import EVIDENCE_FILE, INDEX_FILE, LEDGER_FILE, printable
from tracekeep.secrets.signs import Signs
from tracekeep.sync.report import FileProblem

_PIECE_BYTES = 8 << 20
_ROWS_AT_ONCE = 10_000
# Records and Items are searched one by one. The search terms go with their Items.
_SEARCHED = ("frames", "large_values", "_blocks", "item_search", "spare_")
_BLOBS_OF_TEXT = ("path", "place", "leaf", "data", "header")
# A shorter text may stand in a store's compressed bytes, or in its schema, by chance.
_SURE_IN_A_STORE = 12


def files_holding(folder: Path, secret: Signs) -> Iterator[FileProblem]:
    sure = Signs(s for s in secret.signs if s[3] >= _SURE_IN_A_STORE)
    for path in sorted(folder.rglob("*")):
        # Closing a store's shared memory, which has no rows, would drop this process's locks.
        if not path.is_file() or path.is_symlink() or path.name.endswith(".db-shm"):
            continue
        is_store = path.name.removesuffix("-wal") in (EVIDENCE_FILE, INDEX_FILE, LEDGER_FILE)
        tables = _tables_holding(path, secret) if path.name in (EVIDENCE_FILE, INDEX_FILE) else []
        try:
            holds = tables or is_in_pieces(sure if is_store else secret, _pieces(path))
            where = f", in {', '.join(tables)}" if tables else ""
            problem = f"it still holds the secret{where}" if holds else None
        except (apsw.CantOpenError, apsw.IOError):
            problem = "it cannot be read, and may hold the secret" if path.exists() else None
        if problem:
            yield FileProblem(printable(str(path)), problem)


def _pieces(path: Path) -> Iterator[bytes]:
    with open_file(path) as file:
        for offset in range(0, file.xFileSize(), _PIECE_BYTES):
            yield file.xRead(_PIECE_BYTES, offset)


def _tables_holding(path: Path, secret: Signs) -> list[str]:
    with store_errors(path), closing(connect(path, write=False)) as db:
        tables = (table for table in tables_of(db) if not table.startswith(_SEARCHED))
        return [table for table in tables if any(map(secret.is_in, _texts(db, table)))]


def _texts(db: apsw.Connection, table: str) -> Iterator[bytes]:
    for name, kind in list(db.execute("SELECT name, type FROM pragma_table_info(?)", (table,))):
        if table != "forgettings" and (kind == "TEXT" or name in _BLOBS_OF_TEXT):
            rows = db.execute(
                f"SELECT DISTINCT CAST({name} AS BLOB) FROM {table} WHERE {name} NOT NULL"
            )
            while values := [_unpacked(value) for (value,) in islice(rows, _ROWS_AT_ONCE)]:
                yield b"\xff".join(values)


def _unpacked(value: bytes) -> bytes:
    return decompress(value) if value.startswith(zstandard.FRAME_HEADER) else value
