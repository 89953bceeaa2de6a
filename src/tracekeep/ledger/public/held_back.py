"""Records that repeat an erased secret. Nothing that is left shows them to hold one."""

from typing import TYPE_CHECKING

from msgspec import json

from tracekeep.ledger.proofs.withholding import holding_any
from tracekeep.ledger.storage.store import Transaction
from tracekeep.ledger.storage.tree import StoredTree

if TYPE_CHECKING:
    from tracekeep.secrets.known import KnownSecrets

_PREFIX = "held-back/"


def hold_back(transaction: Transaction, agent: int, erased: "KnownSecrets") -> None:
    """Do this for a private agent too, since it may be made public later."""
    tree = StoredTree(transaction, transaction.agent(agent))
    if found := holding_any(transaction, tree.entries(0, tree.size), erased):
        positions = held_back(tree) | {transaction.entry(one).position for one in found}
        transaction.put_setting(_PREFIX + tree.agent.agent_id, json.encode(sorted(positions)))


def held_back(tree: StoredTree) -> set[int]:
    """Return their positions."""
    return json.decode(tree.view.setting(_PREFIX + tree.agent.agent_id) or b"[]", type=set[int])
