"""A Session in timeline order."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from msgspec import Struct

from tracekeep.index.relations import DUPLICATE, IS_ANSWERED, IS_REFUSED
from tracekeep.model import roles
from tracekeep.model.ids import STRIDE, id_range, native_id_of
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader, record_ids
from tracekeep.query.sessions import Session, children

# In the order of an Item's fields, with a place for what reads its text.
ITEM_COLUMNS = f"""item_id, loop_id, occurred_at, role, {{}}, record_id, witnesses, rule, heuristic,
    has_images, tool_name, call_item_id, failed, exit_code, other_session, inherited, active,
    {IS_REFUSED}"""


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
    # Whether it is an output that says that the call was not allowed. That is no failure.
    refused: bool
    # About how many tokens of its text a budget left out.
    tokens_cut: int = 0

    @property
    def is_call(self) -> bool:
        """A delegation is a call in the parent, and an input in the subagent."""
        if self.role == roles.DELEGATION:
            return self.tool_name is not None or self.other_session is not None
        return self.role in roles.CALLS

    @property
    def is_input(self) -> bool:
        return self.role in (roles.REQUEST, roles.STEERING, roles.DELEGATION) and not self.is_call


class Loop(Struct):
    loop_id: int
    # From 0.
    position: int
    started_at: int | None
    ended_at: int | None
    ended: bool
    outcome: str | None
    # Whether it has a final answer, which many runtimes give without stating an outcome.
    answered: bool
    model: str | None
    inherited: bool
    active: bool
    input_tokens: int | None
    output_tokens: int | None
    # Of its model calls that have a price.
    cost_usd: float | None
    # Whether the provider may have billed more, or some call has no price.
    lower_bound: bool = False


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
    lower_bound: bool = False
    # What else the price depends on.
    cache_write_1h: int | None = None
    provider: str | None = None
    speed: str | None = None
    service_tier: str | None = None
    web_searches: int = 0
    charged_usd: float | None = None
    is_total: bool = False
    undercounted: bool = False
    region: str | None = None

    def __post_init__(self) -> None:
        self.lower_bound = bool(self.lower_bound)
        self.is_total, self.undercounted = bool(self.is_total), bool(self.undercounted)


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


class Transcript(Struct, omit_defaults=True, dict=True):
    """A Session's Items, Loop by Loop: all of them, or those that a question chose."""

    session: Session
    sections: list[Section]
    # Its forks and subagents, and theirs, each after its parent.
    relatives: list[Relative]
    # The same with their Items, if the tree was asked for.
    branches: list[Branch]
    left_out: LeftOut | None
    # The rest is read only for exports and pages. Arguments are by a call's Item id, and the
    # durations that the runtime reported by an output's.
    arguments: dict[int, Any] = {}
    durations: dict[int, int] = {}
    model_calls: list[ModelCall] = []
    subagents: list["Transcript"] = []

    def items(self) -> Iterator[Item]:
        return (item for section in self.sections for item in section.items)

    @cached_property
    def outputs(self) -> dict[int, list[Item]]:
        """By their call's Item id."""
        found: dict[int, list[Item]] = {item.item_id: [] for item in self.items() if item.is_call}
        for item in self.items():
            if item.call_item_id in found:
                found[item.call_item_id].append(item)
        return found

    def is_paired(self, item: Item) -> bool:
        """Whether it is an output that is shown with its call."""
        return item.call_item_id in self.outputs

    def family(self) -> Iterator["Transcript"]:
        """This one, then its subagents at any depth."""
        yield self
        for subagent in self.subagents:
            yield from subagent.family()

    def launched_by(self, call: Item) -> list["Transcript"]:
        named = {item.other_session for item in (call, *self.outputs[call.item_id])} - {None}
        return [each for each in self.subagents if each.session.native_id in named] if named else []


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
        return read_sections(db, each, narrowed(each, chosen))

    own, relatives = sections(session, chosen or Conditions()), _relatives(db, session)
    not_copied = Conditions()
    not_copied.add(f"inherited != {DUPLICATE}")
    branches = [
        Branch(r.session, r.relation, r.parent, r.depth, sections(r.session, not_copied))
        for r in (relatives if tree else ())
    ]
    return Transcript(session, own, relatives, branches, None)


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


def read_sections(db: IndexReader, session: Session, chosen: Conditions) -> list[Section]:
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
            {IS_ANSWERED}, l.model, l.inherited, active, sum(input), sum(output),
            sum(cost_usd), max(lower_bound OR cost_usd IS NULL AND input NOT NULL)
        FROM _loops AS l
        LEFT JOIN _model_calls AS c ON c.loop_id = l.loop_id AND c.inherited != {DUPLICATE}
        WHERE {where} GROUP BY l.loop_id""",
        where.bindings,
    )
    loops = []
    for (
        step,
        loop_id,
        start,
        end,
        ended,
        outcome,
        answer,
        model,
        inherited,
        active,
        *usage,
        low,
    ) in rows:
        usage += [bool(low)]
        facts = start, end, bool(ended), outcome, bool(answer), model, bool(inherited), bool(active)
        loops.append((step, Loop(loop_id, loop_id % STRIDE, *facts, *usage)))
    return loops


def _items(db: IndexReader, ids: tuple[int, int], chosen: Conditions) -> list[tuple[int, Item]]:
    rows = db.execute(
        f"""SELECT step, {ITEM_COLUMNS.format("_text(block_id, text_start, text_bytes)")}
        FROM _items WHERE item_id BETWEEN ? AND ? AND {chosen} ORDER BY item_id""",
        (*ids, *chosen.bindings),
    )
    return [(step, item_from_row(row)) for step, *row in rows]


def item_from_row(row: list[Any]) -> Item:
    """From `ITEM_COLUMNS`, of which two hold its Records, and its flags are numbers."""
    row[5:7] = [record_ids(row[5], row[6])]
    item = Item(*row)
    item.heuristic, item.has_images = bool(item.heuristic), bool(item.has_images)
    item.inherited, item.active = bool(item.inherited), bool(item.active)
    item.refused = bool(item.refused)
    item.failed = None if item.failed is None else bool(item.failed)
    item.other_session = item.other_session and native_id_of(item.other_session)
    return item
