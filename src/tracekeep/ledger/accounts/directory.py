"""Finding, adding and changing agents, and finding records, within one owner's reach."""

import os
import re

import msgspec

from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.ledger.accounts.owners import LOCAL, changed_profile, checked_name
from tracekeep.ledger.appending.log import Commit
from tracekeep.ledger.errors import ConflictError, InvalidRecordError
from tracekeep.ledger.model import Agent, AgentChanges
from tracekeep.ledger.public.listed import is_public, set_public
from tracekeep.ledger.records.ids import id_bytes, is_uuid, new_id
from tracekeep.ledger.signing.leaf import AGENT_KEY_LABEL
from tracekeep.ledger.signing.note import Verifier
from tracekeep.ledger.storage.store import AgentRow, Entry, Transaction, View
from tracekeep.ledger.storage.tree import StoredTree

_ID_PREFIX = re.compile("[0-9a-fA-F]{6,32}")


def find_agent(view: View, owner: int | None, reference: str) -> AgentRow:
    """Find an agent by id or name. The operator, `None`, reaches every owner's."""
    by_id = view.agent_with_id(reference.lower()) if is_uuid(reference) else None
    if by_id and owner in (None, by_id.owner):
        return by_id
    named = view.agents_named(checked_name(reference, "agent"))
    found = [agent for agent in named if owner in (None, agent.owner)]
    if len(found) > 1:
        found = [agent for agent in found if view.owner(agent.owner).name == LOCAL]
        if not found:
            raise InvalidInputError(f"several owners have an agent named {reference!r}; use its id")
    if not found:
        raise NotFoundError(f"no agent has the name or id {reference!r}")
    return found[0]


def agent_named(view: View, owner: int, name: str) -> AgentRow | None:
    return next((agent for agent in view.agents_named(name) if agent.owner == owner), None)


def find_entry(view: View, owner: int | None, record_id: str) -> Entry:
    """Find a record by its id, or by a unique prefix of six digits or more."""
    digits = record_id.replace("-", "")
    found = []
    if _ID_PREFIX.fullmatch(digits):
        low, high = (id_bytes(digits.ljust(32, filler)) for filler in "0f")
        found = view.entries_with_id(low, high, owner)
    if not found:
        raise NotFoundError(f"no record has the id {record_id!r:.80}")
    if len(found) > 1:
        raise InvalidInputError(f"{record_id} fits several records; give more of it, or its owner")
    return found[0]


def describe_agent(view: View, row: AgentRow) -> Agent:
    return Agent(
        agent_id=row.agent_id,
        name=row.name,
        owner=view.owner(row.owner).name,
        records=StoredTree(view, row).size,
        public_key=row.public_key,
        public=is_public(view, row),
        **msgspec.json.decode(row.profile),
    )


def add_agent(transaction: Transaction, owner: int, name: str, agent_id: str = "") -> AgentRow:
    profile = changed_profile(b"{}", {})
    row = AgentRow(0, owner, agent_id or new_id(), name, os.urandom(32), None, profile)
    return transaction.put_agent(row)


def change_agent(commit: Commit, row: AgentRow, changes: AgentChanges) -> AgentRow:
    fields = msgspec.to_builtins(changes)
    name = fields.pop("name", row.name)
    if name != row.name and agent_named(commit.transaction, row.owner, name):
        raise ConflictError(f"name: another of your agents is named {name!r}")
    public_key = fields.pop("public_key", row.public_key)
    if public_key != row.public_key:
        try:
            public_key = str(Verifier.parse(public_key))
        except InvalidInputError as error:
            raise InvalidRecordError(str(error), "public_key") from None
        commit.notice(row, AGENT_KEY_LABEL, {"public_key": public_key})
    if "public" in fields:
        set_public(commit.transaction, row, fields.pop("public"))
    if "wallet" in fields:
        fields["agent_wallet_address"] = fields.pop("wallet")["address"]
    profile = changed_profile(row.profile, fields)
    changed = row._replace(name=name, public_key=public_key, profile=profile)
    return commit.transaction.put_agent(changed)
