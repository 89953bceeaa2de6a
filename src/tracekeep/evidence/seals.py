"""What seals commit to, and the journal of what is to be signed.

A Record's *commitment* is `SHA-256(salt || fingerprint)`. A frame's *leaf* holds where its Records
are and the hash of their commitments. A *seal* is the Merkle root over the leaves of one sync.
"""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from tracekeep.evidence.frames import FINGERPRINT_BYTES, SALT_BYTES
from tracekeep.evidence.store import Evidence

# The kinds of entry in the journal. Triggers write the last two.
SEAL = "seal"
FORGOTTEN = "forgotten"
ACCEPTED = "accepted"
MENDED = "mended"
REWRITTEN = "rewritten"
DISPLACED = "displaced"

# Every leaf of every seal. One that named a forgotten secret has no Source.
LEAVES = """(SELECT entry_id, first_record_id, source_id, hash, content_hash, leaf FROM sealed
    UNION ALL SELECT entry_id, first_record_id, NULL, hash, content_hash, NULL
    FROM former_leaves)"""


class Leaf(Struct, frozen=True):
    """Hashed as the exact bytes of its JSON."""

    first_record_id: int
    records: int
    source_id: int
    generation: int
    position: int
    runtime: str
    session: str | None
    kind: str
    framing: str
    name: str
    digest: str

    def content_hash(self) -> bytes:
        """Of all but the names, which `forget` may have to redact."""
        unnamed = msgspec.structs.replace(self, session=None, name="")
        return sha256(msgspec.json.encode(unnamed)).digest()


class Entry(NamedTuple):
    entry_id: int
    nonce: bytes
    at: int
    kind: str
    data: dict[str, Any]
    logged: bool


def commitment(salt: bytes, fingerprint: bytes) -> bytes:
    return sha256(salt + fingerprint).digest()


def salts_of(evidence: Evidence, first_record_id: int) -> list[bytes]:
    query = "SELECT salts FROM frames WHERE first_record_id = ?"
    salts = evidence.db.execute(query, (first_record_id,)).get
    return [salts[start : start + SALT_BYTES] for start in range(0, len(salts), SALT_BYTES)]


def commitments_of(evidence: Evidence, first_record_id: int) -> list[bytes]:
    """A frame's commitments. Those of erased Records were kept when their salts were dropped."""
    query = "SELECT fingerprints, kept FROM frames WHERE first_record_id = ?"
    fingerprints, kept = evidence.db.execute(query, (first_record_id,)).get
    starts = range(0, len(fingerprints), FINGERPRINT_BYTES)
    found = [
        sha256(salt + fingerprints[start : start + FINGERPRINT_BYTES]).digest()
        for salt, start in zip(salts_of(evidence, first_record_id), starts, strict=False)
    ]
    for index, value in msgspec.msgpack.decode(kept).items() if kept else ():
        found[index] = value
    return found


def digest_of(hashes: list[bytes]) -> str:
    return sha256(b"".join(hashes)).hexdigest()


def holds(evidence: Evidence, first_record_id: int) -> bool:
    """Whether a frame's fingerprints and salts are those that its leaf was made from."""
    query = "SELECT leaf FROM sealed JOIN frames USING (first_record_id) WHERE first_record_id = ?"
    try:
        leaf = msgspec.json.decode(evidence.db.execute(query, (first_record_id,)).get, type=Leaf)
        return leaf.digest == digest_of(commitments_of(evidence, first_record_id))
    except (ValueError, TypeError, LookupError, AttributeError):  # Damage can make them anything.
        return False


def broken(evidence: Evidence) -> list[int]:
    """The sealed frames whose seals do not hold."""
    query = "SELECT first_record_id FROM sealed JOIN frames USING (first_record_id)"
    return [first for (first,) in list(evidence.db.execute(query)) if not holds(evidence, first)]


def unsealed(evidence: Evidence, *, earlier_too: bool = False) -> list[Leaf]:
    """The frames that wait for a seal, in order, as leaves that lack their digests.

    An earlier frame has no seal only if damage took that, and a backup may still bring it back.
    """
    sealed = evidence.db.execute(
        "SELECT max(coalesce((SELECT max(first_record_id) FROM sealed), 0),"
        " coalesce(incomplete_before - 1, 0)) FROM store"
    ).get
    waits = "first_record_id > ?1"
    if earlier_too:
        waits += " OR first_record_id NOT IN (SELECT first_record_id FROM sealed)"
    rows = evidence.db.execute(
        f"""SELECT first_record_id, length(fingerprints) / 32, sources.source_id, min(number),
            position, sources.runtime, key, kind, framing, name
        FROM (SELECT DISTINCT source_id FROM frames WHERE {waits} LIMIT -1) AS changed
        CROSS JOIN sources USING (source_id)
        CROSS JOIN generations USING (source_id)
        CROSS JOIN runs ON runs.generation_id = generations.generation_id
        CROSS JOIN frames USING (first_record_id)
        LEFT JOIN sessions USING (session_id)
        WHERE {waits} GROUP BY first_record_id""",
        (sealed,),
    )
    return [Leaf(*row, digest="") for row in rows]  # type: ignore[misc]


def note(evidence: Evidence, kind: str, data: dict[str, Any]) -> int:
    """Add an entry, to be signed into the ledger. It must hold ids and hashes only."""
    encoded = msgspec.json.encode(data).decode()
    evidence.db.execute("INSERT INTO journal (kind, data) VALUES (?, ?)", (kind, encoded))
    return evidence.db.last_insert_rowid()


def entries(evidence: Evidence, where: str = "1", *bindings: Any) -> Iterator[Entry]:
    query = f"SELECT entry_id, nonce, at, kind, data, logged FROM journal WHERE {where} ORDER BY 1"
    for entry_id, nonce, at, kind, data, logged in evidence.db.execute(query, bindings):
        yield Entry(entry_id, nonce, at, kind, msgspec.json.decode(data), bool(logged))


def seal_of(evidence: Evidence, record_id: int) -> Entry | None:
    """The seal that covers a Record, once it is in the ledger."""
    covering = "logged AND entry_id = (SELECT entry_id FROM sealed WHERE first_record_id = ?)"
    return next(entries(evidence, covering, evidence.frame(record_id).first_record_id), None)
