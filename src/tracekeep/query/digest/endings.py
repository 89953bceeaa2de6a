"""How a Session's work ended: its last answer, or what it left undone."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from tracekeep.model import roles
from tracekeep.model.facts import FAILED, INTERRUPTED
from tracekeep.model.ids import STRIDE, id_range
from tracekeep.model.text import first_words
from tracekeep.query.connection import IndexReader

ANSWERED, UNANSWERED = "answered", "unanswered"
_STOPPED = (INTERRUPTED, FAILED, UNANSWERED)
PLANNING_TOOLS = ("todowrite", "todo_write", "write_todos", "update_plan")


class Unfinished(Struct):
    # "interrupted", "failed" or "unanswered"; or "steps left", if only its plan says so.
    reason: str
    loop: int
    # The first words of that Loop's request.
    request: str | None
    # The steps of the agent's latest plan that it had not ticked off.
    steps: list[str]


def answer_of(db: IndexReader, loop_id: int) -> str | None:
    return _words(db, "max", loop_id, roles.FINAL_ANSWER)


def is_unfinished(db: IndexReader, loop_id: int, outcome: str) -> bool:
    """Not if the Loop ended well, or its Session went on afterwards. Nothing is masked to tell."""
    later = "SELECT 1 FROM main._loops WHERE loop_id > ? AND loop_id <= ? AND active LIMIT 1"
    if db.execute(later, (loop_id, id_range(loop_id // STRIDE)[1])).get:
        return False
    return outcome in _STOPPED or bool(_steps_left(db, loop_id, db.exact_arguments))


def left_unfinished(db: IndexReader, loop_id: int, outcome: str) -> Unfinished:
    reason = outcome if outcome in _STOPPED else "steps left"
    request = _words(db, "min", loop_id, roles.REQUEST)
    return Unfinished(reason, loop_id % STRIDE, request, _steps_left(db, loop_id, db.arguments))


def _words(db: IndexReader, which: str, loop_id: int, role: str) -> str | None:
    query = f"SELECT {which}(item_id) FROM main._items WHERE loop_id = ? AND role = ?"
    item_id = db.execute(query, (loop_id, role)).get
    return first_words(db.item_text(item_id) or "") or None if item_id else None


def _steps_left(db: IndexReader, loop_id: int, arguments_at: Callable[..., Any]) -> list[str]:
    """Only a plan of this Loop counts: agents often leave an earlier one as it was."""
    place = db.execute(
        f"""SELECT block_id, text_start, text_bytes, detail_bytes FROM main._items
        WHERE loop_id = ? AND lower(tool_name) IN {PLANNING_TOOLS} AND detail_bytes AND active
        ORDER BY item_id DESC LIMIT 1""",
        (loop_id,),
    ).get
    arguments = place and arguments_at(*place)
    plan: Any = isinstance(arguments, dict) and (arguments.get("todos") or arguments.get("plan"))
    return [
        first_words(text)
        for step in (plan if isinstance(plan, list) else ())
        if isinstance(step, dict) and step.get("status") in ("pending", "in_progress", "blocked")
        if isinstance(
            text := step.get("content") or step.get("step") or step.get("description"), str
        )
    ]
