"""Listing Sessions: all at once, or a page at a time with what each has cost."""

import apsw
from msgspec import Struct

from tracekeep.index.summaries import CHUNK
from tracekeep.model.ids import FIRST_LEDGER_SESSION, STRIDE
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.scope import Scope
from tracekeep.query.sessions import LATEST_FIRST, Session, select_sessions
from tracekeep.query.totals.sums import SESSION_OF_CHUNK

_CHUNKS = STRIDE // CHUNK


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


class Listing(Struct):
    sessions: list[Session]
    spent: dict[int, Spent]
    total: int
    # Decision cycles that were left out.
    cycles: int


class Choice(Struct):
    """Which of a scope's Sessions to list."""

    subagents: bool = False
    # The id of the Session that they were forked from or launched by.
    parent: int | None = None
    # A tool, program or edited file as `stats` names it, by its kind.
    used: dict[str, str] = {}


def _active_in(db: apsw.Connection, scope: Scope) -> Conditions:
    """The scope's Sessions whose life overlaps its time."""
    where, (since, until) = scope.sessions(db), scope.span()
    where.within("s.last_active_at", (since, None))
    where.within("s.created_at", (None, until))
    return where


def leave_out_cycles(db: apsw.Connection, where: Conditions) -> int:
    """Return how many there were. An agent makes so many that they would bury all else."""
    query = f"SELECT count(*) FROM _sessions AS s WHERE session_id >= ? AND {where}"
    if cycles := int(db.execute(query, [FIRST_LEDGER_SESSION, *where.bindings]).get):
        where.add("+s.session_id < ?", FIRST_LEDGER_SESSION)
    return cycles


def list_sessions(
    db: apsw.Connection, scope: Scope, limit: int = 0, *, cycles: bool = True
) -> SessionList:
    where = _active_in(db, scope)
    left_out = 0 if cycles or scope.runtime else leave_out_cycles(db, where)
    total = db.execute(f"SELECT count(*) FROM _sessions AS s WHERE {where}", where.bindings).get
    found = select_sessions(db, f"{where} {LATEST_FIRST} LIMIT ?", *where.bindings, limit or -1)
    return SessionList(found, total, len(found) == total, left_out)


def read_listing(db: IndexReader, scope: Scope, choice: Choice, offset: int, limit: int) -> Listing:
    """The latest first. A subagent is listed if asked for, or if its parent is not indexed."""
    where = _active_in(db, scope)
    for kind, name in choice.used.items():
        named, bindings = db.tally_is(name)
        users = f"SELECT {SESSION_OF_CHUNK} FROM main._tallies WHERE kind = ? AND {named}"
        where.add(f"s.session_id IN ({users})", kind, *bindings)
    asked_for = scope.runtime or choice.used or choice.parent is not None
    cycles = 0 if asked_for else leave_out_cycles(db, where)
    nested = "0"
    if choice.parent is not None:
        key = "SELECT key FROM _sessions WHERE session_id = ?"
        where.add(f"({key}) IN (s.forked_key, s.delegated_key)", choice.parent)
    elif not (choice.subagents or choice.used):
        parent = "SELECT 1 FROM _sessions WHERE key = s.delegated_key AND runtime = s.runtime"
        nested = f"s.delegated_key NOT NULL AND EXISTS ({parent})"
    # Two counts that indexes answer are quicker than one that reads every row.
    count = "SELECT count(*) FROM _sessions AS s" + f" WHERE {where}" * bool(where)
    hidden = f"SELECT count(*) FROM _sessions AS s WHERE {where} AND {nested}"
    total = db.execute(f"SELECT ({count}) - ({hidden})", where.bindings * 2).get
    where.add(f"NOT ({nested})")
    found = select_sessions(
        db, f"{where} {LATEST_FIRST} LIMIT ? OFFSET ?", *where.bindings, limit, offset
    )
    return Listing(found, read_spent(db, [each.session_id for each in found]), total, cycles)


def read_spent(db: IndexReader, session_ids: list[int]) -> dict[int, Spent]:
    rows = db.execute(
        f"""SELECT value, group_concat(DISTINCT model), sum(input), sum(output),
            iif(sum(unpriced_calls), NULL, sum(cost_usd))
        FROM json_each(?) CROSS JOIN _spending
            ON chunk BETWEEN value * {_CHUNKS} AND (value + 1) * {_CHUNKS} - 1 GROUP BY value""",
        (str(session_ids),),
    )
    return {each: Spent(models.split(",") if models else [], *sums) for each, models, *sums in rows}
