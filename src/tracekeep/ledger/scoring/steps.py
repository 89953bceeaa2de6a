"""Boiling each record down to the evidence that it gives. An empty record gives none. No I/O."""

from collections.abc import Iterator
from enum import IntFlag, auto
from typing import Any, NamedTuple

from tracekeep.errors import InvalidInputError
from tracekeep.ledger.claims import claims_in, resolve_content
from tracekeep.ledger.content import Fields, content_refs
from tracekeep.ledger.errors import InvalidRecordError
from tracekeep.ledger.record import links_of, parse_record
from tracekeep.ledger.scoring.model import Missing
from tracekeep.ledger.verifier import Opened, ProvenRecord

_ALTERNATIVES = ("alternatives", "dissent", "counterfactual", "contingencies", "options")
# Sources that say where a record came from, and bring it no data.
_PROVENANCE = ("record", "trace_record")
_DECIDING = ("Thinking", "Planning", "Acting", "Escalating", "Attesting")
_FAILED = ("failure", "denied", "timeout", "cancelled")
_BLANK_JSON = {"{}", "[]", "null", '""'}  # As schema 0.3 writes an empty value.


class Gives(IntFlag):
    OBSERVATION = auto()
    DATA = auto()
    ALTERNATIVES = auto()
    CONFIDENCE = auto()
    REASONING = auto()
    REFLECTION = auto()


NOTHING = Gives(0)
ANYTHING = ~NOTHING


class Step(NamedTuple):
    record_id: str
    session_id: str | None  # None if the record is missing.
    logged_at: int
    acted_at: int | None  # For an Acting, the time that it states.
    links: list[str]
    gives: Gives
    might_give: Gives  # If what is missing were here.


def read_steps(opened: Opened, missing: list[Missing]) -> Iterator[tuple[Step, Fields]]:
    for record in opened.records:
        if record.body is None:
            missing.append(Missing(record.record_id, "", _state(opened, record.record_id)))
            yield Step(record.record_id, None, record.logged_at, None, [], NOTHING, ANYTHING), {}
        else:
            yield _step(opened, record, record.body, missing)


def _step(
    opened: Opened, record: ProvenRecord, body: bytes, missing: list[Missing]
) -> tuple[Step, Fields]:
    try:
        fields = parse_record(body).fields
    except InvalidRecordError as error:
        raise InvalidInputError(f"record {record.record_id} cannot be scored: {error}") from None
    known = len(missing)
    readable = {
        ref["sha256"]: opened.content[ref["sha256"]]
        for ref in content_refs(fields).values()
        if "enc" not in ref and ref["sha256"] in opened.content
    }

    def absent(path: str, ref: Fields) -> None:
        state = "encrypted" if "enc" in ref else _state(opened, ref["sha256"])
        missing.append(Missing(record.record_id, path, state))

    resolve_content(fields, readable, absent)
    behavior = fields["behavior"]
    acted_at = fields["client_ts_utc"] if behavior == "Acting" else None
    might = _might_give(behavior, [gap.field for gap in missing[known:]])
    links, session_id = _links(fields), fields["session_id"]
    step = Step(
        record.record_id, session_id, record.logged_at, acted_at, links, _gives(fields), might
    )
    return step, fields


def _state(opened: Opened, key: str) -> str:
    return "erased" if key in opened.erased else "withheld"


def _links(fields: Fields) -> list[str]:
    cited = [item.get("input_record_id") for item in fields.get("inputs", ())]
    for source in fields.get("sources", ()):
        cited.append(source["ref"] if source["kind"] == "record" else source.get("record_id"))
    return [link.lower() for link in (*links_of(fields), *cited) if link]


def _gives(fields: Fields) -> Gives:
    behavior, gives = fields["behavior"], NOTHING
    sources = [one for one in fields.get("sources", ()) if one["kind"] not in _PROVENANCE]
    cites = any(has_substance(source["ref"]) for source in sources)
    if behavior == "Observing":
        seen = fields.get("trigger_payload", fields["trigger_payload_summary"])
        gives |= Gives.OBSERVATION if cites or has_substance(seen) else NOTHING
    elif cites or _brought_data(fields):
        gives |= Gives.DATA
    if _reasons(fields):
        gives |= Gives.REASONING
    if behavior == "Reflecting" and has_substance(fields["output_payload"]):
        gives |= Gives.REFLECTION
    for path, claims in claims_in(fields) if behavior in _DECIDING else ():
        # Among an act's parameters, `options` are settings.
        names = _ALTERNATIVES[:-1] if path == "parameters." else _ALTERNATIVES
        if any(has_substance(claims[name]) for name in names if name in claims):
            gives |= Gives.ALTERNATIVES
        if is_probability(claims.get("confidence")) or is_probability(claims.get("probability")):
            gives |= Gives.CONFIDENCE
    return gives


def _brought_data(fields: Fields) -> bool:
    key = {"ToolCalling": "output_payload", "Delegating": "result"}.get(fields["behavior"])
    if key is None or fields.get("success") is False or fields.get("outcome") in _FAILED:
        return False
    return has_substance(fields.get(key))


def _reasons(fields: Fields) -> bool:
    if fields["behavior"] == "Thinking" and has_substance(fields["output_payload"]):
        return True
    if fields["behavior"] == "Planning":
        return has_substance([step["description"] for step in fields["steps"]])
    inner = fields.get("model_invocation", {}).get("internal_reasoning")
    return fields["behavior"] != "Acting" and has_substance(inner)


def _might_give(behavior: str, absent_paths: list[str]) -> Gives:
    claims = Gives.ALTERNATIVES | Gives.CONFIDENCE
    by_place = {
        ("Observing", "trigger_payload"): Gives.OBSERVATION,
        ("ToolCalling", "output_payload"): Gives.DATA,
        ("Delegating", "result"): Gives.DATA,
        ("Thinking", "output_payload"): Gives.REASONING | claims,
        ("Reflecting", "output_payload"): Gives.REFLECTION,
        ("Acting", "parameters.$content"): claims,
        (behavior, "model_invocation.internal_reasoning"): Gives.REASONING,
    }
    might = NOTHING
    for path in absent_paths:
        might |= by_place.get((behavior, path), NOTHING)
    return might


def has_substance(value: Any) -> bool:
    """Tell whether a value holds, at any depth, a number, a truth value, a letter or a digit."""
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value
        elif isinstance(value, str):
            if value.strip() not in _BLANK_JSON and any(map(str.isalnum, value)):
                return True
        elif value is not None:
            return True
    return False


def is_probability(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= 1
