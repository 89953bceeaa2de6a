"""What the ledger needs of a database, and the statements that SQLite and PostgreSQL share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

# The setting that tells one database from another, whatever URL leads to it.
LEDGER_ID = "ledger.id"


class WouldWait(Exception):
    """The store is busy, and the caller asked not to wait. Nothing was written."""


class OwnerRow(NamedTuple):
    number: int
    name: str
    key_hash: bytes | None
    profile: bytes


class AgentRow(NamedTuple):
    number: int
    owner: int
    agent_id: str
    name: str
    secret: bytes  # The source of the agent's cycle salts.
    public_key: str | None
    profile: bytes


class Entry(NamedTuple):
    """One leaf of one Trace. Erasure takes the last three fields and nothing else."""

    sequence: int  # Rises across the whole ledger, and may have gaps.
    owner: int
    agent: int
    position: int
    record_id: bytes
    session_id: str
    step: int  # The place in its cycle.
    logged_at: int
    leaf: bytes
    hashes: bytes  # The leaf's hash, then the hash of each subtree that ends with it.
    salt: bytes | None
    signature: bytes | None
    body: bytes | None


class ContentRow(NamedTuple):
    owner: int
    sha256: str
    media_type: str
    size: int
    erased: bool


class ErasureRow(NamedTuple):
    """The entry `notice` logs that `entry` lost its body, or else the content `sha256`."""

    notice: int
    entry: int | None
    sha256: str | None


class AnchorLeafRow(NamedTuple):
    """A leaf of the anchor log named `log`: one agent's Trace when it had `size` entries."""

    log: str
    position: int
    agent: int
    size: int
    leaf: bytes
    hashes: bytes


class AnchorRow(NamedTuple):
    """The receipt that `target` gave for the first `size` leaves of an anchor log."""

    log: str
    target: str
    size: int
    kind: str
    note: str
    receipt: bytes
    time: int


class Expected(Protocol):
    """A record that is about to be judged."""

    @property
    def agent_id(self) -> str: ...
    @property
    def fields(self) -> dict[str, Any]: ...
    @property
    def record_id(self) -> bytes: ...
    @property
    def links(self) -> list[bytes]: ...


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


class View(ABC):
    """Reads from one snapshot. No cursor outlives a call."""

    _LAST_ANCHORED_POSITION = """
        SELECT max(position) FROM anchor_leaves WHERE log = ? AND agent = ? AND position < ?"""

    @abstractmethod
    def _rows(self, sql: str, *values: Any) -> list[Any]:
        """Run a statement that has a `?` for each value."""

    @abstractmethod
    def all_rows(self, table: str) -> Iterable[tuple[Any, ...]]:
        """Stream a table, for a copy of the whole ledger."""

    @abstractmethod
    def expect(self, records: Sequence[Expected]) -> None:
        """Let a store across a network fetch in one trip what judging these records will read."""

    @abstractmethod
    def authors(self, ids: Iterable[tuple[bytes, int]]) -> list[tuple[bytes, int, int]]:
        """Return the record id, owner and agent of each stored pair of record id and owner."""

    @abstractmethod
    def cycle(self, agent: int, session_id: str) -> list[Entry]: ...

    @abstractmethod
    def cycle_length(self, agent: int, session_id: str) -> int: ...

    def _value(self, sql: str, *values: Any) -> Any:
        rows = self._rows(sql, *values)
        return rows[0][0] if rows else None

    def _owners(self, clause: str, *values: Any) -> list[OwnerRow]:
        return list(map(OwnerRow._make, self._rows(f"{_OWNERS} {clause}", *values)))

    def _agents(self, clause: str, *values: Any) -> list[AgentRow]:
        return list(map(AgentRow._make, self._rows(f"{_AGENTS} {clause}", *values)))

    def _entries(self, clause: str, *values: Any) -> list[Entry]:
        return list(map(Entry._make, self._rows(f"{_ENTRIES} {clause}", *values)))

    def keys(self) -> list[str]:
        """Return the log's verifier keys, oldest first. The last one signs."""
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
        """Return the size and note of the latest checkpoint, or of the one with `size`."""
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
        """Return at most two entries with a record id from `low` to `high`."""
        clause = "WHERE record_id BETWEEN ? AND ? AND owner = coalesce(?, owner) LIMIT 2"
        return self._entries(clause, low, high, owner)

    def content(self, sha256: str, owner: int | None) -> ContentRow | None:
        """Describe an owner's content. For any owner, prefer a copy that was not erased."""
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
        """Return an agent's first leaf for `size` entries or more."""
        sql = f"{_ANCHOR_LEAVES} AND agent = ? AND size >= ? ORDER BY size LIMIT 1"
        return next(map(AnchorLeafRow._make, self._rows(sql, log, agent, size)), None)

    def last_anchor_leaf(self, log: str, agent: int, stop: int = 2**62) -> AnchorLeafRow | None:
        """Return an agent's last leaf before the position `stop`."""
        position = self._value(self._LAST_ANCHORED_POSITION, log, agent, stop)
        return None if position is None else self.anchor_leaves(log, position, position + 1)[0]

    def anchor_sources(self) -> list[tuple[str, str]]:
        """Return each pair of log and target that has anchors."""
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
        """Return a target's first anchor over `size` leaves or more."""
        sql = f"{_ANCHORS} AND size >= ? ORDER BY size LIMIT 1"
        return next(map(AnchorRow._make, self._rows(sql, log, target, size)), None)

    def last_anchor(self, log: str, target: str) -> AnchorRow | None:
        sql = f"{_ANCHORS} ORDER BY size DESC LIMIT 1"
        return next(map(AnchorRow._make, self._rows(sql, log, target)), None)


class Transaction(View):
    """Writes that become durable together. No other writer changes what it has read."""

    @abstractmethod
    def add_rows(self, table: str, rows: Iterable[Sequence[Any]]) -> None: ...

    @abstractmethod
    def add_entries(self, entries: Sequence[Entry]) -> None:
        """Append entries, giving each the next sequence."""

    @abstractmethod
    def add_checkpoints(self, checkpoints: Sequence[tuple[int, int, str]]) -> None:
        """Add each agent, size and note. A second one of an agent and size fails the commit."""

    @abstractmethod
    def put_content(self, owner: int, sha256: str, media_type: str, data: bytes) -> None:
        """Add content, or restore it if it was erased."""

    def _add_numbered(self, table: str, *values: Any) -> int:
        names, placeholders = ", ".join(COLUMNS[table][1:]), ", ".join("?" * len(values))
        sql = f"INSERT INTO {table} ({names}) VALUES ({placeholders}) RETURNING number"
        return int(self._value(sql, *values))

    def add_key(self, verifier_key: str) -> None:
        self._add_numbered("keys", verifier_key)

    def put_owner(self, owner: OwnerRow) -> OwnerRow:
        """Replace an owner, or add one whose number is 0."""
        if not owner.number:
            return owner._replace(number=self._add_numbered("owners", *owner[1:]))
        sql = "UPDATE owners SET key_hash = ?, profile = ? WHERE number = ?"
        self._rows(sql, owner.key_hash, owner.profile, owner.number)
        return owner

    def put_agent(self, agent: AgentRow) -> AgentRow:
        """Replace an agent, or add one whose number is 0."""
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

    def put_setting(self, name: str, value: bytes | None) -> None:
        if value != self.setting(name):
            sql = """
                INSERT INTO settings VALUES (?, ?)
                ON CONFLICT (name) DO UPDATE SET value = excluded.value"""
            self._rows(sql, name, value)

    def drop_setting(self, name: str) -> None:
        self._rows("DELETE FROM settings WHERE name = ?", name)

    def add_anchor(self, anchor: AnchorRow) -> None:
        """Add an anchor, unless its target has one of that log and size."""
        sql = "INSERT INTO anchors VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
        self._rows(sql, *anchor)


class Store(Protocol):
    """Safe to share between threads."""

    # Whether it is across a network, where other hosts write too.
    is_shared: bool
    # Rises with each connection made, after which the database may be an older one.
    generation: int

    @property
    def exists(self) -> bool: ...

    def reading(self, *, snapshot: bool = True) -> AbstractContextManager[View]:
        """A single read needs no `snapshot`, and is quicker without."""

    def writing(
        self, only: Collection[str] | None = None, *, wait: bool = True
    ) -> AbstractContextManager[Transaction]:
        """Begin a transaction, as the sole writer unless it touches `only` what these names name.

        Transactions with no name in common may run side by side; the name of a Trace is its
        agent's id. Without `wait`, raise `WouldWait` if another writer is in the way.
        """

    def turn(self, name: str) -> AbstractContextManager[None]:
        """Wait until no other process has the turn of that name. Writers go on."""

    def settled_sequence(self) -> int | None:
        """Return a sequence below which no entry can still appear, or None if all are such."""

    def scrub(self) -> None:
        """Leave no trace in the tables' files of what was erased."""

    def copy_to(self, path: Path) -> tuple[list[str], int]:
        """Write one snapshot to a file while writers go on. Return its keys and entry count."""

    def close(self) -> None: ...
