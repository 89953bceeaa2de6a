"""The bytes that the log commits to. docs/formats.md fixes them; they never change. No I/O."""

import struct
from hashlib import sha256
from typing import NamedTuple

from tracekeep.ledger.records.ids import id_bytes

VERSION = 1
SALT_BYTES = 16

# A leaf's kind says who wrote the record: the agent's client, or the log about its own acts.
SUBMITTED = 0
NOTICE = 1

NOTICE_SESSION = "tracekeep.notices"
ERASURE_LABEL = "tracekeep.erasure"
AGENT_KEY_LABEL = "tracekeep.agent_key"
NEW_LOG_LABEL = "tracekeep.new_log"

LAYOUT = struct.Struct(">BBQQ16s16s32s")


class Leaf(NamedTuple):
    version: int
    kind: int
    position: int
    logged_at: int
    record_id: bytes
    cycle_tag: bytes
    commitment: bytes

    @classmethod
    def parse(cls, data: bytes) -> "Leaf":
        return cls._make(LAYOUT.unpack(data))


def known_leaf(data: bytes) -> Leaf | None:
    """Read a leaf, if it has a version and a kind that this release can judge."""
    if len(data) == LAYOUT.size and data[0] == VERSION and data[1] in (SUBMITTED, NOTICE):
        return tuple.__new__(Leaf, LAYOUT.unpack(data))  # Twice as fast as `parse`.
    return None


def commitment(salt: bytes, body: bytes) -> bytes:
    """Bind a record's exact bytes. Without the salt, no guess at them can be confirmed."""
    return sha256(salt + body).digest()


def cycle_key(cycle_salt: bytes, session_id: str) -> bytes:
    return sha256(cycle_salt + session_id.encode()).digest()


def cycle_tag(key: bytes, step: int) -> bytes:
    """Return the tag that links a leaf to its cycle, for those who have the cycle's key."""
    return sha256(key + step.to_bytes(8)).digest()[:16]


def agent_message(body: bytes) -> bytes:
    """What an agent signs. The prefix keeps a record from passing as any other signed text."""
    return b"tracekeep record v1\n" + body


def agent_prefix(agent_id: str) -> bytes:
    """How an agent's leaves in the anchor log begin. Only those who know its id can find them."""
    return b"\x01" + sha256(id_bytes(agent_id)).digest()[:16]


def anchor_leaf(agent_id: str, size: int, root: bytes) -> bytes:
    return agent_prefix(agent_id) + sha256(size.to_bytes(8) + root).digest()
