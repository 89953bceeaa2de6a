"""The values that the index has for a filter, to complete what has been typed."""

from tracekeep.errors import InvalidInputError
from tracekeep.model.ids import LEDGER
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.sessions import NO_CYCLE, Session, select_sessions

_MOST_SESSIONS = 50
_NAMES = {
    "project": """SELECT working_directory FROM _sessions WHERE working_directory NOT NULL
        GROUP BY 1 ORDER BY max(last_active_at) DESC""",
    "runtime": "SELECT DISTINCT runtime FROM _sessions ORDER BY 1",
    "origin": "SELECT DISTINCT origin FROM _sessions ORDER BY 1",
    "model": "SELECT DISTINCT model FROM _spending WHERE model NOT NULL ORDER BY 1",
    "tool": "SELECT name FROM main._totals WHERE kind = 'tool' ORDER BY count DESC",
    "agent": f"SELECT DISTINCT name FROM _sessions WHERE runtime = '{LEDGER}' AND name NOT NULL",
}


def sessions_beginning(db: IndexReader, prefix: str) -> list[Session]:
    begins = "native_id >= ?1 AND native_id < ?1 || char(1114111)"
    latest = f"ORDER BY last_active_at DESC LIMIT {_MOST_SESSIONS}"
    return select_sessions(db, f"{begins} AND {NO_CYCLE} {latest}", prefix)


def names(db: IndexReader, kind: str) -> list[str]:
    if kind not in _NAMES:
        raise InvalidInputError(f"there are names of {', '.join(_NAMES)}; not of {kind!r}")
    found = [name for (name,) in db.execute(_NAMES[kind])]
    return db.tally_names(kind, found, Conditions()) if kind == "tool" else found
