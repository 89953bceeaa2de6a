"""The records that a run becomes. The same spans give the same records and ids. No I/O."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import msgspec

from tracekeep.ledger.otel import conventions, costs
from tracekeep.ledger.otel.conventions import MODEL, TOOL
from tracekeep.ledger.otel.flow import flow
from tracekeep.ledger.otel.messages import as_text, text_of
from tracekeep.ledger.otel.span import CLIENT, MILLISECOND, Span
from tracekeep.ledger.otel.tree import Node, Run
from tracekeep.ledger.records import limits, marks, origins
from tracekeep.ledger.records.content import SPILLED, Content, Fields
from tracekeep.ledger.records.ids import id_text

_SUMMARY = 200
_CLASSIFICATION = {"source": origins.INSTRUMENTED, "mapper": "tracekeep.otel/1"}


def derived_id(*parts: object) -> str:
    """A UUID of version 8. Its first digits differ between records, so a prefix names one."""
    raw = bytearray(sha256(repr(parts).encode()).digest()[:16])
    raw[6], raw[8] = raw[6] & 0x0F | 0x80, raw[8] & 0x3F | 0x80
    return id_text(raw)


def evidence_id(span: Span) -> str:
    return derived_id(span.trace_id, span.identity)


def closing_id(trace_id: str, number: int) -> str:
    """Closings are numbered through a trace, so that its cycles can be found from its id alone."""
    return derived_id(trace_id, "closing", number)


def evidence(span: Span, content: Content) -> Fields:
    at = span.end_time_unix_nano or span.start_time_unix_nano
    return _mark(evidence_id(span), at, marks.SPAN, {SPILLED: content.ref()})


def closing(record_id: str, at: int, *, is_connected: bool) -> Fields:
    data = {} if is_connected else {"paused": "a span that encloses others has not arrived"}
    return _mark(record_id, at, marks.CLOSED, data)


def _mark(record_id: str, at: int, label: str, data: Fields) -> Fields:
    return _record(record_id, "Other", at) | {"executor": "det", "label": label, "data": data}


def _record(record_id: str, behavior: str, at: int) -> Fields:
    return {
        "record_id": record_id,
        "behavior": behavior,
        "client_ts_utc": at // MILLISECOND,
        "executor": "ai",
        "record_phase": "post_execution",
        "classification": _CLASSIFICATION,
    }


class RunRecords:
    """`acted` has the latest stored Acting of each run, by its `execution_id`."""

    def __init__(self, run: Run, acted: Mapping[str, Fields], *, is_connected: bool) -> None:
        self._run, self._acted, self._is_connected = run, acted, is_connected
        self._trace_id = run.nodes[0].span.trace_id
        self._key = run.head.span.span_id if run.head else self._trace_id
        self._ids: dict[Node, str] = {}
        self.records: list[Fields] = []
        self.content: dict[str, Content] = {}

    def build(self) -> None:
        head, steps = self._run.head, flow(self._run.steps)
        turns = [node for node in steps if node.role == MODEL]
        observing = self._observing(head or next(iter(steps)), turns[:1])
        self._add_steps(steps, [observing])
        if head or (turns and self._is_connected):
            last = head or max(steps, key=lambda step: step.end)
            # What began after the run had ended was no ground for its result.
            grounds = {step: fed for step, fed in steps.items() if step.began_in(last)}
            self._acting(last, grounds, observing)

    def _add_steps(self, steps: dict[Node, list[Node]], given: list[str]) -> None:
        """A step that has steps inside it comes after them, since its result is built on them."""
        shared: dict[int, list[str]] = {}
        for step, fed_by in steps.items():
            if id(fed_by) not in shared:
                links = [self._ids[source] for source in fed_by]
                shared[id(fed_by)] = self._gathered(links, step.start // MILLISECOND)
            upstream = shared[id(fed_by)] or given
            inner = flow(step.steps) if step.steps else {}
            self._add_steps(inner, upstream)
            if step.role == MODEL:
                behavior, fields = "Thinking", self._thinking(step)
            elif step.role == TOOL:
                behavior, fields = "ToolCalling", self._tool_calling(step, fed_by)
            else:
                behavior, fields = "Delegating", self._delegating(step, inner)
            self._ids[step] = derived_id(self._trace_id, step.span.span_id, "step")
            record = self._of_span(self._ids[step], behavior, step) | fields
            self._add(_priced(record, step), [*upstream, *self._last_of(inner)])

    def _observing(self, node: Node, turns: list[Node]) -> str:
        asked = _asked(turns) or conventions.new_request(node.span)
        given = conventions.run_input(node.span) if self._run.head else None
        given = asked if given is None else given
        summary = _summary(given if isinstance(given, str) else asked or given)
        record_id = derived_id(self._trace_id, self._key, "input", as_text(given))
        record = _record(record_id, "Observing", node.start) | {
            "executor": "det",
            "sources": [_source(node)],
            "trigger_source": conventions.service_name(node.span)[:256],
            "trigger_type": "signal_trigger",
            "trigger_description": summary or _summary(node.span.name) or "A run began",
            "trigger_payload_summary": summary,
        }
        self._add(record | ({"trigger_payload": self._ref(given)} if given else {}), [])
        return record_id

    def _thinking(self, turn: Node) -> Fields:
        ending, error = turn.ending
        invocation = conventions.invocation(turn.span)
        if reasoning := "\n".join(text for one in turn.said for text in one.reasoning):
            invocation["internal_reasoning"] = self._ref(reasoning)
        if turn.said and (reason := turn.said[0].finish_reason):
            invocation.setdefault("finish_reason", reason[:256])
        output: Any = text_of(turn.said) or turn.result or ""
        if turn.calls:
            output = {**({"text": output} if output else {}), "tool_calls": turn.calls}
        fields = {**ending, "model_invocation": invocation, "output_payload": self._ref(output)}
        if prompt := text_of(turn.heard) or turn.span.attributes.get("input.value"):
            fields["prompt"] = self._ref(prompt)
        return fields | ({"notes": error[:2048]} if error else {})

    def _tool_calling(self, tool: Node, fed_by: list[Node]) -> Fields:
        ending, error = tool.ending
        about, arguments = {"name": conventions.tool_name(tool.span)}, tool.arguments
        if tool.call_id:
            about["call_id"] = tool.call_id
            # LangChain drops the name of a sole argument.
            if not isinstance(arguments, dict) and len(fed_by) == 1:
                asked = (c for c in fed_by[0].calls if c["id"] == tool.call_id)
                arguments = next((call["arguments"] for call in asked), None) or arguments
        return ending | {
            "executor": "det",
            "tool_meta": about,
            "input_payload": self._ref(arguments),
            "output_payload": self._ref((error or None) if tool.result is None else tool.result),
        }

    def _delegating(self, agent: Node, inner: dict[Node, list[Node]]) -> Fields:
        ending, error = agent.ending
        name = conventions.agent_name(agent.span)
        turns = [step for step in inner if step.role == MODEL]
        fields = ending | self._remote_usage(agent)
        if (result := _result(agent, turns) or error or None) is not None:
            fields["result"] = self._ref(result)
        goal = conventions.run_input(agent.span) or _asked(turns[:1]) or name
        return fields | {"kind": "spawn", "goal": self._ref(goal), "delegate_agent_id": name[:256]}

    def _acting(self, node: Node, grounds: dict[Node, list[Node]], observing: str) -> None:
        ending, error = _ending_of_run(self._run, node)
        speakers = [step for step in grounds if step.role != TOOL]
        result = None if error else _result(self._run.head, speakers)
        spoken = result if isinstance(result, str) else _result(None, speakers) or result
        statuses = {"success": "confirmed", "escalated": "pending", "cancelled": "cancelled"}
        fields = ending | {
            "action_type": "agent.respond",
            "target_system": "caller",
            "action_summary": _summary(error or spoken) or "The run ended",
            "execution_status": statuses.get(ending["outcome"], "failed"),
            "execution_id": self._key,
        }
        if result is not None:
            fields["output_payload"] = self._ref(result)
        upstream = self._last_of(grounds) or [observing]
        version = observing, sorted(self._ids.values()), node.span.identity
        record = self._of_span(derived_id(self._trace_id, self._key, version), "Acting", node)
        if conversation := conventions.conversation(node.span):
            # A digest, so that erasing the span leaves nothing of a name that its user chose.
            record["sources"][0][marks.CONVERSATION] = derived_id(conversation)
        if earlier := self._acted.get(self._key):
            # Stored steps cannot be linked to those that came late, so this one names them all.
            upstream = [observing, *(k for step, k in self._ids.items() if step.began_in(node))]
            record["sources"].append(marks.restating_source(earlier["record_id"]))
            if all(earlier.get(k) == fields.get(k) for k in ("output_payload", "outcome")):
                record["tags"] = [marks.RELINKED]
        else:
            fields |= self._remote_usage(node)
        self._add(_priced(record | fields, node), upstream)

    def _remote_usage(self, agent: Node) -> Fields:
        """A local agent's totals would count its turns twice. A hosted agent shows no turns."""
        is_hosted = agent.role == conventions.AGENT and agent.span.kind == CLIENT
        if is_hosted and not agent.steps and conventions.tokens(agent.span):
            return {"model_invocation": conventions.invocation(agent.span)}
        return {}

    def _of_span(self, record_id: str, behavior: str, node: Node) -> Fields:
        record = _record(record_id, behavior, node.end)
        record["duration_ms"] = node.end // MILLISECOND - node.start // MILLISECOND
        record["sources"] = [_source(node)]
        return record

    def _last_of(self, steps: dict[Node, list[Node]]) -> list[str]:
        distinct = {id(fed_by): fed_by for fed_by in steps.values()}
        used = {source for fed_by in distinct.values() for source in fed_by}
        return [self._ids[step] for step in steps if step not in used]

    def _add(self, record: Fields, upstream: list[str]) -> None:
        record["upstream_record_id"] = self._gathered(upstream, record["client_ts_utc"])
        self.records.append(record)

    def _gathered(self, links: list[str], at_ms: int) -> list[str]:
        """Join links until a record has room for them."""
        while len(links) > limits.LINKS:
            parts = [links[at : at + limits.LINKS] for at in range(0, len(links), limits.LINKS)]
            links = [derived_id(part) for part in parts]
            for record_id, part in zip(links, parts, strict=True):
                self._add(_mark(record_id, at_ms * MILLISECOND, marks.JOIN, {}), part)
        return links

    def _ref(self, value: Any) -> Fields:
        content = Content.of(value)
        self.content[content.sha256] = content
        return content.ref()


def _source(node: Node) -> Fields:
    return marks.citing_source(evidence_id(node.span), None) | {"span_id": node.span.span_id}


def _priced(record: Fields, node: Node) -> Fields:
    """A `model_invocation` takes no other fields, so the terms go with the span's source."""
    if invocation := record.get("model_invocation"):
        terms = costs.price_terms(node.span, invocation)
        if stated := msgspec.to_builtins(terms):
            record["sources"][0]["price_terms"] = stated
        if "cost_usd" not in invocation:
            cost = costs.list_price(invocation, terms, record["client_ts_utc"])
            invocation.update({} if cost is None else {"cost_usd": cost})
    return record


def _ending_of_run(run: Run, last: Node) -> tuple[Fields, str]:
    """A run's own span may say that all went well, though its work broke off inside it."""
    own = last.ending
    if own[0]["outcome"] != "success" or not run.head:
        return own
    spoke_at = max((step.start for step in run.steps if step.role == MODEL), default=0)
    latest = max((step.end for step in run.steps), default=0)
    has_result = conventions.run_output(run.head.span) is not None
    for node in run.nodes:
        if node.end > spoke_at:
            ending = node.ending
            outcome = ending[0]["outcome"]
            is_last_agent = node.role == conventions.AGENT and node.end >= latest and not has_result
            if outcome == "escalated" or (outcome != "success" and is_last_agent):
                return ending
    return own


def _asked(turns: list[Node]) -> str:
    return text_of([message for turn in turns for message in turn.heard if message.role == "user"])


def _result(agent: Node | None, speakers: list[Node]) -> Any:
    """What the agent's span states, or else what was said last inside it."""
    if agent and (stated := conventions.run_output(agent.span)) is not None:
        return stated
    if not speakers:
        return None
    if (last := speakers[-1]).role == MODEL:
        return text_of(last.said) or last.result
    return _result(last, [step for step in flow(last.steps) if step.role != TOOL])


def _summary(value: Any) -> str:
    return as_text(value).strip()[:_SUMMARY]
