"""Signing the anchor log, and growing it by the Traces that have changed."""

from tracekeep.errors import StoreError
from tracekeep.ledger.anchors.tree import AnchorLog
from tracekeep.ledger.appending.log import Log
from tracekeep.ledger.errors import BehindAnchorError
from tracekeep.ledger.signing.leaf import anchor_leaf
from tracekeep.ledger.signing.merkle import Frontier, leaf_hash, prove_consistency
from tracekeep.ledger.signing.note import Signer, sign_note
from tracekeep.ledger.storage.store import AnchorLeafRow, Store, View


class SignedHead:
    """One state of the anchor log. It holds no snapshot open while an endpoint takes its time."""

    def __init__(self, store: Store, view: View, signer: Signer) -> None:
        self._store = store
        self.name = signer.verifier.name
        tree = AnchorLog(view, self.name)
        self.size = tree.size
        self.note = sign_note(signer, self.name, tree.size, tree.root(tree.size))

    def consistency(self, old_size: int) -> list[bytes]:
        with self._store.reading() as view:
            return prove_consistency(old_size, self.size, AnchorLog(view, self.name).subtree)

    def lacks(self, size: int, root: bytes) -> str | None:
        with self._store.reading() as view:
            return AnchorLog(view, self.name).lacks(size, root)


def current_head(log: Log) -> SignedHead:
    """Sign again what was signed before, which even a ledger that is behind may do."""
    signer = log.load_signer(log.keys()[-1])
    with log.store.reading() as view:
        return SignedHead(log.store, view, signer)


def grown_head(log: Log) -> tuple[SignedHead, list[StoreError]]:
    """Add a leaf for each Trace that has grown. Damaged ones are left out, and returned."""
    name, damaged = current_head(log).name, []
    grown = []
    with log.store.reading() as view:  # The slow part, with appends going on.
        size_before = view.anchor_log_size(name)
        for agent in sorted(view.agents()):
            last = view.last_anchor_leaf(name, agent.number)
            if (view.checkpoint(agent.number) or (0,))[0] == (last.size if last else 0):
                continue
            try:
                trace = log.head(view, agent).frontier
            except BehindAnchorError:
                raise
            except StoreError as error:
                damaged.append(error)
            else:
                leaf = anchor_leaf(agent.agent_id, trace.size, trace.root())
                grown.append((agent.number, trace.size, leaf))
    with log.store.writing() as transaction:
        signer = log.signer(transaction)
        tree = AnchorLog(transaction, name)
        if tree.size != size_before:  # The turn was lost with a connection.
            raise StoreError("another server anchored meanwhile")
        frontier = Frontier.read(tree.size, tree.subtree)
        rows = [
            AnchorLeafRow(name, position, agent, size, leaf, frontier.push(leaf_hash(leaf)))
            for position, (agent, size, leaf) in enumerate(grown, tree.size)
        ]
        transaction.add_rows("anchor_leaves", rows)
        return SignedHead(log.store, transaction, signer), damaged
