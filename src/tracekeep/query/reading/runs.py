"""A Session with all that a page or another tool's format needs of it."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tracekeep.index.relations import DUPLICATE
from tracekeep.model import roles
from tracekeep.model.ids import id_range
from tracekeep.query.connection import IndexReader
from tracekeep.query.reading.transcript import Item, Section, read_transcript
from tracekeep.query.sessions import Session, children

# Deeper subagents are exported beside their parents, since formats limit their nesting.
_DEEPEST = 32


class ModelCall(Struct):
    loop_id: int | None
    record_id: int
    occurred_at: int | None
    model: str | None
    input: int
    output: int
    cached: int | None
    cache_write: int | None
    reasoning: int | None
    cost_usd: float | None


class Run(Struct):
    session: Session
    sections: list[Section]
    # By a call's Item id.
    arguments: dict[int, Any]
    outputs: dict[int, list[Item]]
    # By an output's Item id, where the runtime reported it.
    durations: dict[int, int]
    model_calls: list[ModelCall]
    subagents: list["Run"]

    def items(self) -> Iterator[Item]:
        for section in self.sections:
            yield from section.items

    def family(self) -> Iterator["Run"]:
        """This one, then its subagents at any depth."""
        yield self
        for subagent in self.subagents:
            yield from subagent.family()

    def launched_by(self, call: Item) -> list["Run"]:
        named = {item.other_session for item in (call, *self.outputs[call.item_id])} - {None}
        return [each for each in self.subagents if each.session.native_id in named] if named else []

    def is_paired(self, item: Item) -> bool:
        """Whether it is an output that is shown with its call."""
        return item.call_item_id in self.outputs


def is_call(item: Item) -> bool:
    """A delegation is a call in the parent, and an input in the subagent."""
    if item.role == roles.DELEGATION:
        return item.tool_name is not None or item.other_session is not None
    return item.role in roles.CALLS


def is_input(item: Item) -> bool:
    return item.role in (roles.REQUEST, roles.STEERING, roles.DELEGATION) and not is_call(item)


def cost_of(calls: list[ModelCall]) -> float | None:
    """None unless all have a price."""
    costs = [call.cost_usd for call in calls if call.cost_usd is not None]
    return sum(costs) if calls and len(costs) == len(calls) else None


def read_runs(db: IndexReader, sessions: list[Session], subagents: bool) -> Iterator[Run]:
    """One at a time. A subagent is inside its parent if both are asked for, and nowhere else."""
    chosen = {(each.runtime, each.native_id) for each in sessions}
    waiting = sorted(
        sessions, key=lambda each: subagents and (each.runtime, each.delegated_from) in chosen
    )
    done: set[int] = set()

    def read(session: Session, depth: int) -> Run:
        done.add(session.session_id)
        run = read_run(db, session)
        for child in children(db, session, "delegated_key") if subagents else ():
            if depth == _DEEPEST:
                waiting.append(child)
            elif child.session_id not in done:
                run.subagents.append(read(child, depth + 1))
        return run

    for session in waiting:
        if session.session_id not in done:
            yield read(session, 0)


def read_run(db: IndexReader, session: Session) -> Run:
    """Without its subagents."""
    ids = id_range(session.session_id)
    calls = db.execute(
        f"SELECT {', '.join(ModelCall.__struct_fields__)} FROM _model_calls"
        f" WHERE session_id = ? AND inherited != {DUPLICATE} ORDER BY call_id",
        (session.session_id,),
    )
    model_calls = [ModelCall(*row) for row in calls]
    run = Run(session, read_transcript(db, session).sections, {}, {}, {}, model_calls, [])
    rows = db.execute(
        "SELECT item_id, duration_ms, block_id, text_start, text_bytes, detail_bytes FROM _items"
        " WHERE item_id BETWEEN ? AND ? AND (detail_bytes NOT NULL OR duration_ms NOT NULL)",
        ids,
    )
    for item_id, duration, *place in rows:
        if duration is not None:
            run.durations[item_id] = duration
        if place[-1]:
            run.arguments[item_id] = db.arguments(*place)
    run.outputs = {item.item_id: [] for item in run.items() if is_call(item)}
    for item in run.items():
        if item.call_item_id is not None and run.is_paired(item):
            run.outputs[item.call_item_id].append(item)
    return run
