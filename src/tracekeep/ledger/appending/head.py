"""The end of one Trace: reading it only if it is what was signed, and adding entries to it."""

import os
from typing import NamedTuple

from tracekeep.ledger.anchors import guard
from tracekeep.ledger.appending.clock import log_time
from tracekeep.ledger.errors import BehindAnchorError
from tracekeep.ledger.records.checking import Record
from tracekeep.ledger.signing import leaf
from tracekeep.ledger.signing.merkle import HASH_BYTES, Frontier, leaf_hash
from tracekeep.ledger.signing.note import Verifier
from tracekeep.ledger.storage.store import AgentRow, Entry, View
from tracekeep.ledger.storage.tree import StoredTree, cycle_salt


class Head(NamedTuple):
    """Where a Trace stood when `note` was signed."""

    note: str
    frontier: Frontier
    logged_at: int
    # The last leaf's hash, if this process signed it. Its salt makes it unique to this history.
    last_hash: bytes = b""
    clock_was_reset: bool = False


class TraceExtension:
    """One Trace's new entries within one commit."""

    def __init__(self, view: View, agent: AgentRow, head: Head) -> None:
        self.agent = agent
        self.frontier = head.frontier.copy()
        self.logged_at = log_time(head.logged_at)
        self.resets_clock = self.logged_at < head.logged_at
        self.clock_was_reset = head.clock_was_reset or self.resets_clock
        self.last_hash = head.last_hash
        self._view = view
        self._cycles: dict[str, tuple[bytes, int]] = {}

    def add(self, record: Record, signature: bytes | None, kind: int) -> Entry:
        agent, session_id = self.agent, record.fields["session_id"]
        key, step = self._cycles.get(session_id) or (
            leaf.cycle_key(cycle_salt(agent, session_id), session_id),
            self._view.cycle_length(agent.number, session_id),
        )
        self._cycles[session_id] = key, step + 1
        position, salt = self.frontier.size, os.urandom(leaf.SALT_BYTES)
        data = leaf.LAYOUT.pack(
            leaf.VERSION,
            kind,
            position,
            self.logged_at,
            record.record_id,
            leaf.cycle_tag(key, step),
            leaf.commitment(salt, record.body),
        )
        self.last_hash = leaf_hash(data)
        return Entry(
            0,
            agent.owner,
            agent.number,
            position,
            record.record_id,
            session_id,
            step,
            self.logged_at,
            data,
            self.frontier.push(self.last_hash),
            salt,
            signature,
            record.body,
        )


def read_head(tree: StoredTree) -> Head:
    view, agent = tree.view, tree.agent
    if view.entries(agent.number, tree.size, tree.size + 1):
        raise tree.damaged("it has entries past its last checkpoint")
    keys = list(map(Verifier.parse, view.keys()))
    if not tree.size:
        if keys:
            guard.check_trace(tree, keys[-1].name)
        return Head("", Frontier(), 0)
    frontier = Frontier.read(tree.size, tree.subtree)
    checkpoint = tree.signed_checkpoint(frontier.root())
    guard.check_trace(tree, keys[-1].name)
    logged_at = tree.entry(tree.size - 1).logged_at
    return Head(tree.note, frontier, logged_at, clock_was_reset=checkpoint.clock_was_reset)


def refuse_if_rewound(tree: StoredTree, signed: Head) -> None:
    """Notice a restore, or a standby that took over without the last commits."""
    size, names = signed.frontier.size, [Verifier.parse(key).name for key in tree.view.keys()[-1:]]
    if not any(signed.note.startswith(f"{name}/") for name in names):
        return  # The log has gone on under a new name since.
    if (tree.view.hashes(tree.agent.number, size - 1) or b"")[:HASH_BYTES] != signed.last_hash:
        raise BehindAnchorError(
            f"the Trace of {tree.agent.name} no longer has the {size} records that were signed"
        )
