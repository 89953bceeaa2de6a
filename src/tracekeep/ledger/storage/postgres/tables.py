"""The statements that are PostgreSQL's own. They spare an append its round trips."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import count
from typing import Any, TypeVar, cast

from tracekeep.ledger.anchors.guard import FINDINGS
from tracekeep.ledger.storage.postgres.database import Connection
from tracekeep.ledger.storage.store import (
    COLUMNS,
    LEDGER_ID,
    AgentRow,
    Entry,
    Expected,
    Transaction,
)

T = TypeVar("T")

_NUMBERED = {"keys": "number", "owners": "number", "agents": "number", "entries": "sequence"}
_TEXTS = {"verifier_key", "name", "agent_id", "public_key", "session_id", "note", "sha256"}
_TEXTS |= {"media_type", "log", "target", "kind"}
_NUMBERS = {"number", "owner", "agent", "sequence", "position", "step", "logged_at", "size"}
_NUMBERS |= {"notice", "entry", "time"}

# `agent + 0` keeps the planner from reading the agent's whole Trace by its other index.
_IN_CYCLE = """
    hashtextextended(session_id, agent) = hashtextextended({1}, {0})
    AND agent + 0 = {0} AND session_id = {1}"""
_CYCLE_LENGTH = f"SELECT step + 1 FROM entries WHERE {_IN_CYCLE} ORDER BY step DESC LIMIT 1"
# Ids come as one string of bytes, which is far quicker to send than an array.
_AUTHORS = """
    SELECT found.* FROM generate_series(1, length({0}), 16) AS at, LATERAL (
        SELECT record_id, owner, agent FROM entries
        WHERE record_id = substr({0}, at, 16) OFFSET 0
    ) AS found"""
# All that a plain append reads, in one row.
_EXPECTED = f"""
    SELECT
        ARRAY(SELECT verifier_key FROM keys ORDER BY number),
        (SELECT value FROM settings WHERE name = '{FINDINGS}'),
        ARRAY(
            SELECT ROW(agents.*, last.size, last.note) FROM agents LEFT JOIN LATERAL (
                SELECT size, note FROM checkpoints WHERE agent = number ORDER BY size DESC LIMIT 1
            ) AS last ON true WHERE agent_id = ANY($1)
        ),
        ARRAY(
            SELECT (
                SELECT ({_CYCLE_LENGTH.format("number", "cycle")})
                FROM agents WHERE agent_id = author
            ) FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS given (author, cycle, place)
            ORDER BY place
        ),
        ARRAY(SELECT ROW(record_id, owner, agent) FROM ({_AUTHORS.format("$3")}) AS authors)"""


@cache
def _numbered(sql: str) -> str:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)


@cache
def _types(columns: tuple[str, ...]) -> list[str]:
    return ["text" if one in _TEXTS else "int8" if one in _NUMBERS else "bytea" for one in columns]


class PostgresTables(Transaction):
    """One transaction or snapshot."""

    def __init__(self, connection: Connection) -> None:
        self._cursor = connection.cursor(binary=True)
        # What `expect` fetched, by method and arguments. It holds until the first write.
        self._known: dict[tuple[Any, ...], Any] = {}

    def _rows(self, sql: str, *values: Any) -> list[Any]:
        if not sql.lstrip().startswith("SELECT"):
            self._known = {}
        cursor = self._cursor.execute(_numbered(sql), values, prepare=True)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def all_rows(self, table: str) -> Iterator[tuple[Any, ...]]:
        columns = COLUMNS[table]
        sql = f"COPY {table} ({', '.join(columns)}) TO STDOUT (FORMAT binary)"
        with self._cursor.copy(sql) as copy:
            copy.set_types(_types(columns))
            yield from copy.rows()

    def add_rows(self, table: str, rows: Iterable[Sequence[Any]], skip: int = 0) -> None:
        self._known, columns = {}, COLUMNS[table][skip:]
        sql = f"COPY {table} ({', '.join(columns)}) FROM STDIN (FORMAT binary)"
        with self._cursor.copy(sql) as copy:
            copy.set_types(_types(columns))
            for row in rows:
                copy.write_row(row[skip:])

    def expect(self, records: Sequence[Expected]) -> None:
        cycles = list({(one.agent_id, one.fields["session_id"]) for one in records})
        ids = {key for one in records for key in (one.record_id, *one.links)}
        if not cycles:
            return
        columns = map(list, zip(*cycles, strict=True))
        keys, findings, agents, lengths, authors = self._rows(_EXPECTED, *columns, b"".join(ids))[0]
        known = self._known = {("keys",): keys, ("authors",): (ids, authors)}
        known["setting", FINDINGS] = findings
        for *fields, size, note in agents:
            agent = AgentRow._make(fields)
            known["agent", agent.agent_id] = agent
            known["checkpoint", agent.number, None] = (size, note) if note else None
        for (agent_id, session_id), length in zip(cycles, lengths, strict=True):
            if found := known.setdefault(("agent", agent_id), None):
                known["cycle", found.number, session_id] = length or 0

    def _recalled(self, key: tuple[Any, ...], read: Callable[..., T], *arguments: Any) -> T:
        return cast(T, self._known[key]) if key in self._known else read(*arguments)

    def keys(self) -> list[str]:
        return self._recalled(("keys",), super().keys)

    def setting(self, name: str) -> bytes | None:
        return self._recalled(("setting", name), super().setting, name)

    def agent_with_id(self, agent_id: str) -> AgentRow | None:
        return self._recalled(("agent", agent_id), super().agent_with_id, agent_id)

    def checkpoint(self, agent: int, size: int | None = None) -> tuple[int, str] | None:
        return self._recalled(("checkpoint", agent, size), super().checkpoint, agent, size)

    def authors(self, ids: Iterable[tuple[bytes, int]]) -> list[tuple[bytes, int, int]]:
        wanted = set(ids)
        keys = {key for key, _ in wanted}
        fetched, rows = self._known.get(("authors",), (set(), []))
        if not keys <= fetched:
            rows = self._rows(_AUTHORS.format("$1"), b"".join(keys))
        return [row for row in rows if row[:2] in wanted]

    def cycle(self, agent: int, session_id: str) -> list[Entry]:
        clause = f"WHERE {_IN_CYCLE.format('$1', '$2')} ORDER BY step"
        return self._entries(clause, agent, session_id)

    def cycle_length(self, agent: int, session_id: str) -> int:
        known: int | None = self._known.get(("cycle", agent, session_id))
        if known is not None:
            return known
        return self._value(_CYCLE_LENGTH.format("$1", "$2"), agent, session_id) or 0

    def add_entries(self, entries: Sequence[Entry]) -> None:
        self.add_rows("entries", entries, skip=1)

    def add_checkpoints(self, checkpoints: Sequence[tuple[int, int, str]]) -> None:
        # One trip, where COPY takes two.
        sql = "INSERT INTO checkpoints SELECT * FROM unnest(?::int8[], ?::int8[], ?::text[])"
        self._rows(sql, *map(list, zip(*checkpoints, strict=True)))

    def put_content(self, owner: int, sha256: str, media_type: str, data: bytes) -> None:
        sql = "INSERT INTO content VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING true"
        if not self._value(sql, owner, sha256, media_type, len(data), data):
            held = self.content(sha256, owner)
            if held and held.erased:
                self._rows("SELECT restore_content(?, ?, ?)", owner, sha256, data)

    def is_unused(self) -> bool:
        """A server that was started here has made a key, which has signed nothing."""
        return not self._rows("SELECT 1 FROM owners LIMIT 1")

    def clear(self) -> None:
        self._rows("DELETE FROM keys")
        self._rows("DELETE FROM settings WHERE name != ?", LEDGER_ID)

    def resume_numbering(self) -> None:
        """Go on after rows that were copied in with their numbers."""
        for table, column in _NUMBERED.items():
            counter = f"pg_get_serial_sequence('{table}', '{column}')"
            self._rows(f"SELECT setval({counter}, max({column})) FROM {table}")
