"""The tables of `ledger.db`, and the statements that read and write them."""

from collections.abc import Iterable, Sequence
from typing import Any

import apsw

from tracekeep.database import Format
from tracekeep.errors import InvalidInputError
from tracekeep.ledger.store import (
    AgentRow,
    AnchorLeafRow,
    AnchorRow,
    ContentRow,
    Entry,
    ErasureRow,
    OwnerRow,
)

# Columns are in the order of the row types in store.py.
FORMAT = Format(
    application_id=int.from_bytes(b"TKLG"),
    version=1,
    schema="""
    CREATE TABLE keys (number INTEGER PRIMARY KEY, verifier_key TEXT NOT NULL UNIQUE) STRICT;
    CREATE TABLE owners (
        number INTEGER PRIMARY KEY,
        name TEXT NOT NULL UNIQUE,
        key_hash BLOB UNIQUE,
        profile BLOB NOT NULL
    ) STRICT;
    CREATE TABLE agents (
        number INTEGER PRIMARY KEY,
        owner INTEGER NOT NULL REFERENCES owners,
        agent_id TEXT NOT NULL UNIQUE,
        name TEXT NOT NULL,
        secret BLOB NOT NULL,
        public_key TEXT,
        profile BLOB NOT NULL,
        UNIQUE (name, owner)
    ) STRICT;
    CREATE TABLE entries (
        sequence INTEGER PRIMARY KEY,
        owner INTEGER NOT NULL REFERENCES owners,
        agent INTEGER NOT NULL REFERENCES agents,
        position INTEGER NOT NULL,
        record_id BLOB NOT NULL,
        session_id TEXT NOT NULL,
        step INTEGER NOT NULL,
        logged_at INTEGER NOT NULL,
        leaf BLOB NOT NULL,
        hashes BLOB NOT NULL,
        salt BLOB,
        signature BLOB,
        body BLOB
    ) STRICT;
    CREATE UNIQUE INDEX entries_by_position ON entries (agent, position);
    CREATE UNIQUE INDEX entries_by_id ON entries (record_id, owner);
    CREATE UNIQUE INDEX entries_by_cycle ON entries (agent, session_id, step);
    CREATE TABLE checkpoints (
        agent INTEGER NOT NULL REFERENCES agents,
        size INTEGER NOT NULL,
        note TEXT NOT NULL,
        PRIMARY KEY (agent, size)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE content (
        owner INTEGER NOT NULL REFERENCES owners,
        sha256 TEXT NOT NULL,
        media_type TEXT NOT NULL,
        size INTEGER NOT NULL,
        data BLOB,
        UNIQUE (sha256, owner)
    ) STRICT;
    CREATE TABLE erasures (
        notice INTEGER NOT NULL REFERENCES entries,
        entry INTEGER REFERENCES entries,
        sha256 TEXT
    ) STRICT;
    CREATE INDEX erasures_by_entry ON erasures (entry);
    CREATE TABLE settings (name TEXT PRIMARY KEY, value BLOB) STRICT, WITHOUT ROWID;
    CREATE TABLE anchor_leaves (
        log TEXT NOT NULL,
        position INTEGER NOT NULL,
        agent INTEGER NOT NULL REFERENCES agents,
        size INTEGER NOT NULL,
        leaf BLOB NOT NULL,
        hashes BLOB NOT NULL,
        PRIMARY KEY (log, position)
    ) STRICT, WITHOUT ROWID;
    CREATE UNIQUE INDEX anchor_leaves_by_size ON anchor_leaves (log, agent, size);
    CREATE INDEX anchor_leaves_by_agent ON anchor_leaves (log, agent, position);
    CREATE TABLE anchors (
        log TEXT NOT NULL,
        target TEXT NOT NULL,
        size INTEGER NOT NULL,
        kind TEXT NOT NULL,
        note TEXT NOT NULL,
        receipt BLOB NOT NULL,
        time INTEGER NOT NULL,
        UNIQUE (log, target, size)
    ) STRICT;
    """,
)

_TALL = 256
_MOST_TALL = 20_000

_OWNERS = "SELECT number, name, key_hash, profile FROM owners"
_AGENTS = "SELECT number, owner, agent_id, name, secret, public_key, profile FROM agents"
_ENTRIES = f"SELECT {', '.join(Entry._fields)} FROM entries"
_CONTENT = "SELECT owner, sha256, media_type, size, data IS NULL AS erased FROM content"
_ERASURES = "SELECT notice, entry, sha256 FROM erasures"
_ANCHOR_LEAVES = f"SELECT {', '.join(AnchorLeafRow._fields)} FROM anchor_leaves WHERE log = ?"
_ANCHORS = f"SELECT {', '.join(AnchorRow._fields)} FROM anchors WHERE log = ? AND target = ?"
_ADD_ENTRY = (
    f"INSERT INTO entries ({', '.join(Entry._fields)})"
    f" VALUES (nullif(?, 0){', ?' * (len(Entry._fields) - 1)})"
)


class Tables:
    """A `View` and `Transaction` on one connection. No cursor outlives a call."""

    def __init__(self, connection: apsw.Connection) -> None:
        self.connection = connection
        # The upper levels of the trees, which most proofs share and which never change.
        self._tall: dict[tuple[int, int], bytes] = {}

    def _rows(self, sql: str, *values: Any) -> list[Any]:
        try:
            return self.connection.execute(sql, values).fetchall()
        except UnicodeEncodeError as error:
            raise InvalidInputError(f"{error.object!r:.80} is not valid Unicode") from None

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
        return self._rows("SELECT max(sequence) FROM entries")[0][0] or 0

    def entry(self, sequence: int) -> Entry:
        return self._entries("WHERE sequence = ?", sequence)[0]

    def entries_after(self, sequence: int, limit: int) -> list[Entry]:
        return self._entries("WHERE sequence > ? ORDER BY sequence LIMIT ?", sequence, limit)

    def entries(self, agent: int, start: int, stop: int) -> list[Entry]:
        clause = "WHERE agent = ? AND position >= ? AND position < ? ORDER BY position"
        return self._entries(clause, agent, start, stop)

    def hashes(self, agent: int, position: int) -> bytes | None:
        found = self._tall.get((agent, position))
        if found is None:
            sql = "SELECT hashes FROM entries WHERE agent = ? AND position = ?"
            found = self.connection.execute(sql, (agent, position)).get
            # Only a reader may keep them: what a writer sees can still be rolled back.
            if found and (position + 1) % _TALL == 0 and self.connection.readonly("main"):
                if len(self._tall) >= _MOST_TALL:
                    self._tall.clear()
                self._tall[agent, position] = found
        return found

    def entries_with_id(self, low: bytes, high: bytes, owner: int | None) -> list[Entry]:
        clause = "WHERE record_id BETWEEN ? AND ? AND owner = coalesce(?, owner) LIMIT 2"
        return self._entries(clause, low, high, owner)

    def authors(self, ids: Iterable[tuple[bytes, int]]) -> list[tuple[bytes, int, int]]:
        sql = "SELECT record_id, owner, agent FROM entries WHERE record_id = ? AND owner = ?"
        rows: list[Any] = self.connection.executemany(sql, ids).fetchall()
        return rows

    def cycle(self, agent: int, session_id: str) -> list[Entry]:
        return self._entries("WHERE agent = ? AND session_id = ? ORDER BY step", agent, session_id)

    def cycle_length(self, agent: int, session_id: str) -> int:
        sql = "SELECT max(step) + 1 FROM entries WHERE agent = ? AND session_id = ?"
        return self._rows(sql, agent, session_id)[0][0] or 0

    def content(self, sha256: str, owner: int | None) -> ContentRow | None:
        sql = f"{_CONTENT} WHERE sha256 = ? AND owner = coalesce(?, owner) ORDER BY erased LIMIT 1"
        return next(map(ContentRow._make, self._rows(sql, sha256, owner)), None)

    def all_content(self) -> Iterable[ContentRow]:
        return map(ContentRow._make, self._rows(_CONTENT))

    def content_data(self, sha256: str, owner: int) -> bytes | None:
        rows = self._rows("SELECT data FROM content WHERE sha256 = ? AND owner = ?", sha256, owner)
        return rows[0][0] if rows else None

    def erasures_after(self, sequence: int) -> list[ErasureRow]:
        rows = self._rows(f"{_ERASURES} WHERE notice > ? ORDER BY notice, entry", sequence)
        return list(map(ErasureRow._make, rows))

    def erasures_of(self, entry: int) -> list[ErasureRow]:
        return list(map(ErasureRow._make, self._rows(f"{_ERASURES} WHERE entry = ?", entry)))

    def setting(self, name: str) -> bytes | None:
        rows = self._rows("SELECT value FROM settings WHERE name = ?", name)
        return rows[0][0] if rows else None

    def anchor_log_size(self, log: str) -> int:
        sql = "SELECT max(position) + 1 FROM anchor_leaves WHERE log = ?"
        return self._rows(sql, log)[0][0] or 0

    def anchor_leaves(self, log: str, start: int, stop: int) -> list[AnchorLeafRow]:
        sql = f"{_ANCHOR_LEAVES} AND position >= ? AND position < ? ORDER BY position"
        return list(map(AnchorLeafRow._make, self._rows(sql, log, start, stop)))

    def first_anchor_leaf(self, log: str, agent: int, size: int) -> AnchorLeafRow | None:
        sql = f"{_ANCHOR_LEAVES} AND agent = ? AND size >= ? ORDER BY size LIMIT 1"
        return next(map(AnchorLeafRow._make, self._rows(sql, log, agent, size)), None)

    def last_anchor_leaf(self, log: str, agent: int, stop: int = 2**62) -> AnchorLeafRow | None:
        sql = """
            SELECT max(position) FROM anchor_leaves INDEXED BY anchor_leaves_by_agent
            WHERE log = ? AND agent = ? AND position < ?"""
        position = self._rows(sql, log, agent, stop)[0][0]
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
        self._rows("INSERT INTO keys (verifier_key) VALUES (?)", verifier_key)

    def put_owner(self, owner: OwnerRow) -> OwnerRow:
        sql = """
            INSERT INTO owners VALUES (nullif(?1, 0), ?2, ?3, ?4)
            ON CONFLICT (number) DO UPDATE SET name = ?2, key_hash = ?3, profile = ?4
            RETURNING number"""
        return owner._replace(number=self._rows(sql, *owner)[0][0])

    def put_agent(self, agent: AgentRow) -> AgentRow:
        sql = """
            INSERT INTO agents VALUES (nullif(?1, 0), ?2, ?3, ?4, ?5, ?6, ?7)
            ON CONFLICT (number) DO UPDATE SET name = ?4, public_key = ?6, profile = ?7
            RETURNING number"""
        return agent._replace(number=self._rows(sql, *agent)[0][0])

    def add_entries(self, entries: Sequence[Entry]) -> None:
        self.connection.executemany(_ADD_ENTRY, entries)

    def put_checkpoint(self, agent: int, size: int, note: str) -> None:
        self._rows("INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?)", agent, size, note)

    def put_content(self, owner: int, sha256: str, media_type: str, data: bytes) -> None:
        sql = """
            INSERT INTO content VALUES (?1, ?2, ?3, length(?4), ?4)
            ON CONFLICT (sha256, owner) DO UPDATE SET data = ?4 WHERE data IS NULL"""
        self._rows(sql, owner, sha256, media_type, data)

    def erase_body(self, sequence: int) -> None:
        sql = "UPDATE entries SET salt = NULL, signature = NULL, body = NULL WHERE sequence = ?"
        self._rows(sql, sequence)

    def erase_content(self, sha256: str, owner: int) -> None:
        self._rows("UPDATE content SET data = NULL WHERE sha256 = ? AND owner = ?", sha256, owner)

    def add_erasures(self, erasures: Sequence[ErasureRow]) -> None:
        self.connection.executemany("INSERT INTO erasures VALUES (?, ?, ?)", erasures)

    def put_setting(self, name: str, value: bytes | None) -> None:
        if value != self.setting(name):
            self._rows("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, value)

    def add_anchor_leaves(self, leaves: Sequence[AnchorLeafRow]) -> None:
        self.connection.executemany("INSERT INTO anchor_leaves VALUES (?, ?, ?, ?, ?, ?)", leaves)

    def add_anchor(self, anchor: AnchorRow) -> None:
        self._rows("INSERT OR IGNORE INTO anchors VALUES (?, ?, ?, ?, ?, ?, ?)", *anchor)
