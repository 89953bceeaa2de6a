"""What seals commit to, and the leaves that the archive keeps of them.

A Record's *commitment* is `SHA-256(salt || fingerprint)`. A frame's *leaf* holds where its Records
are and the hash of their commitments. A *seal* is the Merkle root over the leaves of one sync.
"""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from tracekeep.evidence import journal
from tracekeep.evidence.frames import FINGERPRINT_BYTES, SALT_BYTES
from tracekeep.evidence.store import Evidence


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

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    def content_hash(self) -> bytes:
        """The hash of the leaf without its names, which `forget` may have to redact."""
        return sha256(msgspec.structs.replace(self, session=None, name="").encode()).digest()


class SealedLeaf(NamedTuple):
    entry_id: int
    first_record_id: int
    # None if the leaf named a forgotten secret, and was replaced.
    source_id: int | None
    hash: bytes
    content_hash: bytes | None
    # The JSON of a `Leaf`. None if it was replaced, or its Source was forgotten.
    encoded: bytes | None


class Resealed(NamedTuple):
    """A frame whose leaf was replaced. The last two are None if its new seal or it has gone."""

    first_record_id: int
    former_entry_id: int
    is_sealed: bool
    has_same_content: bool
    at: int | None
    records: int | None


class Uncovered(NamedTuple):
    """A frame that has no leaf."""

    first_record_id: int
    records: int
    is_before_last_seal: bool


_SEALED = "SELECT entry_id, first_record_id, source_id, hash, content_hash, leaf FROM sealed"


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


def add_seal(evidence: Evidence, data: dict[str, Any], leaves: dict[bytes, Leaf]) -> None:
    """Store a seal's journal entry, and its leaves, which are given by their Merkle hashes."""
    entry_id = journal.add(evidence, journal.SEAL, data)
    rows = (
        (leaf.first_record_id, leaf.source_id, hashed, leaf.encode(), leaf.content_hash())
        for hashed, leaf in leaves.items()
    )
    evidence.db.executemany(f"INSERT INTO sealed VALUES (?, {entry_id}, ?, ?, ?, ?)", rows)


def retire_leaf(evidence: Evidence, first_record_id: int, hashed: bytes) -> None:
    """Keep only the hashes of a frame's leaf, so that the frame can be sealed again."""
    evidence.db.execute(
        """INSERT INTO former_leaves SELECT entry_id, first_record_id, :hash, content_hash
            FROM sealed WHERE first_record_id = :first;
        DELETE FROM sealed WHERE first_record_id = :first""",
        {"hash": hashed, "first": first_record_id},
    )


def leaves(evidence: Evidence, entry_id: int | None = None) -> Iterator[SealedLeaf]:
    """The leaves of one seal, or else of all, in order. Replaced ones are among them."""
    where = "?1 IS NULL" if entry_id is None else "entry_id = ?1"
    query = f"""{_SEALED} WHERE {where} UNION ALL
        SELECT entry_id, first_record_id, NULL, hash, content_hash, NULL FROM former_leaves
        WHERE {where} ORDER BY 1, 2"""
    return map(SealedLeaf._make, evidence.db.execute(query, (entry_id,)))


def logged_leaf(evidence: Evidence, first_record_id: int) -> SealedLeaf | None:
    """A frame's leaf, once its seal is in the ledger."""
    query = f"{_SEALED} JOIN journal USING (entry_id) WHERE first_record_id = ? AND logged"
    return next(map(SealedLeaf._make, evidence.db.execute(query, (first_record_id,))), None)


def seal_of(evidence: Evidence, record_id: int) -> journal.Entry | None:
    """The seal that covers a Record, once it is in the ledger."""
    leaf = logged_leaf(evidence, evidence.frame(record_id).first_record_id)
    return journal.entry(evidence, leaf.entry_id) if leaf else None


def resealed(evidence: Evidence) -> Iterator[Resealed]:
    query = """SELECT first_record_id, former.entry_id, sealed.entry_id NOT NULL,
            former.content_hash IS sealed.content_hash, at, length(fingerprints) / 32
        FROM former_leaves AS former LEFT JOIN sealed USING (first_record_id)
        LEFT JOIN journal ON journal.entry_id = sealed.entry_id
        LEFT JOIN frames USING (first_record_id)"""
    return map(Resealed._make, evidence.db.execute(query))


def uncovered(evidence: Evidence) -> Iterator[Uncovered]:
    query = """SELECT first_record_id, length(fingerprints) / 32,
            first_record_id < (SELECT max(first_record_id) FROM sealed)
        FROM frames WHERE first_record_id NOT IN (SELECT first_record_id FROM sealed)"""
    return map(Uncovered._make, evidence.db.execute(query))


def matches(evidence: Evidence, first_record_id: int, leaf: Leaf) -> bool:
    """Whether the frame is where the leaf says, with the commitments that it was made from."""
    is_in_place = evidence.db.execute(
        """SELECT 1 FROM sources JOIN generations USING (source_id)
        JOIN runs ON runs.generation_id = generations.generation_id
        LEFT JOIN sessions USING (session_id)
        WHERE (source_id, number, position, first_record_id, runs.records, sources.runtime, kind,
            framing, coalesce(:session, key) IS key)
        = (:source_id, :generation, :position, :first, :records, :runtime, :kind, :framing, 1)""",
        msgspec.structs.asdict(leaf) | {"first": first_record_id},
    ).get
    return bool(is_in_place) and leaf.digest == digest_of(commitments_of(evidence, first_record_id))


def hash_of_rows(evidence: Evidence, first_record_id: int) -> str:
    """A hash of a frame as it is stored, damaged or not. It tells one damage from another."""
    rows = evidence.db.execute(
        "SELECT * FROM frames WHERE first_record_id = :first;"
        " SELECT generation_id, position FROM runs WHERE first_record_id = :first LIMIT 1",
        {"first": first_record_id},
    )
    return sha256(msgspec.msgpack.encode(list(rows))).hexdigest()[:8]
