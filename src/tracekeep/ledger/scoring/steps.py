"""Reducing each record to the evidence that it gives. An empty record gives none. No I/O."""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import json

from tracekeep.ledger.records.checking import links_of
from tracekeep.ledger.records.claims import claims_in, put_content
from tracekeep.ledger.records.content import SPILLED, Fields, content_value, ref_slots
from tracekeep.ledger.records.marks import RESTATES, citations
from tracekeep.ledger.records.schema import VERSIONS
from tracekeep.ledger.verifying.verifier import ProvenRecord

UNFIT = (AttributeError, KeyError, TypeError, ValueError)

_ALTERNATIVES = ("alternatives", "dissent", "counterfactual", "contingencies", "options")
# Sources that say where a record came from, and bring it no data.
_PROVENANCE = ("record", "trace_record")
_DECIDING = ("Thinking", "Planning", "Acting", "Escalating", "Attesting")
_FAILED = ("failure", "denied", "timeout", "cancelled")
_CLOCK_ERROR = 1  # In milliseconds: that of JavaScript's spans.
_BLANK_JSON = {"{}", "[]", "null", '""'}  # As schema 0.3 writes an empty value.


# What a record can give, as bits. An IntFlag is too slow for once per link.
OBSERVATION, DATA, ALTERNATIVES, CONFIDENCE, REASONING, REFLECTION = (1 << bit for bit in range(6))
NOTHING, ANYTHING = 0, 63
_MIGHT_GIVE = {
    ("Observing", "trigger_payload"): OBSERVATION,
    ("ToolCalling", "output_payload"): DATA,
    ("Delegating", "result"): DATA,
    ("Thinking", "output_payload"): REASONING | ALTERNATIVES | CONFIDENCE,
    ("Reflecting", "output_payload"): REFLECTION,
    ("Acting", "parameters.$content"): ALTERNATIVES | CONFIDENCE,
}


class Step(NamedTuple):
    record_id: str
    session_id: str | None  # None if the record is missing.
    logged_at: int
    acted_at: int | None  # For an Acting, the time that it states.
    links: list[str]
    gives: int
    might_give: int  # If what is missing were here.
    began_at: int | None = None  # By its span's clock, if it is instrumented.
    restates: str | None = None  # The Acting whose place it takes.


def missing_step(record: ProvenRecord) -> Step:
    return Step(record.record_id, None, record.logged_at, None, [], NOTHING, ANYTHING)


def read_step(
    record: ProvenRecord,
    fields: Fields,
    content: Callable[[str], bytes | None],
    absent: Callable[[str, str, str | None], None],
) -> Step:
    """Put the record's content into `fields`, and tell `absent` of each piece that is not there.

    The schema is not checked again, so that a stricter one never changes a score. A record that
    is too far from it raises one of `UNFIT`.
    """
    behavior, session_id, might = fields["behavior"], fields["session_id"], NOTHING
    if fields["schema_version"] not in VERSIONS:
        raise ValueError(f"this release knows no schema {fields['schema_version']!r:.40}")
    acted_at = fields["client_ts_utc"] if behavior == "Acting" else None
    if type(session_id) is not str or (behavior == "Acting" and type(acted_at) is not int):
        raise TypeError("its session_id or client_ts_utc has the wrong type")
    for holder, key, path in ref_slots(fields):
        digest = None if "enc" in holder[key] else holder[key]["sha256"]
        if digest is not None and (data := content(digest)) is not None:
            put_content(fields, holder, key, path, content_value(holder[key], data, json.decode))
            continue
        if key == SPILLED and digest is not None:
            holder.clear()  # The content would have replaced the fields beside it.
        holder[key] = None
        inner = path == "model_invocation.internal_reasoning"
        might |= REASONING if inner else _MIGHT_GIVE.get((behavior, path), NOTHING)
        absent(record.record_id, path, digest)
    links = _links(fields)
    return Step(
        record.record_id, session_id, record.logged_at, acted_at, links, _gives(fields), might
    )


def as_instrumented(step: Step, fields: Fields) -> Step:
    """An exporter sends spans late and in any order, so their own clock says what came first."""
    ended, lasted = fields["client_ts_utc"], fields.get("duration_ms", 0)
    if type(ended) is not int or type(lasted) is not int:
        raise TypeError("its client_ts_utc or duration_ms has the wrong type")
    restated = (key for key, one in citations(fields) if one.get("relation") == RESTATES)
    began_at = ended - lasted - _CLOCK_ERROR
    return step._replace(began_at=began_at, restates=next(restated, None))


def _links(fields: Fields) -> list[str]:
    cited = [item.get("input_record_id") for item in fields.get("inputs", ())]
    for source in fields.get("sources", ()):
        cited.append(source["ref"] if source["kind"] == "record" else source.get("record_id"))
    return [link.lower() for link in (*links_of(fields), *cited) if link]


def _gives(fields: Fields) -> int:
    behavior, gives = fields["behavior"], NOTHING
    cites = "sources" in fields and any(
        has_substance(one["ref"]) for one in fields["sources"] if one["kind"] not in _PROVENANCE
    )
    if behavior == "Observing":
        seen = fields.get("trigger_payload", fields["trigger_payload_summary"])
        gives |= OBSERVATION if cites or has_substance(seen) else NOTHING
    elif cites or _brought_data(fields):
        gives |= DATA
    if _reasons(fields):
        gives |= REASONING
    if behavior == "Reflecting" and has_substance(fields["output_payload"]):
        gives |= REFLECTION
    for path, claims in claims_in(fields) if behavior in _DECIDING else ():
        # Among an act's parameters, `options` are settings.
        names = _ALTERNATIVES[:-1] if path == "parameters." else _ALTERNATIVES
        if any(map(has_substance, map(claims.get, claims.keys() & names))):
            gives |= ALTERNATIVES
        if is_probability(claims.get("confidence")) or is_probability(claims.get("probability")):
            gives |= CONFIDENCE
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
