"""Which agents are public. It is a setting, so the ledger's tables are those of release 0.1.0."""

from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.ledger.records.ids import is_uuid
from tracekeep.ledger.storage.store import AgentRow, Transaction, View

_PREFIX = "public/"
_PAST_PREFIX = "public0"  # The character after the slash.


def is_public(view: View, agent: AgentRow) -> bool:
    return view.setting(_PREFIX + agent.agent_id) is not None


def set_public(transaction: Transaction, agent: AgentRow, public: bool) -> None:
    # Emptied and not dropped, since a server's role on PostgreSQL may delete nothing.
    transaction.put_setting(_PREFIX + agent.agent_id, agent.agent_id.encode() if public else None)


def public_agents(view: View) -> list[AgentRow]:
    ids = filter(None, view.settings_between(_PREFIX, _PAST_PREFIX, 2**31))
    agents = filter(None, (view.agent_with_id(agent_id.decode()) for agent_id in ids))
    return sorted(agents, key=lambda agent: (agent.name, agent.agent_id))


def find_public(view: View, reference: str) -> AgentRow:
    """Find a public agent by id or name. A private one looks as if it were not there."""
    if is_uuid(reference):  # Never as a name, or one agent could take over another's address.
        named = list(filter(None, [view.agent_with_id(reference.lower())]))
    else:
        named = view.agents_named(reference) if reference.isprintable() else []
    found = [agent for agent in named if is_public(view, agent)]
    if not found:
        raise NotFoundError("no public agent has this name or id")
    if found[1:]:
        raise InvalidInputError("several public agents have this name; use the id")
    return found[0]
