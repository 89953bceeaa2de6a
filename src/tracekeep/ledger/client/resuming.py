"""What the first step of a cycle that is taken up again is built on. No I/O."""

from itertools import takewhile

from tracekeep.ledger.records import marks
from tracekeep.ledger.records.checking import links_of
from tracekeep.ledger.records.content import Fields


def ends_of(steps: list[Fields]) -> list[str]:
    """Return the last step, after any calls that ran beside it and that nothing is built on."""
    if not steps:
        return []
    last = steps[-1]
    if marks.label_of(last) == marks.CLOSED:  # It links to all that was open.
        ends: list[str] = last.get("upstream_record_id", [])
        return ends if len(ends) == 1 else [last["record_id"]]
    calls = list(takewhile(_is_of_a_call, reversed(steps))) or [last]
    linked = {link for call in calls for link in links_of(call)}
    return [call["record_id"] for call in reversed(calls) if call["record_id"] not in linked]


def _is_of_a_call(step: Fields) -> bool:
    return "tool_meta" in step or marks.label_of(step) in (marks.CALL_BEGAN, marks.JOIN)
