"""The names in the index that begin with what has been typed, each with a word about it."""

from contextlib import closing
from pathlib import Path

from tracekeep.query.connection import IndexReader
from tracekeep.query.sessions import select_sessions

Completions = dict[str, str | None]

_MOST_SESSIONS = 50
_NAMES = {
    "project": """SELECT working_directory FROM _sessions WHERE working_directory NOT NULL
        GROUP BY 1 ORDER BY max(last_active_at) DESC""",
    "runtime": "SELECT DISTINCT runtime FROM _sessions ORDER BY 1",
    "origin": "SELECT DISTINCT origin FROM _sessions ORDER BY 1",
    "model": "SELECT DISTINCT model FROM _spending WHERE model NOT NULL ORDER BY 1",
    "tool": "SELECT name FROM _totals WHERE kind = 'tool' ORDER BY count DESC",
    "agent": "SELECT DISTINCT name FROM _sessions WHERE runtime = 'ledger' AND name NOT NULL",
}


def session_ids(folder: Path, typed: str) -> Completions:
    """The latest first."""
    with closing(IndexReader(folder)) as db:
        found = select_sessions(
            db,
            "native_id >= ?1 AND native_id < ?1 || char(1114111) AND runtime != 'ledger'"
            " ORDER BY last_active_at DESC LIMIT ?2",
            typed,
            _MOST_SESSIONS,
        )
    return {
        each.short_id if len(typed) <= len(each.short_id) else each.native_id: (
            f"{each.runtime} {each.name or each.opening or ''}"
        )
        for each in found
    }


def names(folder: Path, kind: str) -> list[str]:
    """Those of every project, runtime, origin, model, tool or agent."""
    with closing(IndexReader(folder)) as db:
        return [name for (name,) in db.execute(_NAMES[kind])]
