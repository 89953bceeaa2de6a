"""What was forgotten, as hashes that know it again.

Ours stays out of all history. Another origin's stays out only of what is imported from it.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

import apsw
import msgspec
from msgspec import Struct

from tracekeep.errors import DamagedError

if TYPE_CHECKING:
    from tracekeep.secrets.signs import Signs

# In place of an origin's name, and of a Session's id.
OURS = ""
EVERYWHERE = 0

# Why a line stays out: it holds a secret, it was erased, or its Session had it when removed.
SECRET = "secret"
RECORD = "record"
OLD = "old"

# As in `secrets.signs`, which a sync loads only if a secret was forgotten.
Sign = tuple[int, bytes, int, int, bytes, bytes]


class Forgotten(Struct, omit_defaults=True):
    """Of one Session, or of every Session."""

    # Records, by their fingerprints, and by (position, size, digest) of how they began.
    fingerprints: set[bytes] = set()
    starts: set[tuple[int, int, bytes]] = set()
    # What shows that a Record writes an erased one again.
    texts: set[Sign] = set()
    secrets: set[Sign] = set()
    # When the Session was removed, and whether its later lines stay out too.
    removed_at: int = 0
    for_good: bool = False
    # If not: the marks of what it then had, as `lines.py` makes them.
    marks: set[int] = set()
    # The names of the JSON members that tell an entry of its history.
    members: set[str] = set()
    # If its lines have no ids or times, the number of them: an equal line beyond that is new.
    horizon: int = 0
    directory: set[Sign] = set()

    def __or__(self, other: Forgotten) -> Forgotten:
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return Forgotten(*(a | b if isinstance(a, set) else max(a, b) for a, b in pairs))


NOTHING = Forgotten()

_decode = msgspec.msgpack.Decoder(Forgotten).decode


def placed(fingerprint: bytes, position: int) -> bytes:
    """In place of a fingerprint: it stands for the Record only at that position."""
    return sha256(fingerprint + position.to_bytes(8)).digest()


class Tombstones:
    def __init__(self, db: apsw.Connection, origin: str = OURS) -> None:
        self.db, self.origin = db, origin
        self._secrets: dict[bool, Signs] = {}

    @cached_property
    def _records(self) -> dict[int, Forgotten]:
        """Our erased Records have tables of their own."""
        found: dict[int, Forgotten] = defaultdict(Forgotten)
        if self.origin == OURS:
            for fingerprint, session_id in self.db.execute("SELECT * FROM tombstones"):
                found[session_id].fingerprints.add(fingerprint)
            for session_id, position, size, digest in self.db.execute(
                "SELECT * FROM erased_starts"
            ):
                found[session_id].starts.add((position, size, digest))
            for session_id, start, size, salt, digest in self.db.execute(
                "SELECT * FROM erased_texts"
            ):
                found[session_id].texts.add(sign := (0, start, 0, size, salt, digest))
                if start[:1] not in b'"{':  # No JSON member: a secret, as release 0.1.0 kept them.
                    found[EVERYWHERE].secrets.add(sign)
        return found

    @cached_property
    def _described(self) -> set[int]:
        query = "SELECT session_id FROM forgettings WHERE origin = ?"
        return {session_id for (session_id,) in self.db.execute(query, (self.origin,))}

    def __bool__(self) -> bool:
        return bool(self._records or self._described)

    def session_ids(self) -> set[int]:
        return self._records.keys() | self._described

    def of(self, session_id: int | None) -> Forgotten:
        """With None, of the Sources that have no Session."""
        if not session_id:
            return self.everywhere
        return self._records.get(session_id, NOTHING) | self._description(session_id)

    @cached_property
    def everywhere(self) -> Forgotten:
        return self._records.get(EVERYWHERE, NOTHING) | self._description(EVERYWHERE)

    def secrets(self, *, whole_words: bool = False) -> Signs | None:
        if self.everywhere.secrets and whole_words not in self._secrets:
            from tracekeep.secrets.signs import Signs

            self._secrets[whole_words] = Signs(self.everywhere.secrets, whole_words=whole_words)
        return self._secrets.get(whole_words)

    def _description(self, session_id: int) -> Forgotten:
        if session_id not in self._described:
            return NOTHING
        query = "SELECT data FROM forgettings WHERE origin = ? AND session_id = ?"
        try:
            return _decode(self.db.execute(query, (self.origin, session_id)).get)
        except msgspec.DecodeError as error:  # A page of zeros passes its checksum.
            raise DamagedError(Path(self.db.filename), "a tombstone cannot be read") from error

    def add(self, session_id: int | None, news: Forgotten) -> bool:
        """Return whether any of it was not known yet."""
        key, known = session_id or EVERYWHERE, self.of(session_id)
        if (both := known | news) == known:
            return False
        if self.origin == OURS:
            news = self._add_records(key, news)
        if news != NOTHING:
            row = (self.origin, key, msgspec.msgpack.encode(self._description(key) | news))
            self.db.execute("REPLACE INTO forgettings VALUES (?, ?, ?)", row)
            self._described.add(key)
        if key == EVERYWHERE:
            self.everywhere = both
            if both.secrets != known.secrets:
                self._secrets.clear()
        return True

    def _add_records(self, key: int, news: Forgotten) -> Forgotten:
        """Return the rest."""
        add = self.db.executemany
        add("REPLACE INTO tombstones VALUES (?, ?)", [(each, key) for each in news.fingerprints])
        add("REPLACE INTO erased_starts VALUES (?, ?, ?, ?)", [(key, *s) for s in news.starts])
        self._records[key] |= Forgotten(news.fingerprints, news.starts)
        return msgspec.structs.replace(news, fingerprints=set(), starts=set())
