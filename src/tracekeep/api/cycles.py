"""Reading a decision cycle for a page. Nothing here is masked yet: `Traces` does that."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from tracekeep.ledger.client.pending import settlements
from tracekeep.ledger.records import marks
from tracekeep.ledger.records.checking import links_of
from tracekeep.ledger.records.claims import resolve_content
from tracekeep.ledger.records.content import Fields, content_refs, decode_exactly
from tracekeep.ledger.records.ids import id_bytes, id_text
from tracekeep.ledger.records.origins import origin_of
from tracekeep.ledger.storage.store import Entry, View
from tracekeep.model.names import OWN_CYCLES

STEPS = 40
# Of a step's links and of its citations, how many are looked up outside its cycle.
MOST_LINKS = 8
_CHUNK = 200
# How many records after a pending Acting are read for the one that settles it.
_SETTLED_WITHIN = 5000
# A page shows the start of a payload. A larger one is not read for that.
_LARGEST_CONTENT = 1 << 20
# What the page shows by where it puts a step.
_PLACING = ("schema_version", "agent_id", "session_id", "behavior", "upstream_record_id")


class Step(NamedTuple):
    position: int
    # Its place in its cycle, from 1.
    number: int
    record_id: str
    logged_at: int
    # Empty if it was erased.
    fields: Fields
    # The ids of the records that it is built on, that contain it, and that it cites.
    links: list[str]
    parent: str | None
    cites: list[str]
    # The record that keeps the span that it was made from.
    span: str | None
    # If it is a pending Acting, the later one that says how it went.
    settled_by: "Step | None" = None

    def details(self) -> Fields:
        return {k: v for k, v in self.fields.items() if k not in _PLACING and v not in ([], None)}

    def data(self) -> Fields:
        """An Other record's. It is empty if it was erased, or too large to read."""
        return data if isinstance(data := self.fields.get("data"), dict) else {}

    def ending(self) -> str:
        """If it says that a call began, the id that the call's end has or would have."""
        began = marks.label_of(self.fields) == marks.CALL_BEGAN
        return str(self.data().get("call")) if began else ""

    def says(self, words: list[str]) -> bool:
        """Whether its values and its cycle's name have all these case-folded words."""
        said = "\n".join(_values([self.fields.get("session_id"), self.details()])).casefold()
        return all(word in said for word in words)


class Place(NamedTuple):
    """Where a record is that a step names."""

    record_id: str
    agent_id: str
    agent: str
    position: int
    # From 1. None if it is in another cycle.
    number: int | None


class CycleLine(NamedTuple):
    name: str
    steps: int
    started_at: int
    # The step that was searched for, or else its last Acting, or else its latest step.
    decision: Step
    # Why it is not known to be finished. Empty if it closed, and None if tracekeep wrote it.
    shortfall: str | None


class CyclePage(NamedTuple):
    name: str
    steps: list[Step]
    chosen: Step
    total: int
    # The positions of the first step that is no kept span, and of the first that is one.
    first_step: int | None
    first_span: int | None
    spans: int
    # The positions of the steps next to the page.
    earlier: int | None
    later: int | None
    shortfall: str | None
    # How many of its records say that they got here in each way.
    origins: dict[str, int]
    # The page's own steps, and the records that they name, as far as the ledger holds them.
    places: list[Place]
    # For each step of the page, how many steps contain it.
    depths: list[int]


def backwards(view: View, agent: int, stop: int, most: int) -> Iterator[Entry]:
    for end in range(stop, max(stop - most, 0), -_CHUNK):
        yield from reversed(view.entries(agent, max(end - _CHUNK, 0), end))


def first_logged_from(view: View, agent: int, records: int, at: int) -> int:
    """A Trace's log times never fall."""
    return bisect_left(range(records), at, key=lambda n: view.entries(agent, n, n + 1)[0].logged_at)


def cycle_line(view: View, member: Entry, found: Step | None = None) -> CycleLine:
    entries = view.cycle(member.agent, member.session_id)
    bodies = _bodies(entries)

    def weight(step: int) -> tuple[bool, bool, int]:
        fields = bodies[step]
        return fields.get("behavior") == "Acting", not _is_mark(fields), step

    decision = found or read_step(view, entries[max(range(len(entries)), key=weight)])
    shortfall = _shortfall(entries, bodies)
    return CycleLine(member.session_id, len(entries), entries[0].logged_at, decision, shortfall)


def cycle_page(view: View, chosen: Entry) -> CyclePage:
    """Kept spans are as many as the steps made from them, so they have pages of their own."""
    entries = view.cycle(chosen.agent, chosen.session_id)
    bodies = _bodies(entries)
    is_span = [marks.label_of(fields) == marks.SPAN for fields in bodies]
    spans = [entry for entry in entries if is_span[entry.step]]
    others = [entry for entry in entries if not is_span[entry.step]]
    listed = spans if is_span[chosen.step] else others
    row = bisect_left(listed, chosen.step, key=attrgetter("step"))
    start = row - row % STEPS
    stop = start + STEPS
    steps = settled(view, chosen.agent, [read_step(view, entry) for entry in listed[start:stop]])
    depths: dict[str | None, int] = {}
    for entry, fields in zip(entries, bodies, strict=True):
        depths[id_text(entry.record_id)] = depths.get(_parent(fields), -1) + 1
    return CyclePage(
        name=chosen.session_id,
        steps=steps,
        chosen=steps[row - start],
        total=len(entries),
        first_step=others[0].position if others else None,
        first_span=spans[0].position if spans else None,
        spans=len(spans),
        earlier=listed[start - 1].position if start else None,
        later=listed[stop].position if stop < len(listed) else None,
        shortfall=_shortfall(entries, bodies),
        origins=dict(Counter(origin_of(each) for each in bodies if each and not _is_mark(each))),
        places=list(_places(view, entries, steps)),
        depths=[depths[step.record_id] for step in steps],
    )


def settled(view: View, agent: int, steps: list[Step]) -> list[Step]:
    """The steps, with what settled each pending Acting, in its own cycle or in a later one."""
    pending = [step for step in steps if step.fields.get("execution_status") == "pending"]
    cycles = {step.fields["session_id"] for step in pending}
    chunks = {
        position // _CHUNK
        for step in pending
        for position in range(step.position, step.position + _SETTLED_WITHIN + _CHUNK, _CHUNK)
    }
    read = chain(
        *(view.cycle(agent, name) for name in cycles),
        *(view.entries(agent, chunk * _CHUNK, (chunk + 1) * _CHUNK) for chunk in chunks),
    )
    # Most records are no Actings, and need not be decoded to tell.
    likely = {each.position: each for each in read if b"execution_status" in (each.body or b"")}
    entries = [likely[position] for position in sorted(likely)]
    by_id = {id_text(entry.record_id): entry for entry in entries}
    actings = [fields for fields in _bodies(entries) if "execution_status" in fields]
    settlers = {early.lower(): by_id[late.lower()] for early, late in settlements(actings).items()}
    return [
        step._replace(settled_by=read_step(view, settlers[step.record_id]))
        if step.record_id in settlers
        else step
        for step in steps
    ]


def settled_lines(view: View, agent: int, lines: list[CycleLine]) -> list[CycleLine]:
    decisions = settled(view, agent, [line.decision for line in lines])
    return [line._replace(decision=step) for line, step in zip(lines, decisions, strict=True)]


def read_step(view: View, entry: Entry) -> Step:
    fields: Fields = decode_exactly(entry.body or b"{}")
    links, parent = [each.lower() for each in links_of(fields)], _parent(fields)
    sources = marks.citations(fields)
    cites = [key for key, one in sources if key not in links and not marks.is_about_itself(one)]
    span = next((key for key, one in sources if "span_id" in one), None)
    if fields:
        content = {
            ref["sha256"]: data
            for ref in content_refs(fields).values()
            if ref["bytes"] <= _LARGEST_CONTENT
            and (data := view.content_data(ref["sha256"], entry.owner)) is not None
        }
        resolve_content(fields, content, _absent)
    if "trigger_payload" in fields:  # Its summary was cut, perhaps in the middle of a secret.
        fields.pop("trigger_payload_summary", None)
    place = entry.position, entry.step + 1, id_text(entry.record_id)
    return Step(*place, entry.logged_at, fields, links, parent, cites, span)


def _bodies(entries: list[Entry]) -> list[Fields]:
    return [decode_exactly(entry.body or b"{}") for entry in entries]


def _parent(fields: Fields) -> str | None:
    return parent.lower() if (parent := marks.parent_of(fields)) else None


def _is_mark(fields: Fields) -> bool:
    return str(marks.label_of(fields)).startswith(OWN_CYCLES)


def _shortfall(entries: list[Entry], bodies: list[Fields]) -> str | None:
    if entries[0].session_id.startswith(OWN_CYCLES):
        return None
    state = marks.CycleState()
    for entry, fields in zip(entries, bodies, strict=True):
        state.read(id_text(entry.record_id), fields or None)
    return state.shortfall() or ""


def _places(view: View, entries: list[Entry], steps: list[Step]) -> Iterator[Place]:
    inside = {id_text(entry.record_id): entry for entry in entries}
    agents = {entries[0].agent: view.agent(entries[0].agent)}
    named = {step.record_id for step in steps}
    for step in steps:
        named.update(step.links[-MOST_LINKS:], step.cites[:MOST_LINKS])
        named.update([step.settled_by.record_id] if step.settled_by else [])
        named.update(each for each in (step.ending(), step.span) if each and each in inside)
    for record_id in named:
        own, wanted = inside.get(record_id), id_bytes(record_id)
        for entry in [own] if own else view.entries_with_id(wanted, wanted, entries[0].owner):
            if entry.agent not in agents:
                agents[entry.agent] = view.agent(entry.agent)
            agent, number = agents[entry.agent], entry.step + 1 if own else None
            yield Place(record_id, agent.agent_id, agent.name, entry.position, number)


def _values(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        if isinstance(value := waiting.pop(), dict | list):
            waiting += value.values() if isinstance(value, dict) else value
        elif value is not None:
            yield str(value)


def _absent(_path: str, ref: Fields) -> str:
    return f"[{ref['bytes']:,} bytes]" if ref["bytes"] > _LARGEST_CONTENT else "[erased]"
