"""Listing Sessions with what each has cost, and the values that a filter can take."""

import sys

from msgspec import Struct

from tracekeep.errors import InvalidInputError
from tracekeep.model.facts import BRANCH
from tracekeep.model.ids import FIRST_LEDGER_SESSION, LEDGER
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.scope import Scope
from tracekeep.query.sessions import LATEST_FIRST, NO_CYCLE, NO_RETELLING, Session, select_sessions
from tracekeep.query.totals.sums import SESSION_OF_CHUNK

TALLY_KINDS = {"tool": "tool", "program": "program", "edited": "file"}
_HAS_PARENT = """s.delegated_key NOT NULL
    AND EXISTS (SELECT 1 FROM _sessions WHERE key = s.delegated_key AND runtime = s.runtime)"""
_MOST_SESSIONS = 50
_NAMES = {
    "project": """SELECT project FROM _sessions WHERE project NOT NULL
        GROUP BY 1 ORDER BY max(last_active_at) DESC""",
    "branch": f"""SELECT value FROM _session_facts WHERE kind = '{BRANCH}'
        GROUP BY 1 ORDER BY max(occurred_at) DESC""",
    "runtime": "SELECT DISTINCT runtime FROM _sessions ORDER BY 1",
    "origin": "SELECT DISTINCT origin FROM _sessions ORDER BY 1",
    "model": "SELECT DISTINCT model FROM _spending WHERE model NOT NULL ORDER BY 1",
    "tool": """SELECT name FROM (SELECT name, max(count) AS most FROM main._totals
        WHERE kind = 'tool' GROUP BY name COLLATE NOCASE) ORDER BY most DESC""",
    "agent": f"SELECT DISTINCT name FROM _sessions WHERE runtime = '{LEDGER}' AND name NOT NULL",
}


class SessionList(Struct):
    sessions: list[Session]
    total: int
    complete: bool
    # The ledger's decision cycles that fit too, and are listed only as the runtime "ledger".
    cycles: int = 0
    # The subagents that fit too, if they were left out.
    subagents: int = 0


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
    tallied = scope.filters.keys() & TALLY_KINDS
    for name in tallied:
        named = tallied_as(db, name, scope.filters[name])
        users = f"SELECT {SESSION_OF_CHUNK} FROM main._tallies WHERE {named}"
        where.add(f"s.session_id IN ({users})", *named.bindings)
    if parent is not None:
        key = "SELECT key FROM _sessions WHERE session_id = ?"
        where.add(f"({key}) IN (s.forked_key, s.delegated_key)", parent)
    # These filters may single out a cycle or a subagent, which must then be listed.
    singled_out = tallied or parent is not None or "session" in scope.filters
    if "runtime" not in scope.filters:
        where.add(NO_RETELLING)
    left_out = 0
    if not (cycles or singled_out or "runtime" in scope.filters):
        left_out = _count(db, where, f"session_id >= {FIRST_LEDGER_SESSION}")
    if left_out:  # An agent makes so many cycles that they would bury all else.
        where.add("+s.session_id < ?", FIRST_LEDGER_SESSION)
    total, under = _count(db, where), 0
    if not (subagents or singled_out):
        # Two counts that indexes answer are quicker than one that reads every row.
        under = _count(db, where, _HAS_PARENT)
        total -= under
        where.add(f"NOT ({_HAS_PARENT})")
    page = f"{where} {LATEST_FIRST} LIMIT ? OFFSET ?"
    found = select_sessions(db, page, *where.bindings, limit or -1, offset)
    for session in found:
        session.file_use = scope.file_uses.get(session.session_id)
    return SessionList(found, total, offset + len(found) >= total, left_out, under)


def tallied_as(db: IndexReader, by: str, name: str) -> Conditions:
    """Conditions on the rows of `main._tallies`, for a filter of `TALLY_KINDS`."""
    where = Conditions()
    named, bindings = db.tally_is(name, "NOCASE" if by == "tool" else "BINARY")
    where.add(f"kind = ? AND {named}", TALLY_KINDS[by], *bindings)
    return where


def count_sessions(db: IndexReader, scope: Scope) -> tuple[int, int]:
    """How many `list_sessions` has, and how many cycles besides."""
    found = list_sessions(db, scope, limit=1, offset=sys.maxsize)
    return found.total, found.cycles


def _count(db: IndexReader, where: Conditions, also: str = "") -> int:
    clauses = " AND ".join(str(each) for each in (where, also) if each)
    query = "SELECT count(*) FROM _sessions AS s" + (f" WHERE {clauses}" if clauses else "")
    return int(db.execute(query, where.bindings).get)


def sessions_beginning(db: IndexReader, prefix: str) -> list[Session]:
    begins = "native_id >= ?1 AND native_id < ?1 || char(1114111)"
    latest = f"ORDER BY last_active_at DESC LIMIT {_MOST_SESSIONS}"
    return select_sessions(db, f"{begins} AND {NO_CYCLE} {latest}", prefix)


def names(db: IndexReader, kind: str) -> list[str]:
    if kind not in _NAMES:
        raise InvalidInputError(f"there are names of {', '.join(_NAMES)}; not of {kind!r}")
    found = [name for (name,) in db.execute(_NAMES[kind])]
    return db.tally_names(kind, found, Conditions()) if kind == "tool" else found
