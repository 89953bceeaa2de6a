"""What a cycle records about itself, and the links that its schema has no field for. No I/O."""

from typing import Any

from tracekeep.ledger.records.content import Fields
from tracekeep.ledger.records.ids import is_uuid

# The labels of Other records.
CLOSED = "tracekeep.closed"
CALL_BEGAN = "tracekeep.call_began"
JOIN = "tracekeep.join"
REFUSED = "tracekeep.refused"
SPAN = "tracekeep.span"
# The tag of an Acting that is stated again with more links, and the same result.
RELINKED = "tracekeep.relinked"
RESTATES = "restates"  # How a source names the Acting whose place a later one takes.
# In the source that names an Acting's span: the same for a paused run and the one that resumes it.
CONVERSATION = "conversation"


def mark(label: str, data: Fields | None = None) -> Fields:
    return {"label": label, "data": data or {}, "executor": "det"}


def label_of(fields: Fields) -> Any:
    return fields.get("label") if fields.get("behavior") == "Other" else None


def parent_source(record_id: str) -> Fields:
    """Schema 0.5 has no `parent_record_id`."""
    return {"kind": "record", "ref": record_id, "relation": "parent"}


def citing_source(record_id: str, agent_id: str | None) -> Fields:
    source = {"kind": "record", "ref": record_id, "relation": "cites"}
    return source | {"agent_id": agent_id} if agent_id else source


def restating_source(record_id: str) -> Fields:
    return {"kind": "record", "ref": record_id, "relation": RESTATES}


def is_about_itself(source: Fields) -> bool:
    """Whether a source only names the span that a record was made from, or what it restates."""
    return source.get("kind") == "record" and (
        "span_id" in source or source.get("relation") == RESTATES
    )


def conversation_of(acting: Fields) -> str | None:
    named = (one.get(CONVERSATION) for one in acting.get("sources", ()) if "span_id" in one)
    return next((one for one in named if isinstance(one, str)), None)


def parent_of(fields: Fields) -> str | None:
    if "parent_record_id" in fields or "sources" not in fields:
        return fields.get("parent_record_id")
    return next((key for key, one in citations(fields) if one.get("relation") == "parent"), None)


def citations(fields: Fields) -> list[tuple[str, Fields]]:
    """Return the id of each record that `sources` names, with its source."""
    named = (
        (one.get("record_id") or (one["kind"] == "record" and one["ref"]), one)
        for one in fields.get("sources", ())
    )
    return [(key.lower(), one) for key, one in named if isinstance(key, str) and is_uuid(key)]


def checked_citations(fields: Fields) -> dict[str, str | None]:
    """Return the cited records that the ledger must hold, each with its agent's id if stated."""
    if "sources" not in fields:
        return {}
    return {
        key: str(one["agent_id"]).lower() if "agent_id" in one else None
        for key, one in citations(fields)
        if one.get("relation") == "cites"
    }


class CycleState:
    """Reads a cycle's steps in order, and tells whether its agent saw it through."""

    def __init__(self) -> None:
        self._open: str | None = "the cycle did not record that it closed"
        self._running: set[str] = set()
        self._loss: str | None = None  # No later closing makes up for it.

    def read(self, record_id: str, fields: Fields | None) -> None:
        """`fields` is None for a record that is not shown."""
        self._running.discard(record_id)
        if fields is None:
            self._open = self._open or "a step after the cycle closed is not shown"
            return
        label = label_of(fields)
        if label == CLOSED:
            self._open = "the cycle is paused" if fields["data"].get("paused") else None
        elif not _is_hindsight(fields):
            self._open = self._open or "the cycle went on, and did not close again"
        if label == CALL_BEGAN:
            self._running.add(str(fields["data"].get("call")))
        elif label == REFUSED:
            self._loss = "the ledger refused a step"
        elif label == CLOSED and fields["data"].get("may_lack_calls"):
            self._loss = "a thread's call that may be this cycle's was not recorded"

    def shortfall(self) -> str | None:
        """Say why the agent may have done more than the cycle holds, if it may."""
        if self._running:
            return "a call began, and its end was not recorded"
        return self._open or self._loss


def _is_hindsight(fields: Fields) -> bool:
    return fields.get("behavior") == "Reflecting" or fields.get("trigger_type") == "outcome_trigger"
