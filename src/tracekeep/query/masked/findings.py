"""Where secrets were found in each part of history, so that no process searches that part again.

The file is no store. It says which documents of a part to read again, and has neither a secret nor
a hash of one. It may be absent, read-only, damaged or deleted at any time: what it cannot say is
searched anew.
"""

from contextlib import suppress
from pathlib import Path

import apsw
import msgspec
from xxhash import xxh3_128_digest
from zstandard import ZstdError

from tracekeep.compression import compress, decompress
from tracekeep.database import connect, is_blank, is_damage
from tracekeep.errors import StoreError
from tracekeep.folder import EVIDENCE_FILE, FINDINGS_FILE, LEDGER_FILE, LEDGER_URL_FILE
from tracekeep.query.masked.parts import Part
from tracekeep.secrets import edition
from tracekeep.secrets.found import FoundValue, found_values_by_document, found_values_in

_STORES = (EVIDENCE_FILE, LEDGER_FILE, LEDGER_URL_FILE)
_BUSY_TIMEOUT_MS = 100
# So that a process which is stopped in a huge family leaves most of its work to the next.
_MOST_UNSAVED = 200
_MOST_REMEMBERED = 20_000
# A row: the digest of the part as it was searched, and the indexes of the documents to read again.
_decode = msgspec.msgpack.Decoder(tuple[bytes, list[int]]).decode

# By a part's digest, so that a Session which grows does not have its earlier secrets read again.
_remembered: dict[bytes, frozenset[FoundValue]] = {}


class FindingsCache:
    def __init__(self, folder: Path) -> None:
        self._path = folder / FINDINGS_FILE
        self._new: list[tuple[str, bytes]] = []
        self._db: apsw.Connection | None = None
        with suppress(StoreError, apsw.Error):
            self._db = connect(self._path, write=False)
            self._db.set_busy_timeout(_BUSY_TIMEOUT_MS)

    def found_values(self, part: Part) -> frozenset[FoundValue]:
        digest = xxh3_128_digest(part.state, edition.digest())
        places = self._read(part.name, digest)
        if places == []:
            return frozenset()
        found = (_remembered.get(digest) or _found_at(part, places)) if places else None
        if found is None:
            found = self._search(part, digest)
        if len(_remembered) > _MOST_REMEMBERED:
            _remembered.clear()
        if found:
            _remembered[digest] = found
        return found

    def _search(self, part: Part, digest: bytes) -> frozenset[FoundValue]:
        found: set[FoundValue] = set()
        places = []
        for at, held in found_values_by_document([each for _, each in part.read()]).items():
            if not held <= found:
                found |= held
                places.append(at)
        self._new.append((part.name, compress(msgspec.msgpack.encode((digest, places)))))
        if len(self._new) >= _MOST_UNSAVED:
            self.save()
        return frozenset(found)

    def _read(self, name: str, digest: bytes) -> list[int] | None:
        with suppress(apsw.Error, ZstdError, TypeError, ValueError, MemoryError):
            query = "SELECT data FROM parts WHERE name = ?"
            if self._db and (data := self._db.execute(query, (name,)).get):
                searched, places = _decode(decompress(data))  # The frame has a checksum.
                return places if searched == digest else None
        return None

    def save(self) -> None:
        """Call it while the index's snapshot is held: `forget` deletes the file after that."""
        rows, self._new = self._new, []
        if not rows or self._lacks_a_store():
            return
        try:
            if self._db is None or self._db.readonly("main"):
                writable = connect(self._path, write=True)
                self.close()
                self._db = writable
                writable.set_busy_timeout(_BUSY_TIMEOUT_MS)
                writable.execute(
                    "PRAGMA synchronous = off; PRAGMA journal_mode = memory;"
                    "CREATE TABLE IF NOT EXISTS parts (name TEXT PRIMARY KEY, data) WITHOUT ROWID"
                ).fetchall()
            with self._db:
                self._db.executemany("REPLACE INTO parts VALUES (?, ?)", rows)
        except (StoreError, apsw.Error, UnicodeDecodeError) as error:
            self.close()
            if is_damage(error) or isinstance(error, apsw.SQLError | UnicodeDecodeError):
                with suppress(OSError):
                    self._path.unlink()

    def _lacks_a_store(self) -> bool:
        """Nothing is written to a folder that has lost a store, or to one that `batch` uses."""
        archive, ledger, url = (self._path.with_name(name) for name in _STORES)
        return is_blank(archive) or (is_blank(ledger) and is_blank(url))

    def close(self) -> None:
        if self._db is not None:
            self._db.close(force=True)
        self._db = None


def _found_at(part: Part, places: list[int]) -> frozenset[FoundValue] | None:
    """None if they are not where they were."""
    documents = part.read()
    held = [found_values_in(documents[at][1]) if at < len(documents) else set() for at in places]
    return frozenset().union(*held) if all(held) else None
