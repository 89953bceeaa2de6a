"""A Session in timeline order."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from tracekeep.index.relations import DUPLICATE
from tracekeep.model.ids import STRIDE, id_range, native_id_of
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.sessions import Session, children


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
    # About how many tokens of its text a budget left out.
    tokens_cut: int = 0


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


class Relative(Struct):
    """A Session that came of the one shown."""

    session: Session
    # "fork" or "subagent", and of which Session.
    relation: str
    parent: str
    # 1 for a child.
    depth: int


class Branch(Relative):
    # Without what it copied from its parent.
    sections: list[Section]


class LeftOut(Struct):
    """What did not fit a budget."""

    # Role -> Items that were dropped.
    items: dict[str, int] = {}
    shortened: int = 0
    loops: int = 0
    tokens: int = 0


class Transcript(Struct):
    session: Session
    sections: list[Section]
    # Its forks and subagents, and theirs, each after its parent.
    relatives: list[Relative] = []
    # The same with their Items, if the tree was asked for.
    branches: list[Branch] = []
    left_out: LeftOut | None = None


def witnesses(record_id: int, others: str | None) -> list[int]:
    return [record_id, *map(int, others[1:].split(","))] if others else [record_id]


def read_transcript(
    db: IndexReader,
    session: Session,
    chosen: Conditions | None = None,
    *,
    tree: bool = False,
    narrowed: Callable[[Session, Conditions], Conditions] = lambda _session, chosen: chosen,
) -> Transcript:
    """The Session's Items, or the `chosen` ones, and with `tree` those of its relatives."""

    def sections(each: Session, chosen: Conditions) -> list[Section]:
        return _sections(db, each, narrowed(each, chosen))

    transcript = Transcript(session, sections(session, chosen or Conditions()))
    transcript.relatives = _relatives(db, session)
    if tree:
        own = Conditions()
        own.add(f"inherited != {DUPLICATE}")
        transcript.branches = [
            Branch(r.session, r.relation, r.parent, r.depth, sections(r.session, own))
            for r in transcript.relatives
        ]
    return transcript


def _relatives(db: IndexReader, root: Session) -> list[Relative]:
    found, seen = [], {root.session_id}
    waiting = [Relative(root, "", "", 0)]
    while waiting:
        found.append(parent := waiting.pop())
        at = len(waiting)
        # A subagent that began as a fork is shown as a subagent, and before the forks.
        for relation, link in (("subagent", "delegated_key"), ("fork", "forked_key")):
            new = [c for c in children(db, parent.session, link) if c.session_id not in seen]
            seen.update(child.session_id for child in new)
            waiting[at:at] = [
                Relative(child, relation, parent.session.native_id, parent.depth + 1)
                for child in reversed(new)
            ]
    return found[1:]


def _sections(db: IndexReader, session: Session, chosen: Conditions) -> list[Section]:
    ids = id_range(session.session_id)
    items = _items(db, ids, chosen)
    placed: list[tuple[int, int, Section]] = []
    of_loop: dict[int, Section] = {}
    for step, loop in read_loops(db, ids, {item.loop_id for _, item in items} if chosen else None):
        of_loop[loop.loop_id] = Section(loop, [])
        placed.append((step, 1, of_loop[loop.loop_id]))
    between: Section | None = None
    for step, item in items:
        if item.loop_id is not None:
            of_loop[item.loop_id].items.append(item)
            between = None
            continue
        if between is None:
            between = Section(None, [])
            placed.append((step, 0, between))
        between.items.append(item)
    placed.sort(key=lambda each: each[:2])
    return [section for _, _, section in placed]


def read_loops(
    db: IndexReader, ids: tuple[int, int], only: set[int | None] | None = None
) -> list[tuple[int, Loop]]:
    where = Conditions()
    if only is None:
        where.add("l.loop_id BETWEEN ? AND ?", *ids)
    else:
        where.among("l.loop_id", list(filter(None, only)))
    rows = db.execute(
        f"""SELECT l.step, l.loop_id, started_at, ended_at, end_record_id NOT NULL, outcome,
            l.model, l.inherited, active, sum(input), sum(output),
            iif(count(cost_usd) = count(*), sum(cost_usd), NULL)
        FROM _loops AS l
        LEFT JOIN _model_calls AS c ON c.loop_id = l.loop_id AND c.inherited != {DUPLICATE}
        WHERE {where} GROUP BY l.loop_id""",
        where.bindings,
    )
    return [
        (step, Loop(loop_id, loop_id % STRIDE, start, end, bool(ended), outcome, model,
                    bool(inherited), bool(active), *usage))
        for step, loop_id, start, end, ended, outcome, model, inherited, active, *usage in rows
    ]  # fmt: skip


def _items(db: IndexReader, ids: tuple[int, int], chosen: Conditions) -> list[tuple[int, Item]]:
    rows = db.execute(
        f"""SELECT step, item_id, loop_id, occurred_at, role,
            _text(block_id, text_start, text_bytes), record_id, witnesses, rule, heuristic,
            has_images, tool_name, call_item_id, failed, exit_code, other_session, inherited, active
        FROM _items WHERE item_id BETWEEN ? AND ? AND {chosen} ORDER BY item_id""",
        (*ids, *chosen.bindings),
    )
    return [(row[0], item_from_row(row)) for row in rows]


def item_from_row(row: tuple[Any, ...]) -> Item:
    (_, item_id, loop_id, at, role, text, record_id, others, rule, heuristic, images, tool, call,
     failed, exit_code, other, inherited, active) = row  # fmt: skip
    return Item(
        item_id, loop_id, at, role, text, witnesses(record_id, others), rule,
        bool(heuristic), bool(images), tool, call, None if failed is None else bool(failed),
        exit_code, other and native_id_of(other), bool(inherited), bool(active),
    )  # fmt: skip
