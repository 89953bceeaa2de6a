"""The statements that both stores share. Each adds its schema, and what its dialect does better."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from tracekeep.ledger.storage.store import (
    AgentRow,
    AnchorLeafRow,
    AnchorRow,
    ContentRow,
    Entry,
    ErasureRow,
    OwnerRow,
)

# Every table, each after those that it refers to. Both schemas have these columns in this order.
COLUMNS = {
    "keys": ("number", "verifier_key"),
    "owners": OwnerRow._fields,
    "agents": AgentRow._fields,
    "entries": Entry._fields,
    "checkpoints": ("agent", "size", "note"),
    "content": ("owner", "sha256", "media_type", "size", "data"),
    "erasures": ErasureRow._fields,
    "settings": ("name", "value"),
    "anchor_leaves": AnchorLeafRow._fields,
    "anchors": AnchorRow._fields,
}

_OWNERS = "SELECT number, name, key_hash, profile FROM owners"
_AGENTS = "SELECT number, owner, agent_id, name, secret, public_key, profile FROM agents"
_ENTRIES = f"SELECT {', '.join(Entry._fields)} FROM entries"
_CONTENT = "SELECT owner, sha256, media_type, size, data IS NULL AS erased FROM content"
_ERASURES = "SELECT notice, entry, sha256 FROM erasures"
_ANCHOR_LEAVES = f"SELECT {', '.join(AnchorLeafRow._fields)} FROM anchor_leaves WHERE log = ?"
_ANCHORS = f"SELECT {', '.join(AnchorRow._fields)} FROM anchors WHERE log = ? AND target = ?"


class Tables(ABC):
    """A `View` and `Transaction` on one connection. No cursor outlives a call."""

    _LAST_ANCHORED_POSITION = """
        SELECT max(position) FROM anchor_leaves WHERE log = ? AND agent = ? AND position < ?"""

    @abstractmethod
    def _rows(self, sql: str, *values: Any) -> list[Any]:
        """Run a statement that has a `?` for each value."""

    @abstractmethod
    def all_rows(self, table: str) -> Iterable[tuple[Any, ...]]:
        """Stream a table, for a copy of the whole ledger."""

    @abstractmethod
    def add_rows(self, table: str, rows: Iterable[Sequence[Any]]) -> None: ...

    def _value(self, sql: str, *values: Any) -> Any:
        rows = self._rows(sql, *values)
        return rows[0][0] if rows else None

    def _add_numbered(self, table: str, *values: Any) -> int:
        names, marks = ", ".join(COLUMNS[table][1:]), ", ".join("?" * len(values))
        sql = f"INSERT INTO {table} ({names}) VALUES ({marks}) RETURNING number"
        return int(self._value(sql, *values))

    def _owners(self, clause: str, *values: Any) -> list[OwnerRow]:
        return list(map(OwnerRow._make, self._rows(f"{_OWNERS} {clause}", *values)))

    def _agents(self, clause: str, *values: Any) -> list[AgentRow]:
        return list(map(AgentRow._make, self._rows(f"{_AGENTS} {clause}", *values)))

    def _entries(self, clause: str, *values: Any) -> list[Entry]:
        return list(map(Entry._make, self._rows(f"{_ENTRIES} {clause}", *values)))

    def keys(self) -> list[str]:
        return [key for (key,) in self._rows("SELECT verifier_key FROM keys ORDER BY number")]

    def owners(self) -> list[OwnerRow]:
        return self._owners("ORDER BY name")

    def owner(self, number: int) -> OwnerRow:
        return self._owners("WHERE number = ?", number)[0]

    def owner_named(self, name: str) -> OwnerRow | None:
        return next(iter(self._owners("WHERE name = ?", name)), None)

    def owner_with_key(self, key_hash: bytes) -> OwnerRow | None:
        return next(iter(self._owners("WHERE key_hash = ?", key_hash)), None)

    def agents(self, owner: int | None = None) -> list[AgentRow]:
        return self._agents("WHERE owner = coalesce(?, owner) ORDER BY name, owner", owner)

    def agent(self, number: int) -> AgentRow:
        return self._agents("WHERE number = ?", number)[0]

    def agent_with_id(self, agent_id: str) -> AgentRow | None:
        return next(iter(self._agents("WHERE agent_id = ?", agent_id)), None)

    def agents_named(self, name: str) -> list[AgentRow]:
        return self._agents("WHERE name = ?", name)

    def checkpoint(self, agent: int, size: int | None = None) -> tuple[int, str] | None:
        sql = "SELECT size, note FROM checkpoints WHERE agent = ?"
        if size is None:
            return next(iter(self._rows(f"{sql} ORDER BY size DESC LIMIT 1", agent)), None)
        return next(iter(self._rows(f"{sql} AND size = ?", agent, size)), None)

    def last_sequence(self) -> int:
        return self._value("SELECT max(sequence) FROM entries") or 0

    def entry_count(self) -> int:
        return int(self._value("SELECT count(*) FROM entries"))

    def entry(self, sequence: int) -> Entry:
        return self._entries("WHERE sequence = ?", sequence)[0]

    def entries_after(self, sequence: int, limit: int) -> list[Entry]:
        return self._entries("WHERE sequence > ? ORDER BY sequence LIMIT ?", sequence, limit)

    def entries(self, agent: int, start: int, stop: int) -> list[Entry]:
        clause = "WHERE agent = ? AND position >= ? AND position < ? ORDER BY position"
        return self._entries(clause, agent, start, stop)

    def hashes(self, agent: int, position: int) -> bytes | None:
        sql = "SELECT hashes FROM entries WHERE agent = ? AND position = ?"
        found: bytes | None = self._value(sql, agent, position)
        return found

    def entries_with_id(self, low: bytes, high: bytes, owner: int | None) -> list[Entry]:
        clause = "WHERE record_id BETWEEN ? AND ? AND owner = coalesce(?, owner) LIMIT 2"
        return self._entries(clause, low, high, owner)

    def content(self, sha256: str, owner: int | None) -> ContentRow | None:
        sql = f"{_CONTENT} WHERE sha256 = ? AND owner = coalesce(?, owner) ORDER BY erased LIMIT 1"
        return next(map(ContentRow._make, self._rows(sql, sha256, owner)), None)

    def all_content(self) -> Iterable[ContentRow]:
        return map(ContentRow._make, self._rows(_CONTENT))

    def content_data(self, sha256: str, owner: int) -> bytes | None:
        sql = "SELECT data FROM content WHERE sha256 = ? AND owner = ?"
        data: bytes | None = self._value(sql, sha256, owner)
        return data

    def erasures_after(self, sequence: int) -> list[ErasureRow]:
        rows = self._rows(
            f"{_ERASURES} WHERE notice > ? ORDER BY notice, entry NULLS FIRST", sequence
        )
        return list(map(ErasureRow._make, rows))

    def erasures_of(self, entry: int) -> list[ErasureRow]:
        return list(map(ErasureRow._make, self._rows(f"{_ERASURES} WHERE entry = ?", entry)))

    def setting(self, name: str) -> bytes | None:
        value: bytes | None = self._value("SELECT value FROM settings WHERE name = ?", name)
        return value

    def settings_between(self, after: str, before: str, limit: int) -> list[bytes]:
        sql = "SELECT value FROM settings WHERE name > ? AND name < ? ORDER BY name LIMIT ?"
        return [value for (value,) in self._rows(sql, after, before, limit)]

    def anchor_log_size(self, log: str) -> int:
        sql = "SELECT max(position) + 1 FROM anchor_leaves WHERE log = ?"
        return self._value(sql, log) or 0

    def anchor_leaves(self, log: str, start: int, stop: int) -> list[AnchorLeafRow]:
        sql = f"{_ANCHOR_LEAVES} AND position >= ? AND position < ? ORDER BY position"
        return list(map(AnchorLeafRow._make, self._rows(sql, log, start, stop)))

    def first_anchor_leaf(self, log: str, agent: int, size: int) -> AnchorLeafRow | None:
        sql = f"{_ANCHOR_LEAVES} AND agent = ? AND size >= ? ORDER BY size LIMIT 1"
        return next(map(AnchorLeafRow._make, self._rows(sql, log, agent, size)), None)

    def last_anchor_leaf(self, log: str, agent: int, stop: int = 2**62) -> AnchorLeafRow | None:
        position = self._value(self._LAST_ANCHORED_POSITION, log, agent, stop)
        return None if position is None else self.anchor_leaves(log, position, position + 1)[0]

    def anchor_sources(self) -> list[tuple[str, str]]:
        # One seek for each source, where DISTINCT would read every anchor.
        after = "SELECT log, target FROM anchors WHERE {} ORDER BY log, target LIMIT 1"
        sources = [("", "")]
        while found := (
            self._rows(after.format("log = ? AND target > ?"), *sources[-1])
            or self._rows(after.format("log > ?"), sources[-1][0])
        ):
            sources += found
        return sources[1:]

    def first_anchor(self, log: str, target: str, size: int) -> AnchorRow | None:
        sql = f"{_ANCHORS} AND size >= ? ORDER BY size LIMIT 1"
        return next(map(AnchorRow._make, self._rows(sql, log, target, size)), None)

    def last_anchor(self, log: str, target: str) -> AnchorRow | None:
        sql = f"{_ANCHORS} ORDER BY size DESC LIMIT 1"
        return next(map(AnchorRow._make, self._rows(sql, log, target)), None)

    def add_key(self, verifier_key: str) -> None:
        self._add_numbered("keys", verifier_key)

    def put_owner(self, owner: OwnerRow) -> OwnerRow:
        if not owner.number:
            return owner._replace(number=self._add_numbered("owners", *owner[1:]))
        sql = "UPDATE owners SET key_hash = ?, profile = ? WHERE number = ?"
        self._rows(sql, owner.key_hash, owner.profile, owner.number)
        return owner

    def put_agent(self, agent: AgentRow) -> AgentRow:
        if not agent.number:
            return agent._replace(number=self._add_numbered("agents", *agent[1:]))
        sql = "UPDATE agents SET name = ?, public_key = ?, profile = ? WHERE number = ?"
        self._rows(sql, agent.name, agent.public_key, agent.profile, agent.number)
        return agent

    def replace_note(self, agent: int, size: int, note: str) -> None:
        sql = "UPDATE checkpoints SET note = ? WHERE agent = ? AND size = ?"
        self._rows(sql, note, agent, size)

    def erase_body(self, sequence: int) -> None:
        sql = "UPDATE entries SET salt = NULL, signature = NULL, body = NULL WHERE sequence = ?"
        self._rows(sql, sequence)

    def erase_content(self, sha256: str, owner: int) -> None:
        self._rows("UPDATE content SET data = NULL WHERE sha256 = ? AND owner = ?", sha256, owner)

    def add_erasures(self, erasures: Sequence[ErasureRow]) -> None:
        self.add_rows("erasures", erasures)

    def put_setting(self, name: str, value: bytes | None) -> None:
        if value != self.setting(name):
            sql = """
                INSERT INTO settings VALUES (?, ?)
                ON CONFLICT (name) DO UPDATE SET value = excluded.value"""
            self._rows(sql, name, value)

    def drop_setting(self, name: str) -> None:
        self._rows("DELETE FROM settings WHERE name = ?", name)

    def add_anchor_leaves(self, leaves: Sequence[AnchorLeafRow]) -> None:
        self.add_rows("anchor_leaves", leaves)

    def add_anchor(self, anchor: AnchorRow) -> None:
        sql = "INSERT INTO anchors VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
        self._rows(sql, *anchor)
