"""The tables of `ledger.db`, and the statements that are SQLite's own."""

from collections.abc import Iterable, Sequence
from typing import Any

import apsw

from tracekeep.database import Format
from tracekeep.folder import LEDGER_FILE, LEDGER_STAMP
from tracekeep.ledger.errors import not_unicode
from tracekeep.ledger.storage.store import COLUMNS, Entry, Expected, Transaction

# It has no page checksums. Any other program that opens a live ledger may fold its log into the
# file without them, which would stop agents from appending. Its rows are checked instead.
FORMAT = Format(
    LEDGER_FILE,
    signs_of_use=(LEDGER_STAMP,),
    if_missing="If you have the file, put it back. To go on without it, first save the cycles that "
    "the index still holds, with `tracekeep export --runtime ledger -o DIR/`. Then "
    "`tracekeep import BACKUP` goes on from a backup's, "
    "and `tracekeep sync --start-over` begins a new log, with a new key.",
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

_CACHED_SUBTREE = 256
_MOST_CACHED = 20_000
_ADD_ENTRY = f"INSERT INTO entries VALUES (nullif(?, 0){', ?' * (len(Entry._fields) - 1)})"


class SqliteTables(Transaction):
    _LAST_ANCHORED_POSITION = """
        SELECT max(position) FROM anchor_leaves INDEXED BY anchor_leaves_by_agent
        WHERE log = ? AND agent = ? AND position < ?"""

    def __init__(self, connection: apsw.Connection) -> None:
        self.connection = connection
        # The upper levels of the trees, which most proofs share and which never change.
        self._upper_hashes: dict[tuple[int, int], bytes] = {}

    def _rows(self, sql: str, *values: Any) -> list[Any]:
        try:
            return self.connection.execute(sql, values).fetchall()
        except UnicodeEncodeError as error:
            raise not_unicode(error) from None

    def all_rows(self, table: str) -> Iterable[tuple[Any, ...]]:
        return self.connection.execute(f"SELECT {', '.join(COLUMNS[table])} FROM {table}")

    def add_rows(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        placeholders = ", ".join("?" * len(COLUMNS[table]))
        self.connection.executemany(f"INSERT INTO {table} VALUES ({placeholders})", rows)

    def hashes(self, agent: int, position: int) -> bytes | None:
        found = self._upper_hashes.get((agent, position))
        if found is None:
            found = super().hashes(agent, position)
            # Only a reader may keep them: what a writer sees can still be rolled back.
            if found and (position + 1) % _CACHED_SUBTREE == 0 and self.connection.readonly("main"):
                if len(self._upper_hashes) >= _MOST_CACHED:
                    self._upper_hashes.clear()
                self._upper_hashes[agent, position] = found
        return found

    def authors(self, ids: Iterable[tuple[bytes, int]]) -> list[tuple[bytes, int, int]]:
        sql = "SELECT record_id, owner, agent FROM entries WHERE record_id = ? AND owner = ?"
        rows: list[Any] = self.connection.executemany(sql, ids).fetchall()
        return rows

    def cycle(self, agent: int, session_id: str) -> list[Entry]:
        return self._entries("WHERE agent = ? AND session_id = ? ORDER BY step", agent, session_id)

    def cycle_length(self, agent: int, session_id: str) -> int:
        sql = "SELECT max(step) + 1 FROM entries WHERE agent = ? AND session_id = ?"
        return self._value(sql, agent, session_id) or 0

    def expect(self, records: Sequence[Expected]) -> None:
        """A read costs no round trip here."""

    def add_entries(self, entries: Sequence[Entry]) -> None:
        self.connection.executemany(_ADD_ENTRY, entries)

    def add_checkpoints(self, checkpoints: Sequence[tuple[int, int, str]]) -> None:
        self.connection.executemany("INSERT INTO checkpoints VALUES (?, ?, ?)", checkpoints)

    def put_content(self, owner: int, sha256: str, media_type: str, data: bytes) -> None:
        sql = """
            INSERT INTO content VALUES (?1, ?2, ?3, length(?4), ?4)
            ON CONFLICT (sha256, owner) DO UPDATE SET data = ?4 WHERE data IS NULL"""
        self.connection.execute(sql, (owner, sha256, media_type, data))
