"""What ATIF and OTLP share: Items gathered into steps, one for each message, and their names."""

from bisect import bisect_right
from collections import defaultdict
from typing import Any

from msgspec import Struct

from tracekeep.model import roles
from tracekeep.query.reading.transcript import Item, Loop, ModelCall, Transcript

USER, AGENT, SYSTEM = "user", "agent", "system"
PROSE = (roles.COMMENTARY, roles.FINAL_ANSWER)
Json = dict[str, Any]


class Step(Struct):
    source: str
    loop: Loop | None
    # An agent's step has its reasoning, prose and calls; any other has one Item.
    items: list[Item]
    model_calls: list[ModelCall] = []

    @property
    def occurred_at(self) -> int | None:
        times = [item.occurred_at for item in self.items]
        times += [call.occurred_at for call in self.model_calls]
        return next(filter(None, times), None)

    def text(self, *of: str) -> str:
        return "\n\n".join(
            item.text for item in self.items if item.text and (not of or item.role in of)
        )


def steps_of(transcript: Transcript) -> list[Step]:
    """Outputs are left to their calls. Every model call is in exactly one step."""
    calls: dict[int | None, list[ModelCall]] = defaultdict(list)
    for call in transcript.model_calls:
        calls[call.loop_id].append(call)
    steps: list[Step] = []
    for section in transcript.sections:
        own = _gathered(transcript, section.loop, section.items)
        if section.loop is not None:
            _place(calls.pop(section.loop.loop_id, []), own, section.loop)
        steps += own
    # What is left belongs to no Loop: a compaction's.
    return steps + [Step(AGENT, None, [], [call]) for rest in calls.values() for call in rest]


def _gathered(transcript: Transcript, loop: Loop | None, items: list[Item]) -> list[Step]:
    steps: list[Step] = []
    speaking: Step | None = None
    for item in items:
        if not (item.is_call or item.role in (*PROSE, roles.REASONING)):
            speaking = None
            if not transcript.is_paired(item):
                steps.append(Step(USER if item.is_input else SYSTEM, loop, [item]))
        elif speaking and _standing(speaking.items[0]) == _standing(item):
            speaking.items.append(item)
        else:
            steps.append(speaking := Step(AGENT, loop, [item]))
    return steps


def _standing(item: Item) -> tuple[bool, bool]:
    return item.active, item.inherited


def _place(calls: list[ModelCall], steps: list[Step], loop: Loop) -> None:
    """Runtimes write a response's counts with it or after it."""
    if calls and not any(step.source == AGENT for step in steps):
        steps.append(Step(AGENT, loop, [], calls))
        return
    spoken = sorted((step for step in steps if step.source == AGENT), key=_first_record)
    for call in calls:
        position = bisect_right(spoken, call.record_id, key=_first_record)
        spoken[max(position - 1, 0)].model_calls.append(call)


def _first_record(step: Step) -> int:
    return step.items[0].record_ids[0]


def call_id(item: Item) -> str:
    """Of a call, or of the call that an output answers."""
    return f"call_{item.item_id if item.is_call else item.call_item_id}"


def tool_name(call: Item) -> str:
    """The formats need a name, which not every runtime gives."""
    return call.tool_name or call.role


def present(**members: Any) -> Json:
    """What was not reported stays absent."""
    return {name: value for name, value in members.items() if value is not None}
