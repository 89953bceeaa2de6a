"""Listing Sessions, and what each has cost."""

from msgspec import Struct

from tracekeep.index.summaries import CHUNK
from tracekeep.model.ids import FIRST_LEDGER_SESSION, STRIDE
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.scope import Scope
from tracekeep.query.sessions import LATEST_FIRST, Session, select_sessions
from tracekeep.query.totals.sums import SESSION_OF_CHUNK

_CHUNKS = STRIDE // CHUNK
_TALLY_KINDS = {"tool": "tool", "program": "program", "edited": "file"}
_HAS_PARENT = """s.delegated_key NOT NULL
    AND EXISTS (SELECT 1 FROM _sessions WHERE key = s.delegated_key AND runtime = s.runtime)"""


class SessionList(Struct):
    sessions: list[Session]
    total: int
    complete: bool
    # The ledger's decision cycles that fit too, and are listed only as the runtime "ledger".
    cycles: int = 0


class Spent(Struct):
    """By a Session's own model calls."""

    models: list[str]
    input: int
    output: int
    # None unless all have a price.
    cost_usd: float | None


def list_sessions(
    db: IndexReader,
    scope: Scope,
    limit: int = 0,
    offset: int = 0,
    *,
    subagents: bool = True,
    parent: int | None = None,
    cycles: bool = False,
) -> SessionList:
    """The Sessions whose life overlaps the scope's time, the latest first."""
    where, (since, until) = scope.sessions(db), scope.span()
    where.within("s.last_active_at", (since, None))
    where.within("s.created_at", (None, until))
    tallied = scope.filters.keys() & _TALLY_KINDS
    for name in tallied:
        named, bindings = db.tally_is(scope.filters[name], "NOCASE" if name == "tool" else "BINARY")
        users = f"SELECT {SESSION_OF_CHUNK} FROM main._tallies WHERE kind = ? AND {named}"
        where.add(f"s.session_id IN ({users})", _TALLY_KINDS[name], *bindings)
    if parent is not None:
        key = "SELECT key FROM _sessions WHERE session_id = ?"
        where.add(f"({key}) IN (s.forked_key, s.delegated_key)", parent)
    # These filters may single out a cycle or a subagent, which must then be listed.
    singled_out = tallied or parent is not None or "session" in scope.filters
    left_out = 0
    if not (cycles or singled_out or "runtime" in scope.filters):
        left_out = _count(db, where, f"session_id >= {FIRST_LEDGER_SESSION}")
    if left_out:  # An agent makes so many cycles that they would bury all else.
        where.add("+s.session_id < ?", FIRST_LEDGER_SESSION)
    total = _count(db, where)
    if not (subagents or singled_out):
        # Two counts that indexes answer are quicker than one that reads every row.
        total -= _count(db, where, _HAS_PARENT)
        where.add(f"NOT ({_HAS_PARENT})")
    page = f"{where} {LATEST_FIRST} LIMIT ? OFFSET ?"
    found = select_sessions(db, page, *where.bindings, limit or -1, offset)
    return SessionList(found, total, offset + len(found) >= total, left_out)


def _count(db: IndexReader, where: Conditions, also: str = "") -> int:
    clauses = " AND ".join(str(each) for each in (where, also) if each)
    query = "SELECT count(*) FROM _sessions AS s" + (f" WHERE {clauses}" if clauses else "")
    return int(db.execute(query, where.bindings).get)


def read_spent(db: IndexReader, session_ids: list[int]) -> dict[int, Spent]:
    rows = db.execute(
        f"""SELECT value, group_concat(DISTINCT model), sum(input), sum(output),
            iif(sum(unpriced_calls), NULL, sum(cost_usd))
        FROM json_each(?) CROSS JOIN _spending
            ON chunk BETWEEN value * {_CHUNKS} AND (value + 1) * {_CHUNKS} - 1 GROUP BY value""",
        (str(session_ids),),
    )
    return {each: Spent(models.split(",") if models else [], *sums) for each, models, *sums in rows}
