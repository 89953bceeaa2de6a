"""Knowing a forgotten text again by its hash, wherever in a Record it stands."""

import json
import os
from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

import apsw


class ErasedText(NamedTuple):
    start: bytes
    size: int
    salt: bytes
    digest: bytes

    def offsets_in(self, content: bytes | bytearray) -> Iterator[int]:
        at = -1
        while (at := content.find(self.start, at + 1)) >= 0:
            if sha256(self.salt + content[at : at + self.size]).digest() == self.digest:
                yield at


def erased_texts(db: apsw.Connection, session_id: int | None) -> list[ErasedText]:
    query = "SELECT start, size, salt, digest FROM erased_texts WHERE session_id = ?"
    return list(map(ErasedText._make, db.execute(query, (session_id,))))


def keep_out(db: apsw.Connection, session_id: int, text: bytes) -> None:
    salt = os.urandom(16)
    row = (session_id, text[:2], len(text), salt, sha256(salt + text).digest())
    db.execute("INSERT INTO erased_texts VALUES (?, ?, ?, ?, ?)", row)


def spellings(text: str) -> set[bytes]:
    """As it is, and wrapped in JSON once or twice."""
    once = {json.dumps(text, ensure_ascii=escape)[1:-1] for escape in (True, False)}
    twice = {json.dumps(each, ensure_ascii=False)[1:-1] for each in once}
    return {each.encode(errors="surrogateescape") for each in (text, *once, *twice)}
