"""The anchor log: one tree over the checkpoints of all Traces, so that one anchor covers all."""

from tracekeep.errors import StoreError
from tracekeep.ledger.signing.leaf import anchor_leaf
from tracekeep.ledger.signing.merkle import HASH_BYTES, Frontier
from tracekeep.ledger.signing.note import Checkpoint
from tracekeep.ledger.storage.store import AnchorLeafRow, View
from tracekeep.ledger.storage.tree import StoredTree


class AnchorLog:
    """`name` is that of the log's key, and the origin of this tree's checkpoints."""

    def __init__(self, view: View, name: str) -> None:
        self.view = view
        self.name = name
        self.size = view.anchor_log_size(name)

    def subtree(self, level: int, index: int) -> bytes:
        position = ((index + 1) << level) - 1
        rows = self.view.anchor_leaves(self.name, position, position + 1)
        if not rows:
            raise StoreError(
                f"the anchor log is damaged: leaf {position} is missing. "
                "Restore the ledger from a backup."
            )
        return rows[0].hashes[level * HASH_BYTES : (level + 1) * HASH_BYTES]

    def root(self, size: int) -> bytes:
        return Frontier.read(size, self.subtree).root()

    def lacks(self, size: int, root: bytes) -> str | None:
        """Say how this log falls short of a state that it once had, if it does."""
        if size > self.size:
            return f"has the anchor log at size {size}, and this ledger at {self.size}"
        if root != self.root(size):
            return f"has an anchor log of size {size} that is not this ledger's"
        return None

    def lacks_note(self, checkpoint: Checkpoint) -> str | None:
        ours = checkpoint.origin == self.name
        return self.lacks(checkpoint.size, checkpoint.root) if ours else None


def still_holds(trace: StoredTree, row: AnchorLeafRow) -> bool:
    """Tell whether a Trace still begins with the history that a leaf anchored."""
    if row.size > trace.size:
        return False
    root = Frontier.read(row.size, trace.subtree).root()
    return row.leaf == anchor_leaf(trace.agent.agent_id, row.size, root)
