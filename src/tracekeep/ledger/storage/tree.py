"""One agent's stored Merkle tree."""

import hmac
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache

from tracekeep.errors import InvalidInputError, StoreError
from tracekeep.ledger.signing.merkle import HASH_BYTES
from tracekeep.ledger.signing.note import Checkpoint, Verifier, origin_of
from tracekeep.ledger.storage.store import AgentRow, Entry, View

_PAGE = 256


class StoredTree:
    def __init__(self, view: View, agent: AgentRow) -> None:
        self.view = view
        self.agent = agent
        self.size, self.note = view.checkpoint(agent.number) or (0, "")

    def entry(self, position: int) -> Entry:
        found = self.view.entries(self.agent.number, position, position + 1)
        if not found:
            raise self.damaged(f"entry {position} is missing")
        return found[0]

    def entries(self, start: int, stop: int) -> Iterator[Entry]:
        for first in range(start, stop, _PAGE):
            yield from self.view.entries(self.agent.number, first, min(first + _PAGE, stop))

    def subtree(self, level: int, index: int) -> bytes:
        """Return a subtree's hash, which is kept with its last leaf."""
        position = ((index + 1) << level) - 1
        hashes = self.view.hashes(self.agent.number, position)
        if hashes is None:
            raise self.damaged(f"entry {position} is missing")
        return hashes[level * HASH_BYTES : (level + 1) * HASH_BYTES]

    def first_at(self, logged_at: int) -> int:
        """Return the first position logged at or after a time, if there are no clock resets."""
        return bisect_left(range(self.size), logged_at, key=lambda at: self.entry(at).logged_at)

    def last_checkpoint(self) -> Checkpoint:
        try:
            return Checkpoint.parse(self.note)
        except InvalidInputError:
            raise self.damaged("its last checkpoint is unreadable") from None

    def signed_checkpoint(self, root: bytes) -> Checkpoint:
        """The last checkpoint, if one of the ledger's keys has signed this root in it."""
        checkpoint = self.last_checkpoint()
        key = checkpoint.signed_by(map(Verifier.parse, self.view.keys()))
        stated = checkpoint.trace, checkpoint.size, checkpoint.root
        if not key or stated != (origin_of(key.name, self.agent.agent_id), self.size, root):
            raise self.damaged("it does not match its last checkpoint")
        return checkpoint

    def damaged(self, how: str) -> StoreError:
        return StoreError(
            f"the Trace of {self.agent.name} is damaged: {how}. Restore the ledger from a backup."
        )


def cycle_salt(agent: AgentRow, session_id: str) -> bytes:
    return _salt(agent.secret, session_id)


@lru_cache(64)  # A cycle's steps mostly come one after another.
def _salt(secret: bytes, session_id: str) -> bytes:
    return hmac.digest(secret, session_id.encode(), "sha256")[:16]


def all_entries(view: View, after: int = 0) -> Iterator[Entry]:
    """Yield the entries of every Trace in the order of their sequences."""
    while page := view.entries_after(after, _PAGE):
        yield from page
        after = page[-1].sequence
