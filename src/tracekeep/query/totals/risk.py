"""Risky calls, which indexing has marked, and Sessions that ran with permissions off."""

from collections import Counter
from typing import Any

from msgspec import Struct

from tracekeep.index.relations import DUPLICATE
from tracekeep.model import risks
from tracekeep.model.facts import PERMISSION_MODE
from tracekeep.model.text import first_words
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.results import results_of
from tracekeep.query.scope import Scope
from tracekeep.query.sessions import sessions_by_id

_COMMAND_LENGTH = 300
# In which nothing is asked, and no sandbox of the runtime's stands in for that.
_MODES_OFF = (
    "bypassPermissions",
    "never, danger-full-access",
    "never, external-sandbox",
    "on-failure, danger-full-access",
    "allow-all",
    "yolo",
)


class RiskyCall(Struct):
    kinds: list[str]
    session: str
    short_id: str
    item_id: int
    record_id: int
    occurred_at: int | None
    # Its first words, on one line.
    command: str
    # Whether it was not allowed to run, and whether the runtime reported it as failed.
    refused: bool
    failed: bool


class UnguardedSession(Struct):
    session: str
    short_id: str
    title: str | None
    runtime: str
    # In the runtime's words, with the Record that states it.
    permission_mode: str
    record_id: int
    last_active_at: int | None


class Risk(Struct):
    # The number of calls of each kind, refused ones included. A call may be of several.
    counts: dict[str, int]
    total_calls: int
    # Both lists have the latest first.
    calls: list[RiskyCall]
    total_permissions_off: int
    permissions_off: list[UnguardedSession]

    @property
    def complete(self) -> bool:
        listed = len(self.calls), len(self.permissions_off)
        return listed == (self.total_calls, self.total_permissions_off)


def read_risk(db: IndexReader, scope: Scope, page: slice) -> Risk:
    where = scope.rows(db)
    calls: list[Any] = db.execute(
        f"""SELECT risks, session_id, item_id, record_id, occurred_at FROM main._items
        WHERE risks NOT NULL AND inherited != {DUPLICATE} AND {where}
        ORDER BY occurred_at DESC, item_id DESC""",
        where.bindings,
    ).fetchall()
    counts = Counter(kind for call in calls for kind in call[0].split())
    unguarded = _permissions_off(db, scope)
    return Risk(
        {kind: counts[kind] for kind in risks.ALL},
        len(calls),
        _risky_calls(db, calls[page]),
        len(unguarded),
        _unguarded_sessions(db, unguarded[page]),
    )


def _risky_calls(db: IndexReader, rows: list[Any]) -> list[RiskyCall]:
    sessions = sessions_by_id(db, (row[1] for row in rows))
    results = results_of(db, (row[2] for row in rows))
    calls = []
    for kinds, session_id, item_id, record_id, at in rows:
        session, result = sessions[session_id], results.get(item_id)
        command = first_words(db.item_text(item_id) or "", _COMMAND_LENGTH)
        names = kinds.split(), session.native_id, session.short_id
        ending = (result.refused, result.failed) if result else (False, False)
        calls.append(RiskyCall(*names, item_id, record_id, at, command, *ending))
    return calls


def _permissions_off(db: IndexReader, scope: Scope) -> list[Any]:
    """The Sessions in which such a mode held at some time in the scope."""
    (since, until), where = scope.span(), scope.sessions(db)
    changed_at = f"""(SELECT min(occurred_at) FROM main._session_facts
        WHERE session_id = f.session_id AND position > f.position AND kind = '{PERMISSION_MODE}')"""
    where.within(f"coalesce({changed_at}, s.last_active_at)", (since, None))
    where.within("coalesce(f.occurred_at, s.created_at)", (None, until))
    return db.execute(
        f"""SELECT f.session_id, value, min(record_id)
        FROM main._session_facts AS f CROSS JOIN _sessions AS s USING (session_id)
        WHERE kind = '{PERMISSION_MODE}' AND value IN (SELECT value FROM json_each(?)) AND {where}
        GROUP BY 1 ORDER BY last_active_at DESC, 1 DESC""",
        (Conditions.listed(_MODES_OFF), *where.bindings),
    ).fetchall()


def _unguarded_sessions(db: IndexReader, rows: list[Any]) -> list[UnguardedSession]:
    sessions = sessions_by_id(db, (row[0] for row in rows))
    found = []
    for session_id, mode, record_id in rows:
        each = sessions[session_id]
        names = each.native_id, each.short_id, each.title, each.runtime
        found.append(UnguardedSession(*names, mode, record_id, each.last_active_at))
    return found
