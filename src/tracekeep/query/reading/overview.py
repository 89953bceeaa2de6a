"""An overview of a Session: its timeline, its Loops and its family, each of a bounded size."""

from itertools import pairwise
from typing import Any

from msgspec import Struct

from tracekeep.model import roles
from tracekeep.model.ids import STRIDE, id_range
from tracekeep.query.connection import IndexReader
from tracekeep.query.reading.transcript import Relative
from tracekeep.query.sessions import Session, sessions_by_id
from tracekeep.query.totals.spent import Spent, read_spent

_STRETCHES = 64
_LOOPS = 16
_RELATIVES = 24
_GENERATIONS = 6


class Stretch(Struct):
    """Consecutive Items, from `first` up to but not including `stop`."""

    first: int
    stop: int
    started_at: int | None
    milliseconds: int
    starts_loop: bool
    # The first of its calls that failed.
    failed_call: int | None


class LoopLine(Struct):
    position: int
    outcome: str | None
    inherited: bool
    active: bool
    request: str | None


class Overview(Struct):
    spent: Spent | None
    timeline: list[Stretch]
    # Those around the page.
    loops: list[LoopLine]
    # Its ancestors, itself and its first descendants, each after its parent. Empty if it is alone.
    family: list[Relative]
    family_complete: bool
    # For a subagent, the id of the call in its parent that launched it.
    launched_at: int | None = None


def read_overview(db: IndexReader, session: Session, near_loop: int) -> Overview:
    spent = read_spent(db, [session.session_id]).get(session.session_id)
    loops = _loops_near(db, session, near_loop)
    return Overview(
        spent, _timeline(db, session), loops, *_family(db, session), _launch(db, session)
    )


def _launch(db: IndexReader, session: Session) -> int | None:
    found: int | None = db.execute(
        """SELECT min(coalesce(i.call_item_id, i.item_id)) FROM main._sessions AS s
        CROSS JOIN main._sessions AS p ON p.runtime = s.runtime AND p.key = s.delegated_key
        CROSS JOIN main._items AS i ON i.other_session = s.key AND +i.session_id = p.session_id
        WHERE s.session_id = ?""",
        (session.session_id,),
    ).get
    return found


def _timeline(db: IndexReader, session: Session) -> list[Stretch]:
    low, high = id_range(session.session_id)
    last = db.execute("SELECT max(item_id) FROM _items WHERE item_id BETWEEN ? AND ?", (low, high))
    if (end := last.get) is None:
        return []
    length = (end - low) // _STRETCHES + 1
    # Two index lookups for each stretch, however many Items it has.
    rows: list[Any] = db.execute(
        """SELECT item_id, occurred_at,
            (SELECT loop_id FROM _items WHERE item_id = min(i.item_id + ?2 - 1, ?3)),
            (SELECT min(+call_item_id) FROM _items WHERE failed
                AND +call_item_id BETWEEN +i.item_id AND i.item_id + ?2 - 1)
        FROM json_each(?1) CROSS JOIN _items AS i ON item_id = value""",
        (str(list(range(low, end + 1, length))), length, end),
    ).fetchall()
    stretches, running = [], None
    rows.append((end + 1, session.last_active_at))
    for (first, at, loop_id, failed), (stop, until, *_) in pairwise(rows):
        took = max(until - at, 0) if at and until else 0
        stretches.append(Stretch(first, stop, at, took, loop_id not in (None, running), failed))
        running = loop_id or running
    return stretches


def _loops_near(db: IndexReader, session: Session, position: int) -> list[LoopLine]:
    low, high = id_range(session.session_id)
    start = max(min(position - _LOOPS // 4, session.loops - _LOOPS), 0)
    rows: list[Any] = db.execute(
        f"""SELECT loop_id % {STRIDE}, outcome, inherited, active,
            (SELECT item_id FROM (SELECT item_id, role FROM _items WHERE loop_id = l.loop_id
                    AND text_bytes AND tool_name IS NULL ORDER BY item_id LIMIT 12)
                WHERE role IN {(*roles.CONVERSATION, roles.DELEGATION)} LIMIT 1)
        FROM _loops AS l WHERE loop_id BETWEEN ? AND ?
            AND EXISTS (SELECT 1 FROM _items WHERE loop_id = l.loop_id) LIMIT {_LOOPS}""",
        (low + start, high),
    ).fetchall()
    return [
        LoopLine(position, outcome, bool(inherited), bool(active), said and db.item_text(said))
        for position, outcome, inherited, active, said in rows
    ]


def _family(db: IndexReader, session: Session) -> tuple[list[Relative], bool]:
    line = [session.session_id]
    while len(line) < _GENERATIONS:
        parent = db.execute(
            """SELECT p.session_id FROM _sessions AS s JOIN _sessions AS p ON p.runtime = s.runtime
                AND p.key = coalesce(s.delegated_key, s.forked_key) WHERE s.session_id = ?""",
            (line[0],),
        ).get
        if parent is None or parent in line:
            break
        line.insert(0, parent)
    children = {parent: [child] for parent, child in pairwise(line)}
    known, level, complete = set(line), line[-1:], True
    while level and complete:
        rows: list[Any] = db.execute(
            """SELECT p.session_id, s.session_id FROM _sessions AS s CROSS JOIN _sessions AS p
                ON p.key = coalesce(s.delegated_key, s.forked_key) AND p.runtime = s.runtime
            WHERE coalesce(s.delegated_key, s.forked_key) IN (SELECT key FROM _sessions
                WHERE session_id IN (SELECT value FROM json_each(?))) AND s.runtime = ?
            ORDER BY s.created_at, s.session_id LIMIT ?""",
            (str(level), session.runtime, _RELATIVES),
        ).fetchall()
        new = [(parent, child) for parent, child in rows if child not in known]
        room = _RELATIVES - len(known)
        level, complete = [child for _, child in new[:room]], len(new) <= room
        known.update(level)
        for parent, child in new[:room]:
            children.setdefault(parent, []).append(child)
    if len(known) == 1:
        return [], True
    sessions, family, waiting = sessions_by_id(db, known), [], [(line[0], "", 0)]
    while waiting:
        session_id, parent_name, depth = waiting.pop()
        each = sessions[session_id]
        relation = "subagent" if each.delegated_from else "fork" if each.forked_from else ""
        family.append(Relative(each, relation, parent_name, depth))
        below = reversed(children.get(session_id, []))
        waiting += [(child, each.native_id, depth + 1) for child in below]
    return family, complete
