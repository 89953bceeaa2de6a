"""The leaves of the anchor log. docs/proofs.md fixes their bytes. No I/O."""

from hashlib import sha256

from tracekeep.ledger.records.ids import id_bytes

_VERSION = b"\x01"


def agent_prefix(agent_id: str) -> bytes:
    """How all of one agent's leaves begin. Only those who know its id can pick them out."""
    return _VERSION + sha256(id_bytes(agent_id)).digest()[:16]


def anchor_leaf(agent_id: str, size: int, root: bytes) -> bytes:
    return agent_prefix(agent_id) + sha256(size.to_bytes(8) + root).digest()
