"""A Session in timeline order."""

from typing import Any

from msgspec import Struct

from tracekeep.index.relations import DUPLICATE
from tracekeep.model.ids import STRIDE, id_range
from tracekeep.query.connection import IndexReader
from tracekeep.query.sessions import Session


class Item(Struct):
    item_id: int
    loop_id: int | None
    occurred_at: int | None
    role: str
    text: str | None
    record_ids: list[int]
    rule: str
    heuristic: bool
    has_images: bool
    tool_name: str | None
    call_item_id: int | None
    failed: bool | None
    exit_code: int | None
    # The native id of the subagent that it is about.
    other_session: str | None
    inherited: bool
    active: bool


class Loop(Struct):
    loop_id: int
    # From 0.
    position: int
    started_at: int | None
    ended_at: int | None
    ended: bool
    outcome: str | None
    model: str | None
    inherited: bool
    active: bool
    input_tokens: int | None
    output_tokens: int | None
    # None if any of its model calls has no price.
    cost_usd: float | None


class Section(Struct):
    """A Loop's Items, or with no Loop, Items of the Session that lie between Loops."""

    loop: Loop | None
    items: list[Item]


class Transcript(Struct):
    session: Session
    sections: list[Section]


def witnesses(record_id: int, others: str | None) -> list[int]:
    return [record_id, *map(int, others[1:].split(","))] if others else [record_id]


def read_transcript(db: IndexReader, session: Session) -> Transcript:
    ids = id_range(session.session_id)
    placed: list[tuple[int, int, Section]] = []
    of_loop: dict[int, Section] = {}
    for step, loop in _loops(db, ids):
        of_loop[loop.loop_id] = Section(loop, [])
        placed.append((step, 1, of_loop[loop.loop_id]))
    between: Section | None = None
    for step, item in _items(db, ids):
        if item.loop_id is not None:
            of_loop[item.loop_id].items.append(item)
            between = None
            continue
        if between is None:
            between = Section(None, [])
            placed.append((step, 0, between))
        between.items.append(item)
    return Transcript(session, [each[2] for each in sorted(placed, key=lambda each: each[:2])])


def _loops(db: IndexReader, ids: tuple[int, int]) -> list[tuple[int, Loop]]:
    rows = db.execute(
        f"""SELECT l.step, l.loop_id, started_at, ended_at, end_record_id NOT NULL, outcome,
            l.model, l.inherited, active, sum(input), sum(output),
            iif(count(cost_usd) = count(*), sum(cost_usd), NULL)
        FROM _loops AS l
        LEFT JOIN _model_calls AS c ON c.loop_id = l.loop_id AND c.inherited != {DUPLICATE}
        WHERE l.loop_id BETWEEN ? AND ? GROUP BY l.loop_id""",
        ids,
    )
    return [
        (step, Loop(loop_id, loop_id % STRIDE, start, end, bool(ended), outcome, model,
                    bool(inherited), bool(active), *usage))
        for step, loop_id, start, end, ended, outcome, model, inherited, active, *usage in rows
    ]  # fmt: skip


def _items(db: IndexReader, ids: tuple[int, int]) -> list[tuple[int, Item]]:
    rows = db.execute(
        """SELECT step, item_id, loop_id, occurred_at, role,
            _text(block_id, text_start, text_bytes), record_id, witnesses, rule, heuristic,
            has_images, tool_name, call_item_id, failed, exit_code, other_session, inherited, active
        FROM _items WHERE item_id BETWEEN ? AND ? ORDER BY item_id""",
        ids,
    )
    return [(row[0], _item(row)) for row in rows]


def _item(row: tuple[Any, ...]) -> Item:
    (_, item_id, loop_id, at, role, text, record_id, others, rule, heuristic, images, tool, call,
     failed, exit_code, other, inherited, active) = row  # fmt: skip
    return Item(
        item_id, loop_id, at, role, text, witnesses(record_id, others), rule,
        bool(heuristic), bool(images), tool, call, None if failed is None else bool(failed),
        exit_code, other and other.partition("@")[0], bool(inherited), bool(active),
    )  # fmt: skip
