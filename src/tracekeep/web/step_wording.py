"""What a step of a decision cycle says, and how it went."""

from decimal import Decimal
from typing import Any, NamedTuple

from tracekeep.api.cycles import Step
from tracekeep.ledger.proofs.why import Finding
from tracekeep.ledger.records import marks
from tracekeep.ledger.records.claims import as_object
from tracekeep.ledger.records.content import encode_json
from tracekeep.ledger.records.forecast_form import ACTION_TYPES, forecast_in_words, outcome_in_words
from tracekeep.ledger.records.origins import INSTRUMENTED, RUNTIME, SELF_REPORTED
from tracekeep.ledger.scoring.steps import is_probability
from tracekeep.wording import shortened

ORIGINS = {
    SELF_REPORTED: "written by the agent's own code",
    INSTRUMENTED: "made from OpenTelemetry spans",
    RUNTIME: "published from a runtime's trace",
}
_LONGEST_INPUT = 120
_SAYING = "action_summary trigger_description goal asked output_payload reason target"
# The label of an Other record -> what the step is called, and what it says unless it has text.
_OTHERS = {
    marks.CLOSED: ("Closed", "The agent recorded that the cycle closed."),
    marks.CALL_BEGAN: ("Call began", ""),
    marks.JOIN: ("Join", "It gathers links for a step that has many."),
    marks.REFUSED: ("Refused", "The ledger refused the step that belonged here."),
    marks.SPAN: ("Span", "A span as it was received, kept as evidence."),
    "commentary": ("Commentary", ""),
    "reasoning_withheld": ("Reasoning", "The runtime did not keep its text."),
    "call_without_result": ("Call with no result", ""),
}

_MEMBER_NAMES = {
    "trigger_source": "from",
    "trigger_description": "about",
    "trigger_payload": "saw",
    "trigger_payload_summary": "saw",
    "input_payload": "input",
    "output_payload": "output",
    "action_type": "action",
    "target_system": "target",
    "action_summary": "summary",
    "execution_status": "status",
}


class Standing(NamedTuple):
    word: str
    # A badge's class.
    tone: str


_GOOD, _BAD, _OPEN, _NEUTRAL = "completed", "failed", "interrupted", "neutral"
# By the values of `outcome`, `execution_status` and `disposition`.
_STANDINGS = {
    "confirmed": Standing("confirmed", _GOOD),
    "approve": Standing("approved", _GOOD),
    "failed": Standing("failed", _BAD),
    "failure": Standing("failed", _BAD),
    "denied": Standing("denied", _BAD),
    "timeout": Standing("timed out", _BAD),
    "reject": Standing("rejected", _BAD),
    "pending": Standing("logged as pending", _OPEN),
    "escalated": Standing("escalated", _OPEN),
    "edit": Standing("edited", _OPEN),
    "no_response": Standing("no response", _OPEN),
    "simulated": Standing("simulated", _NEUTRAL),
    "cancel": Standing("cancelled", _NEUTRAL),
    "cancelled": Standing("cancelled", _NEUTRAL),
}


def standing(step: Step) -> Standing | None:
    """Good only if nothing that the record says speaks against it."""
    fields = step.fields
    if marks.label_of(fields) == marks.REFUSED:
        return Standing("not stored", _BAD)
    if step.settled_by:
        later = standing(step.settled_by)
        if later is None or step.settled_by.fields["execution_status"] == "pending":
            return Standing("went on later", _NEUTRAL)
        return Standing(f"{later.word} later", later.tone)
    stated = [
        "failed" if fields.get("success") is False else None,
        *(fields.get(name) for name in ("disposition", "execution_status", "outcome")),
        "simulated" if fields.get("dry_run") else None,
    ]
    found = [_STANDINGS[each] for each in stated if each in _STANDINGS]
    worst = min(found, key=lambda each: (each.tone != _BAD, each.tone == _GOOD), default=None)
    # Beside a forecast, "confirmed" would read as if it had come true.
    if worst and worst.tone == _GOOD and fields.get("action_type") in ACTION_TYPES:
        return Standing("forecast", _NEUTRAL) if _forecast(step) else worst
    return worst


def kind(step: Step) -> str:
    label = marks.label_of(step.fields)
    if label == marks.CLOSED and step.data().get("paused"):
        return "Paused"
    return _OTHERS[label][0] if label in _OTHERS else step.fields.get("behavior", "Erased")


def headline(step: Step) -> Any:
    fields = step.fields
    match fields.get("behavior"):
        case None:
            return "This record was erased."
        case "Other":
            return _other(step)
        case "ToolCalling":
            tool = fields["tool_meta"].get("name") or fields.get("description") or "A tool"
            given = shortened(_text(fields["input_payload"]), _LONGEST_INPUT)
            return f"{_text(tool)} {given} → {_text(fields['output_payload'])}"
        case "Thinking" if turn := _model_turn(fields["output_payload"]):
            return turn
        case "Attesting":
            reason = f": {fields['reason']}" if fields.get("reason") else ""
            return f"{fields['operator_id']}, at the gate {fields['gate_kind']}{reason}"
        case "Acting" if fields["action_type"] in ACTION_TYPES and (stated := _forecast(step)):
            return stated
        case "Observing" if observed := _observed(step):
            return observed
    said = (fields.get("verdict") or {}).get("conclusion")
    others = (fields[name] for name in _SAYING.split() if fields.get(name))
    return said or next(others, fields["behavior"])


def _other(step: Step) -> Any:
    label, data = step.fields["label"], step.data()
    if label == marks.CLOSED and (reason := data.get("paused")):
        return f"The cycle waits: {reason if isinstance(reason, str) else 'it needs approval'}."
    if label == marks.SPAN and data.get("name"):
        return data["name"]
    if label in (marks.CALL_BEGAN, "call_without_result") and data:
        return f"{data.get('tool')} {_text(data.get('arguments') or data.get('input') or '')}"
    if label in _OTHERS:
        return data.get("text") or _OTHERS[label][1] or step.fields.get("data") or label
    return f"{label}: {_text(data.get('text') or data)}" if data else label


def _model_turn(output: Any) -> str | None:
    """As it is made from a span: the model's words, and the calls that it asks for."""
    calls = output.get("tool_calls") if isinstance(output, dict) else None
    if not (isinstance(calls, list) and all(isinstance(call, dict) for call in calls)):
        return None
    names = ", ".join(_text(call.get("name")) for call in calls)
    return f"{_text(output.get('text') or '')} → asks for {names}".removeprefix(" → ")


def consumed(findings: list[Finding]) -> list[Finding]:
    """The line that a step was published from is where it came from, and no data that it used."""
    return [
        each
        for each in findings
        if not (each.field.startswith("sources") and each.value.get("kind") == "trace_record")
    ]


def member_name(name: str) -> str:
    """A field's name, short enough for a narrow column."""
    return _MEMBER_NAMES.get(name) or name.replace("_", " ")


def _forecast(step: Step) -> str | None:
    """From the parameters that are scored, whatever its summary says."""
    stated = as_object(step.fields.get("parameters")) or {}
    probability: Any = stated.get("probability")
    if not is_probability(float(probability) if type(probability) is Decimal else probability):
        return None
    question = stated.get("question") or step.fields["action_summary"]
    return forecast_in_words(question, stated.get("outcome", True), probability)


def _observed(step: Step) -> Any:
    fields = step.fields
    payload = fields.get("trigger_payload", fields.get("trigger_payload_summary"))
    seen = as_object(payload) or {}
    if "actual_outcome" in seen and "question" in seen:
        return outcome_in_words(seen["question"], seen["actual_outcome"])
    # What a person or another agent said is the payload, and the description only names its role.
    is_message = fields.get("trigger_type") in ("human_trigger", "agent_trigger")
    return payload if is_message and isinstance(payload, str) else None


def _text(value: Any) -> str:
    return value if isinstance(value, str) else encode_json(value).decode()
