"""One method for each behavior, which builds its record. No I/O."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from tracekeep.ledger.errors import InvalidRecordError
from tracekeep.ledger.model import Ack
from tracekeep.ledger.records import forecast_form, marks
from tracekeep.ledger.records.content import Content, Fields
from tracekeep.ledger.records.ids import is_uuid

# A step, as its ack or its record id.
Step = Ack | str
Receipt = TypeVar("Receipt")

_OUTCOME_OF_STATUS = {"failed": "failure", "cancelled": "cancelled"}
_OUTCOME_OF_RULING = {"reject": "denied", "cancel": "cancelled", "no_response": "timeout"}


class Steps(Generic[Receipt]):
    """Each method hands its behavior and fields to `record`, and returns what that does.

    Every method also takes:

    - `upstream`: the step or steps that it is built on, in place of the previous one;
    - `parent`: the step that contains it;
    - `cites`: records of any agent in this ledger that it relies on;
    - `confidence` (0 to 1), `alternatives` and `conclusion`, which go into `verdict`;
    - `timeout`: how many seconds to wait for the ack;
    - any other field of schema 0.5, such as `model_invocation`, `sources` or `tags`.
    """

    def __init__(self, agent: str, record: Callable[[str, Fields], Receipt]) -> None:
        self.agent = agent
        self._record = record

    def observing(
        self, description: str, payload: Any = None, *, source: str = "agent", **more: Any
    ) -> Receipt:
        """Record what set the cycle off."""
        fields: Fields = {"trigger_source": source, "trigger_description": description}
        if payload is not None:
            fields["trigger_payload"] = payload
            if not isinstance(payload, bytes):
                fields["trigger_payload_summary"] = _opening(payload)
        return self._step("Observing", fields, more)

    def tool_calling(
        self, name: str, arguments: Any = None, result: Any = None, **more: Any
    ) -> Receipt:
        """Record a call to something outside. `outcome` is `success` unless given."""
        return self._step("ToolCalling", tool_fields(name, arguments, result), more)

    def planning(
        self, goal: str, steps: Iterable[str | Mapping[str, Any]] = (), **more: Any
    ) -> Receipt:
        numbered = [
            {"index": index, **({"description": step} if isinstance(step, str) else step)}
            for index, step in enumerate([steps] if isinstance(steps, str) else steps)
        ]
        return self._step("Planning", {"goal": goal, "steps": numbered}, more)

    def thinking(self, output: Any, *, inputs: Sequence[Any] = (), **more: Any) -> Receipt:
        """Record an analysis, with its `prompt` if there was one."""
        fields = {"output_payload": output, "inputs": _inputs(inputs) or None}
        return self._step("Thinking", fields, more, conclusion=output)

    def acting(
        self,
        action_type: str,
        summary: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        target: str = "agent",
        status: str = "confirmed",
        **more: Any,
    ) -> Receipt:
        """Record a commitment, such as `order.place`."""
        fields = {
            "action_type": action_type,
            "action_summary": summary,
            "parameters": parameters and dict(parameters),
            "target_system": target,
            "execution_status": status,
            "record_phase": "pre_execution" if status == "pending" else "post_execution",
        }
        if status != "pending":
            fields["outcome"] = _OUTCOME_OF_STATUS.get(status, "success")
        return self._step("Acting", fields, more, conclusion=summary)

    def forecast(
        self, question: str, probability: float, outcome: str | int | bool = True, **more: Any
    ) -> Receipt:
        """Commit to the probability that `outcome` is the answer to a question, as an Acting.

        The question's text identifies it in the whole Trace, so put its date in it.
        """
        _check_answer(question, outcome, "outcome")
        if isinstance(probability, bool | str | None) or not 0 <= probability <= 1:
            raise InvalidRecordError("expected a number from 0 to 1", "probability")
        stated = {"question": question, "outcome": outcome, "probability": float(probability)}
        summary = forecast_form.forecast_in_words(question, outcome, float(probability))
        return self.acting(forecast_form.ACTION_TYPE, summary, stated, **more)

    def resolve(self, question: str, outcome: str | int | bool, **more: Any) -> Receipt:
        """Report a question's true answer, as an Observing. Any cycle of the agent will do."""
        _check_answer(question, outcome, "actual_outcome")
        reported = {"question": question, "actual_outcome": outcome}
        more = {"trigger_type": "outcome_trigger", **more}
        return self.observing(forecast_form.outcome_in_words(question, outcome), reported, **more)

    def reflecting(self, output: Any, *, inputs: Sequence[Any] = (), **more: Any) -> Receipt:
        """Record hindsight. `upstream` may name steps of any earlier cycle."""
        fields = {"output_payload": output, "inputs": _inputs(inputs)}
        return self._step("Reflecting", fields, more, conclusion=output)

    def attesting(
        self, operator: str, disposition: str, *, gate: str = "approval", **more: Any
    ) -> Receipt:
        """Record a person's ruling. A `reject` needs a `reason`."""
        fields = {
            "operator_id": operator,
            "disposition": disposition,
            "gate_kind": gate,
            "outcome": _OUTCOME_OF_RULING.get(disposition, "success"),
            "written_by": {"component": "tracekeep", "credential": self.agent},
        }
        return self._step("Attesting", fields, more, conclusion=disposition)

    def escalating(self, asked: Any, *, kind: str = "question", **more: Any) -> Receipt:
        """Record a question to a person, with its `options` if it has any."""
        fields = {"asked": asked, "kind": kind, "outcome": "escalated"}
        return self._step("Escalating", fields, more)

    def delegating(self, goal: Any, *, kind: str = "spawn", **more: Any) -> Receipt:
        """Record work given to another agent, with its `result` if it was awaited."""
        return self._step("Delegating", {"goal": goal, "kind": kind, "outcome": "success"}, more)

    def memorizing(
        self, target: Any, *, op: str = "add", scope: str = "project", **more: Any
    ) -> Receipt:
        """Record a change to state that outlasts the cycle."""
        fields = {"target": target, "op": op, "scope": scope, "outcome": "success"}
        return self._step("Memorizing", fields, more)

    def other(self, label: str, data: Mapping[str, Any] | None = None, **more: Any) -> Receipt:
        return self._step("Other", {"label": label, "data": dict(data or {})}, more)

    def _step(self, behavior: str, fields: Fields, more: Fields, conclusion: Any = None) -> Receipt:
        claims: Fields = {
            k: more.pop(k) for k in ("conclusion", "confidence", "alternatives") if k in more
        }
        if claims:
            by = "human" if behavior == "Attesting" else "model"
            short = None if conclusion is None else _opening(conclusion)
            verdict: Fields = {"conclusion": short, "decided_by": by, **claims}
            more["verdict"] = {**verdict, **more.get("verdict", {})}
        if (upstream := more.pop("upstream", None)) is not None:
            more.setdefault("upstream_record_id", list(map(id_of, _each(upstream))))
        if (parent := more.pop("parent", None)) is not None:
            more["parent_record_id"] = id_of(parent)
        if cited := _each(more.pop("cites", None) or ()):
            more["sources"] = [*(more.get("sources") or ()), *map(_citing, cited)]
        return self._record(behavior, {**fields, **more})


def id_of(step: Step) -> str:
    return step.record_id if isinstance(step, Ack) else step


def _each(steps: Step | Iterable[Step]) -> list[Step]:
    return [steps] if isinstance(steps, Ack | str) else list(steps)


def _citing(step: Step) -> Fields:
    if not is_uuid(str(id_of(step))):
        raise InvalidRecordError("expected an ack, or a record's whole id", "cites")
    return marks.citing_source(str(id_of(step)), getattr(step, "agent_id", None))


def tool_fields(name: str, arguments: Any, result: Any) -> Fields:
    return {
        "tool_meta": {"name": name},
        "input_payload": arguments,
        "output_payload": result,
        "outcome": "success",
    }


def _check_answer(question: object, outcome: object, outcome_field: str) -> None:
    for field, value in (("question", question), (outcome_field, outcome)):
        # NumPy's scalars are stored as the plain values that they stand for.
        plain = value.tolist() if hasattr(value, "tolist") else value
        if forecast_form.question_key(plain) is None:
            raise InvalidRecordError("expected text, a number, true or false", field)


def _inputs(values: Sequence[Any]) -> list[Fields]:
    values = values if isinstance(values, list | tuple) else [values]
    return [
        value if isinstance(value, dict) and "input_payload" in value else {"input_payload": value}
        for value in values
    ]


def _opening(value: Any) -> str:
    """The first words of a payload, for a field that sums it up. The whole is kept as content."""
    try:
        text = Content.of(value).data[:1000].decode(errors="ignore")
    except (TypeError, ValueError, RecursionError):
        return ""  # Storing the payload itself reports the cause.
    # Only whole words, since half of a credential is not recognised as one.
    return text if len(text) <= 200 else re.sub(r'[^\s"\u3001\u3002\uff0c]*$', "", text[:199]) + "…"
