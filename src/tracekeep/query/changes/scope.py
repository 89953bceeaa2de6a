"""Which edits are a Session's, or a Loop's."""

from collections.abc import Callable
from typing import Any

from tracekeep.model.ids import id_range
from tracekeep.query.changes.events import Event
from tracekeep.query.connection import IndexReader
from tracekeep.query.reading.excerpt import LoopChoice, chosen_loops
from tracekeep.query.sessions import Session

_LAUNCHER = """SELECT parent.session_id, child.key FROM main._sessions AS child
    JOIN main._sessions AS parent ON parent.key = child.delegated_key
        AND parent.runtime = child.runtime WHERE child.session_id = ?"""
_MENTIONS = """SELECT occurred_at, loop_id FROM main._items
    WHERE item_id BETWEEN ? AND ? AND other_session = ? ORDER BY item_id"""
_STARTS = """SELECT started_at, loop_id FROM main._loops WHERE loop_id BETWEEN ? AND ?
    ORDER BY loop_id"""


def chosen_edits(
    db: IndexReader, session: Session, family: list[int], loops: LoopChoice | None
) -> Callable[[Event], bool]:
    """A subagent's work belongs to the Loop that launched it, or else to the one then running."""
    if loops is None:
        return lambda event: event.session_id in family and not event.inherited
    chosen, ids = set(chosen_loops(db, session, loops)), id_range(session.session_id)
    starts = list[Any](db.execute(_STARTS, ids))
    launches = {}
    for member in family:
        parent, key = member, None
        for _ in family:  # Bounded, since parents may form a circle.
            if parent != session.session_id:
                parent, key = db.execute(_LAUNCHER, (parent,)).get or (session.session_id, None)
        launches[member] = list[Any](db.execute(_MENTIONS, (*ids, key)))[:1] or starts

    def is_chosen(event: Event) -> bool:
        if event.session_id == session.session_id:
            return event.loop_id in chosen
        marks = launches.get(event.session_id, [])
        begun = [mark for mark in marks if (mark[0] or 0) <= (event.occurred_at or 0)] or marks[:1]
        return bool(begun) and begun[-1][1] in chosen

    return is_chosen
