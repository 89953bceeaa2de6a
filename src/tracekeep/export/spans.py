"""A Session as spans of OpenTelemetry's GenAI conventions, in OTLP's JSON form.

A Loop is a trace: an `invoke_agent` span over a `chat` span for each model call and an
`execute_tool` span for each call. A subagent's Loops are under the call that launched it.
"""

from collections.abc import Iterator
from hashlib import sha256
from itertools import groupby
from typing import Any, NamedTuple

import msgspec

from tracekeep.export.steps import (
    AGENT,
    PROSE,
    USER,
    Json,
    Step,
    call_id,
    present,
    steps_of,
    tool_name,
)
from tracekeep.ledger.otel.otlp_json import key_values
from tracekeep.model import price_terms, roles
from tracekeep.query.reading.transcript import Item, Loop, ModelCall, Transcript

_INTERNAL, _CLIENT = 1, 3
_ERROR = 2
# Traces name the model and not who served it, so this is its maker.
_PROVIDERS = {
    "anthropic": ("claude",),
    "openai": ("gpt", "codex", "o1", "o3", "o4"),
    "gcp.gemini": ("gemini",),
    "deepseek": ("deepseek",),
    "mistral_ai": ("mistral", "codestral", "devstral"),
    "x_ai": ("grok",),
}


class _Parent(NamedTuple):
    trace_id: str
    span_id: str | None


def request_of(transcript: Transcript) -> Json:
    """An `ExportTraceServiceRequest`."""
    scope = {"scope": {"name": "tracekeep"}, "spans": list(_Spans(transcript).of_session(None))}
    resource = {"attributes": _key_values({"service.name": transcript.session.runtime})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [scope]}]}


class _Spans:
    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        # The latest time seen: where a model call starts, and what stands in for a missing time.
        self.now = transcript.session.created_at or 0
        self.launchers: dict[int, _Parent] = {}

    def of_session(self, parent: _Parent | None) -> Iterator[Json]:
        by_loop: dict[int | None, list[Step]] = {}
        for loop_id, steps in groupby(
            steps_of(self.transcript), lambda s: s.loop and s.loop.loop_id
        ):
            by_loop.setdefault(loop_id, []).extend(steps)
        for loop in filter(None, (section.loop for section in self.transcript.sections)):
            own = by_loop.get(loop.loop_id, [])
            # What a fork copied is in its parent's export, unless the copy is all there is.
            if not loop.inherited or any(s.model_calls or not s.items[0].inherited for s in own):
                yield from self._of_loop(loop, own, parent)
        for number, step in enumerate(by_loop.get(None, [])):
            if step.model_calls:
                name, self.now = f"apart {number}", step.occurred_at or self.now
                yield from self._chats(step, parent or self._new_trace(name), name, [])
        for subagent in self.transcript.subagents:
            yield from _Spans(subagent).of_session(self.launchers.get(subagent.session.session_id))

    def _of_loop(self, loop: Loop, steps: list[Step], parent: _Parent | None) -> Iterator[Json]:
        name = f"loop {loop.position}"
        parent = parent or self._new_trace(name)
        inside = _Parent(parent.trace_id, self._id(name))
        start = self.now = loop.started_at or self.now
        unread: list[Json] = []
        for number, step in enumerate(steps):
            if step.source == AGENT:
                yield from self._chats(step, inside, f"{name} step {number}", unread)
                unread = []
                for position, call in enumerate(item for item in step.items if item.is_call):
                    yield self._tool(call, inside, f"{name} step {number} call {position}")
                    unread += map(_tool_message, self.transcript.outputs[call.item_id])
            else:
                self.now = max(self.now, step.occurred_at or 0)
                unread.append(_message("user" if step.source == USER else "system", step.text()))
        asked = [_message("user", step.text()) for step in steps if step.source == USER]
        answers = filter(None, (step.text(roles.FINAL_ANSWER) for step in steps))
        answered = [_message("assistant", text, finish_reason="stop") for text in answers]
        runtime = self.transcript.session.runtime
        attributes = {
            "error.type": "loop_failed" if loop.outcome == "failed" else None,
            **_model(loop.model),
            "gen_ai.agent.name": runtime,
            "gen_ai.input.messages": _json(asked),
            "gen_ai.output.messages": _json(answered),
            "tracekeep.loop": loop.position,
            "tracekeep.outcome": loop.outcome,
            "tracekeep.rewound": not loop.active or None,
            "tracekeep.title": self.transcript.session.title,
            "tracekeep.project": self.transcript.session.project,
            "vcs.ref.head.name": self.transcript.session.branch,
            "tracekeep.working_directory": self.transcript.session.working_directory,
        }
        times = start, max(self.now, loop.ended_at or 0)
        yield self._span("invoke_agent", runtime, parent, name, times, attributes)

    def _chats(self, step: Step, parent: _Parent, name: str, unread: list[Json]) -> Iterator[Json]:
        """The step's last model call has its messages. The input is only what is new."""
        # Some runtimes write the counts only after the tools have run.
        spoken = max((item.occurred_at or 0 for item in step.items), default=0)
        calls: list[ModelCall | None] = [*step.model_calls] or [None]
        for number, call in enumerate(calls):
            model = call.model if call else step.loop.model if step.loop else None
            attributes = _model(model) | (_usage(call) if call else {})
            end = min(filter(None, (spoken, call.occurred_at if call else None)), default=0)
            if call is calls[-1] and step.items:
                attributes["gen_ai.input.messages"] = _json(unread)
                attributes["gen_ai.output.messages"] = _json([self._response(step)])
            start, self.now = self.now, max(self.now, end)
            yield self._span(
                "chat", model, parent, f"{name} chat {number}", (start, self.now), attributes
            )

    def _response(self, step: Step) -> Json:
        parts = []
        for item in step.items:
            if item.is_call:
                call = present(id=call_id(item), name=tool_name(item))
                parts.append({"type": "tool_call", **call, "arguments": self._arguments(item)})
            elif item.text:
                parts.append(
                    {"type": "text" if item.role in PROSE else "reasoning", "content": item.text}
                )
        reason = "tool_call" if any(item.is_call for item in step.items) else "stop"
        return {"role": "assistant", "parts": parts, "finish_reason": reason}

    def _tool(self, call: Item, parent: _Parent, name: str) -> Json:
        outputs = self.transcript.outputs[call.item_id]
        start = call.occurred_at or self.now
        end = max([start, *(output.occurred_at or 0 for output in outputs)])
        self.now = max(self.now, end)
        for subagent in self.transcript.launched_by(call):
            launcher = _Parent(parent.trace_id, self._id(name))
            self.launchers.setdefault(subagent.session.session_id, launcher)
        tool = tool_name(call)
        attributes = {
            "error.type": "tool_error" if any(output.failed for output in outputs) else None,
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.id": call_id(call),
            "gen_ai.tool.call.arguments": _json(self._arguments(call)),
            "gen_ai.tool.call.result": "\n".join(o.text for o in outputs if o.text) or None,
            "process.exit.code": outputs[-1].exit_code if outputs else None,
            "tracekeep.refused": any(output.refused for output in outputs) or None,
            "tracekeep.record_ids": [i for item in (call, *outputs) for i in item.record_ids],
        }
        return self._span("execute_tool", tool, parent, name, (start, end), attributes)

    def _arguments(self, call: Item) -> Any:
        return self.transcript.arguments.get(call.item_id) or call.text

    def _span(
        self,
        operation: str,
        subject: str | None,
        parent: _Parent,
        name: str,
        times: tuple[int, int],
        attributes: Json,
    ) -> Json:
        common = {
            "gen_ai.operation.name": operation,
            "gen_ai.conversation.id": self.transcript.session.native_id,
        }
        return present(
            traceId=parent.trace_id,
            spanId=self._id(name),
            parentSpanId=parent.span_id,
            name=f"{operation} {subject or ''}".rstrip(),
            kind=_CLIENT if operation == "chat" else _INTERNAL,
            startTimeUnixNano=_nanoseconds(times[0]),
            endTimeUnixNano=_nanoseconds(times[1]),
            attributes=_key_values(common | attributes),
            status=attributes.get("error.type") and {"code": _ERROR},
        )

    def _new_trace(self, name: str) -> _Parent:
        return _Parent(self._id(f"trace of {name}", 32), None)

    def _id(self, name: str, digits: int = 16) -> str:
        """The same on every export, so that a backend can tell what it has already."""
        session = self.transcript.session
        whose = f"{session.runtime} {session.native_id} {session.created_at}"
        return sha256(f"{whose} {name}".encode()).hexdigest()[:digits]


def _model(model: str | None) -> Json:
    name = (model or "").lower().rpartition("/")[2]
    provider = next((each for each, starts in _PROVIDERS.items() if name.startswith(starts)), None)
    return {"gen_ai.provider.name": provider, "gen_ai.request.model": model}


def _usage(call: ModelCall) -> Json:
    return {
        "gen_ai.usage.input_tokens": call.input,
        "gen_ai.usage.output_tokens": call.output,
        "gen_ai.usage.cache_read.input_tokens": call.cached,
        "gen_ai.usage.cache_write.input_tokens": call.cache_write,
        "gen_ai.usage.reasoning.output_tokens": call.reasoning,
        "tracekeep.cost_usd": call.cost_usd,
        price_terms.ATTRIBUTE: _json(price_terms.PriceTerms.read(call)),
        "tracekeep.record_ids": [call.record_id],
    }


def _message(role: str, text: str, **more: str) -> Json:
    return {"role": role, "parts": [{"type": "text", "content": text}], **more}


def _tool_message(output: Item) -> Json:
    part = {"type": "tool_call_response", "id": call_id(output), "response": output.text}
    return {"role": "tool", "parts": [part]}


def _json(value: Any) -> str | None:
    return msgspec.json.encode(value).decode() if value else None


def _nanoseconds(at: int) -> str:
    return str(min(max(at, 0) * 1_000_000, 2**64 - 1))


def _key_values(values: Json) -> list[Json]:
    return key_values(present(**values))
