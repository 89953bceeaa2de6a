"""Choosing what of a Session to show: some Loops, or the Items around one."""

import re
from collections.abc import Iterable

import apsw

from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.model import roles
from tracekeep.model.ids import STRIDE, id_range
from tracekeep.query.conditions import Conditions
from tracekeep.query.sessions import Session

LoopChoice = int | str | Iterable[int]

_RANGE = r"(\d{1,9})(?:(-|\.\.)(\d{1,9})?)?|-(\d{1,9})|last"


def chosen_loops(db: apsw.Connection, session: Session, choice: LoopChoice) -> list[int]:
    """The ids of Loops given as `2`, `2-5`, `7-`, `-1` or `last`, with commas between."""
    if not isinstance(choice, str):
        choice = ",".join(map(str, [choice] if isinstance(choice, int) else choice))
    query = f"SELECT loop_id % {STRIDE} FROM _loops WHERE loop_id BETWEEN ? AND ?"
    present = [position for (position,) in db.execute(query, id_range(session.session_id))]
    chosen: set[int] = set()
    for part in choice.lower().replace(" ", "").split(","):
        if not (written := re.fullmatch(_RANGE, part)):
            raise InvalidInputError(f"{part!r} names no Loops. Write 2, 2-5, 7-, -1 or last.")
        first, dash, last, from_end = written.groups()
        if first is None:
            found = present[::-1][int(from_end or 1) - 1 : int(from_end or 1)]
        else:
            end = int(last or STRIDE) if dash else int(first)
            found = [position for position in present if int(first) <= position <= end]
        if not found:
            held = f"Loops {present[0]} to {present[-1]}" if present else "no Loops"
            raise NotFoundError(f"there is no Loop {part}: {session.short_id} has {held}")
        chosen.update(found)
    return [session.session_id * STRIDE + position for position in sorted(chosen)]


def chosen_items(
    db: apsw.Connection,
    session: Session,
    loops: LoopChoice | None,
    around: int | None,
    context: int,
    *,
    framed: bool = False,
) -> Conditions:
    """Conditions on `_items`."""
    where, (first, last) = Conditions(), id_range(session.session_id)
    if loops is not None and around is not None:
        raise InvalidInputError("choose Loops or an Item to show the context of, not both")
    if loops is not None:
        where.among("loop_id", chosen_loops(db, session, loops))
    if around is not None:
        known = "SELECT 1 FROM _items WHERE item_id = ?"
        if not (first <= around <= last and db.execute(known, (around,)).get):
            raise NotFoundError(f"{session.short_id} has no Item {around}")
        near = max(around - context, first), min(around + context, last)
        if framed:
            ids = "SELECT item_id FROM main._items WHERE item_id BETWEEN ? AND ?"
            found = [item_id for (item_id,) in db.execute(ids, near)]
            where.among("item_id", [*found, *frame_of(db, around)])
        else:
            where.add("item_id BETWEEN ? AND ?", *near)
    return where


def frame_of(db: apsw.Connection, item_id: int) -> list[int]:
    """The request of the Item's Loop, and its answer or else the agent's last words in it."""
    found = db.execute(
        f"""SELECT min(item_id) FILTER (WHERE role IN {(roles.REQUEST, roles.DELEGATION)}),
            coalesce(max(item_id) FILTER (WHERE role = '{roles.FINAL_ANSWER}'),
                max(item_id) FILTER (WHERE role = '{roles.COMMENTARY}'))
        FROM main._items WHERE loop_id = (SELECT loop_id FROM main._items WHERE item_id = ?)""",
        (item_id,),
    ).get
    return [each for each in found if each]
