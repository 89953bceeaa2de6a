"""A Session's requests, a line for each."""

from typing import Any

from msgspec import Struct

from tracekeep.control_codes import plain
from tracekeep.model import roles
from tracekeep.model.ids import STRIDE, id_range
from tracekeep.model.item_refs import item_ref
from tracekeep.model.text import estimated_tokens, first_words
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.reading.budget import check_budget
from tracekeep.query.sessions import Session

# Of a row of `_items`: what a person said, or a subagent was told.
IS_INPUT = f"""(role IN {(roles.REQUEST, roles.STEERING)}
    OR role = '{roles.DELEGATION}' AND tool_name IS NULL AND other_session IS NULL)"""
# In tokens: what is printed besides text for the Session and for a line, and a line's text.
_HEADING, _LINE, _SHORTEST, _LONGEST = 80, 10, 12, 40


class Request(Struct):
    ref: str
    # Its Loop's position and outcome.
    loop: int | None
    outcome: str | None
    occurred_at: int | None
    role: str
    # Its first words.
    text: str
    active: bool
    inherited: bool


class Outline(Struct):
    session: Session
    requests: list[Request]
    # How many later ones did not fit the budget, and the Loop to go on with. That is never the
    # first one listed, which would give the same page again.
    left_out: int = 0
    next_loop: int | None = None


def read_outline(
    db: IndexReader, session: Session, chosen: Conditions, budget: int | None
) -> Outline:
    rows: list[Any] = db.execute(
        f"""SELECT item_id, loop_id % {STRIDE},
            (SELECT outcome FROM _loops WHERE loop_id = i.loop_id), occurred_at, role, active,
            inherited
        FROM _items AS i WHERE item_id BETWEEN ? AND ? AND {IS_INPUT} AND {chosen}
        ORDER BY item_id""",
        (*id_range(session.session_id), *chosen.bindings),
    ).fetchall()
    outline, tokens = Outline(session, []), _LONGEST
    if budget is not None and rows:
        check_budget(budget)
        room = budget - _HEADING
        tokens = min(max(room // len(rows) - _LINE, _SHORTEST), _LONGEST)
        most = room // (tokens + _LINE)
        if later := rows[most:]:
            outline.left_out, rows = len(later), rows[:most]
            outline.next_loop = next((row[1] for row in later if row[1] != rows[0][1]), None)
    for item_id, loop, outcome, at, role, active, inherited in rows:
        text = line_within(db.item_text(item_id) or "", tokens)
        outline.requests.append(
            Request(item_ref(item_id), loop, outcome, at, role, text, bool(active), bool(inherited))
        )
    return outline


def line_within(text: str, tokens: int) -> str:
    """Its start, on one line."""
    line = plain(first_words(text, 4 * tokens + 1))
    while (size := estimated_tokens(line)) > tokens:
        line = line[: min(len(line) * tokens // size, len(line) - 2)].rstrip() + "…"
    return line
