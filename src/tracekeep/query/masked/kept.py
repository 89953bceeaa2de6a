"""What was found in each part of history, kept so that no process searches that part again.

The file is no store. It holds places and hashes but no text, and may be absent, read-only, damaged
or deleted at any time: what it cannot say is searched anew.
"""

from contextlib import suppress
from pathlib import Path

import apsw
import msgspec
from xxhash import xxh3_64_intdigest, xxh3_128_digest
from zstandard import ZstdError

from tracekeep.compression import compress, decompress
from tracekeep.database import connect, is_blank, is_damage
from tracekeep.errors import StoreError
from tracekeep.folder import EVIDENCE_FILE, FINDINGS_FILE, LEDGER_FILE, LEDGER_URL_FILE
from tracekeep.index.schema import VERSION
from tracekeep.query.masked.parts import Part
from tracekeep.secrets.sightings import Sighting, rules_digest, sightings_in, suspects

# The hash of each sighting -> the first document that has it.
_Places = dict[int, int]

_STORES = (EVIDENCE_FILE, LEDGER_FILE, LEDGER_URL_FILE)
_BUSY_TIMEOUT_MS = 100
_MOST_SEEN = 100_000
_decode = msgspec.msgpack.Decoder(tuple[bytes, _Places]).decode

# By hash, so that a secret which many parts repeat is read from one of them.
_seen: dict[int, Sighting] = {}


class KeptFindings:
    def __init__(self, folder: Path) -> None:
        self._path = folder / FINDINGS_FILE
        self._new: list[tuple[str, bytes]] = []
        self._db: apsw.Connection | None = None
        with suppress(StoreError, apsw.Error):
            self._db = connect(self._path, write=False)
            self._db.set_busy_timeout(_BUSY_TIMEOUT_MS)

    def sightings(self, part: Part) -> set[Sighting]:
        digest = xxh3_128_digest(part.state, rules_digest() ^ VERSION)
        if len(_seen) > _MOST_SEEN:
            _seen.clear()
        places = self._read(part.name, digest)
        if places is not None and (found := _recalled(part, places)) is not None:
            return found
        documents = [document for _, document in part.read()]
        first = {
            each: at for at in suspects(documents)[::-1] for each in sightings_in(documents[at])
        }
        _seen.update({_hash(each): each for each in first})
        places = {_hash(each): at for each, at in first.items()}
        self._new.append((part.name, compress(msgspec.msgpack.encode((digest, places)))))
        return set(first)

    def _read(self, name: str, digest: bytes) -> _Places | None:
        with suppress(apsw.Error, ZstdError, TypeError, ValueError, MemoryError):
            query = "SELECT data FROM parts WHERE name = ?"
            if self._db and (data := self._db.execute(query, (name,)).get):
                searched, places = _decode(decompress(data))  # The frame has a checksum.
                return places if searched == digest else None
        return None

    def save(self) -> None:
        """Call it while the index's snapshot is held, so that `forget` comes after it."""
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
        """Such a folder is to be left as it is, or is a scratch folder."""
        archive, ledger, url = (self._path.with_name(name) for name in _STORES)
        return is_blank(archive) or (is_blank(ledger) and is_blank(url))

    def close(self) -> None:
        if self._db is not None:
            self._db.close(force=True)
        self._db = None


def _recalled(part: Part, places: _Places) -> set[Sighting] | None:
    """None if they are not where they were."""
    if unseen := {at for key, at in places.items() if key not in _seen}:
        for at, (_, document) in enumerate(part.read()):
            if at in unseen:
                _seen.update({_hash(each): each for each in sightings_in(document)})
    try:
        return {_seen[key] for key in places}
    except KeyError:
        return None


def _hash(sighting: Sighting) -> int:
    return xxh3_64_intdigest(ascii(sighting).encode())
