"""Checking the rows of `ledger.db` against what the log committed to, as they are read."""

import hashlib
import struct
from pathlib import Path
from typing import Any

import apsw

from tracekeep.errors import DamagedError, InvalidInputError
from tracekeep.ledger.signing import leaf
from tracekeep.ledger.signing.merkle import HASH_BYTES, leaf_hash
from tracekeep.ledger.signing.note import Verifier
from tracekeep.ledger.storage.sqlite_tables import SqliteTables
from tracekeep.ledger.storage.store import AgentRow, Entry
from tracekeep.ledger.storage.tree import cycle_salt

# No hash covers these tables. Their indexes repeat the names and ids, and they are small.
_CHECK_NAMES = """
SELECT 1 FROM pragma_integrity_check('keys') WHERE integrity_check != 'ok'
UNION ALL SELECT 1 FROM pragma_integrity_check('owners') WHERE integrity_check != 'ok'
UNION ALL SELECT 1 FROM pragma_integrity_check('agents') WHERE integrity_check != 'ok'
UNION ALL SELECT 1 FROM (SELECT profile FROM owners UNION ALL SELECT profile FROM agents)
    WHERE NOT json_valid(CAST(profile AS TEXT))"""


class CheckedTables(SqliteTables):
    def __init__(self, connection: apsw.Connection) -> None:
        super().__init__(connection)
        if self._rows(_CHECK_NAMES):
            raise self.damaged("its list of keys, owners or agents is not what was written")
        try:
            for key in self.keys():
                Verifier.parse(key)
        except InvalidInputError:
            raise self.damaged("one of its keys is unreadable") from None

    def damaged(self, how: str) -> DamagedError:
        return DamagedError(Path(self.connection.filename), how)

    def _rows(self, sql: str, *values: Any) -> list[Any]:
        try:
            return super()._rows(sql, *values)
        except UnicodeDecodeError:
            raise self.damaged("one of its texts is unreadable") from None

    def _entries(self, clause: str, *values: Any) -> list[Entry]:
        entries = super()._entries(clause, *values)
        cycle_keys: dict[tuple[int, str], bytes] = {}
        agents: dict[int, AgentRow] = {}
        for entry in entries:
            try:
                if (cycle := (entry.agent, entry.session_id)) not in cycle_keys:
                    agent = agents.get(entry.agent) or self.agent(entry.agent)
                    salt = cycle_salt(agents.setdefault(entry.agent, agent), entry.session_id)
                    cycle_keys[cycle] = leaf.cycle_key(salt, entry.session_id)
                is_intact = _is_intact(entry, agents[entry.agent], cycle_keys[cycle])
            except (AttributeError, LookupError, OverflowError, TypeError, struct.error):
                is_intact = False  # Damage can change a value's type.
            if not is_intact:
                raise self.damaged(f"its entry {entry.sequence} is not what was signed")
        return entries

    def entries(self, agent: int, start: int, stop: int) -> list[Entry]:
        found = super().entries(agent, start, stop)
        if [(each.agent, each.position) for each in found] != [
            (agent, position) for position in range(max(start, 0), max(start, 0) + len(found))
        ]:
            raise self.damaged("it has lost entries of a Trace")
        return found

    def cycle(self, agent: int, session_id: str) -> list[Entry]:
        found = super().cycle(agent, session_id)
        if [(each.agent, each.session_id, each.step) for each in found] != [
            (agent, session_id, step) for step in range(len(found))
        ]:
            raise self.damaged("it has lost steps of a decision cycle")
        return found

    def content_data(self, sha256: str, owner: int) -> bytes | None:
        data = super().content_data(sha256, owner)
        if data is not None and not (
            isinstance(data, bytes) and hashlib.sha256(data).hexdigest() == sha256
        ):
            raise self.damaged(f"its content {sha256} does not match that hash")
        return data


def _is_intact(entry: Entry, agent: AgentRow, cycle_key: bytes) -> bool:
    signed = leaf.Leaf.parse(entry.leaf)
    if entry.body is not None and signed.commitment != leaf.commitment(
        entry.salt or b"", entry.body
    ):
        return False
    return (
        leaf_hash(entry.leaf) == entry.hashes[:HASH_BYTES]
        and (entry.body is None) == (entry.salt is None)
        and (entry.owner, entry.position, entry.logged_at, entry.record_id)
        == (agent.owner, signed.position, signed.logged_at, signed.record_id)
        and signed.cycle_tag == leaf.cycle_tag(cycle_key, entry.step)
    )
