"""Records that repeat an erased secret. Nothing that is left shows them to hold one."""

from typing import TYPE_CHECKING

from msgspec import json

from tracekeep.ledger.proofs.withholding import holding_any
from tracekeep.ledger.storage.store import AgentRow, Transaction, View
from tracekeep.ledger.storage.tree import StoredTree
from tracekeep.model.names import SEALS

if TYPE_CHECKING:
    from tracekeep.secrets.known import KnownSecrets

_PREFIX = "held-back/"
_PAST_PREFIX = "held-back0"  # The character after the slash.


def hold_back(transaction: Transaction, owner: int, erased: "KnownSecrets") -> None:
    """In each of the owner's Traces, since one proof may show records of several."""
    for agent in transaction.agents(owner) if erased else ():
        if agent.name.startswith(SEALS):  # Seals hold only ids and hashes.
            continue
        tree = StoredTree(transaction, agent)
        if found := holding_any(transaction, tree.entries(0, tree.size), erased):
            positions = held_back(transaction, agent)
            positions |= {transaction.entry(one).position for one in found}
            transaction.put_setting(_PREFIX + agent.agent_id, json.encode(sorted(positions)))


def holds_any_back(view: View) -> bool:
    return bool(view.settings_between(_PREFIX, _PAST_PREFIX, 1))


def held_back(view: View, agent: AgentRow) -> frozenset[int]:
    """Return their positions. Some may have been erased since."""
    return json.decode(view.setting(_PREFIX + agent.agent_id) or b"[]", type=frozenset[int])
