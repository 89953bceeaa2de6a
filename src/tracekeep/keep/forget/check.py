"""Looking for a secret in the data folder after it was erased."""

from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

import apsw
import zstandard

from tracekeep.compression import decompress
from tracekeep.database import connect, open_file, store_errors, tables_of
from tracekeep.evidence import names
from tracekeep.evidence.finding import is_in_pieces
from tracekeep.evidence.store import Evidence
from tracekeep.folder import EVIDENCE_FILE, INDEX_FILE, LAST_BACKUP_FILE, LEDGER_FILE, printable
from tracekeep.keep.forget.secret import Secret
from tracekeep.secrets.matching import Matcher
from tracekeep.sync.freshness import FOLDERS_STAMP
from tracekeep.sync.report import FileProblem
from tracekeep.text_hash import hash_text

_PIECE_BYTES = 8 << 20
_ROWS_AT_ONCE = 10_000
# Records and Items were searched one by one. The search terms go with their Items.
_SEARCHED = ("frames", "large_values", "_blocks", "item_search", "spare_", "forgotten")
_BLOBS_OF_TEXT = ("path", "place", "leaf", "data", "header")
# A shorter text can match a store's ids, hashes, compressed bytes or own words by chance.
_SHORTEST_IN_A_STORE = 12


def names_holding(evidence: Evidence, secret: Secret) -> Iterator[FileProblem]:
    """Search the archive's paths and names. There even a short secret is no chance match."""
    if tables := names.tables_holding(evidence, secret.as_word):
        problem = f"it still holds the secret, in {', '.join(tables)}"
        yield FileProblem(printable(str(evidence.path)), problem)


def clear_notes(folder: Path, secret: Secret) -> None:
    """Empty the small files that name folders, if they hold it. Nothing depends on them."""
    for note in (folder / FOLDERS_STAMP, folder / LAST_BACKUP_FILE):
        with suppress(FileNotFoundError):
            if secret.as_word.is_in(note.read_bytes()):
                note.write_bytes(b"")


def files_holding(folder: Path, secret: Secret) -> Iterator[FileProblem]:
    long = Matcher(each for each in secret.anywhere.hashes if each.size >= _SHORTEST_IN_A_STORE)
    # The stores' rows are searched for every spelling. Their bytes, which are mostly compressed,
    # are searched for the text as a row or a search term would leave it behind.
    forms = {each for text in secret.texts for each in (text, text.lower())}
    encoded = (each.encode(errors="surrogateescape") for each in forms)
    exact = Matcher(hash_text(each) for each in encoded if len(each) >= _SHORTEST_IN_A_STORE)
    for path in sorted(folder.rglob("*")):
        # Closing a store's shared memory, which has no rows, would drop this process's locks.
        if not path.is_file() or path.is_symlink() or path.name.endswith(".db-shm"):
            continue
        is_store = path.name.removesuffix("-wal") in (EVIDENCE_FILE, INDEX_FILE, LEDGER_FILE)
        tables = _tables_holding(path, long) if path.name in (EVIDENCE_FILE, INDEX_FILE) else []
        try:
            holds = tables or is_in_pieces(exact if is_store else secret.as_word, _pieces(path))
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


def _tables_holding(path: Path, secret: Matcher) -> list[str]:
    with store_errors(path), closing(connect(path, write=False)) as db:
        tables = (table for table in tables_of(db) if not table.startswith(_SEARCHED))
        return [table for table in tables if any(map(secret.is_in, _texts(db, table)))]


def _texts(db: apsw.Connection, table: str) -> Iterator[bytes]:
    for name, kind in list(db.execute("SELECT name, type FROM pragma_table_info(?)", (table,))):
        if kind == "TEXT" or name in _BLOBS_OF_TEXT:
            rows = db.execute(
                f"SELECT DISTINCT CAST({name} AS BLOB) FROM {table} WHERE {name} NOT NULL"
            )
            while values := [_unpacked(value) for (value,) in islice(rows, _ROWS_AT_ONCE)]:
                yield b"\xff".join(values)


def _unpacked(value: bytes) -> bytes:
    return decompress(value) if value.startswith(zstandard.FRAME_HEADER) else value
