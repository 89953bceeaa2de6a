"""Reads a decision cycle. Each line is a TraceRecord, with its content in place of references."""

from typing import Any, ClassVar

from msgspec import UNSET, Struct, defstruct
from msgspec.structs import astuple

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, FAILED, INTERRUPTED, Item, PartialUsage
from tracekeep.model.ids import cycle_key
from tracekeep.model.price_terms import PriceTerms
from tracekeep.runtimes.calls import readable, string_at
from tracekeep.runtimes.content import whole_number
from tracekeep.runtimes.reader import Reader, SideFiles

# Behavior -> its role, and the fields that make its text.
_TEXT_FIELDS = {
    "Observing": (roles.CONTEXT, "trigger_description trigger trigger_source"),
    "Thinking": (roles.REASONING, "prompt input_payloads output_payload"),
    "Planning": (roles.REASONING, "goal steps contingencies"),
    "Reflecting": (roles.REASONING, "input_payloads output_payload"),
    "Acting": (
        roles.FINAL_ANSWER,
        "action_summary action_type parameters output_payload target_system execution_id",
    ),
    "Delegating": (roles.DELEGATION, "goal"),
    "Escalating": (roles.COMMENTARY, "asked options"),
    "Attesting": (roles.STEERING, "disposition gate_kind operator_id reason decision patch"),
    "Memorizing": (roles.STATE, "op scope target"),
    "Other": (roles.UNKNOWN, "label data"),
}
_TOOL_TEXT = "description input_payload"
_COMMON_TEXT = "notes verdict tags"
_FAILED = {"success": False, "failure": True, "denied": True, "timeout": True}
_CLOSED = "tracekeep.closed"
_BOOKKEEPING = (_CLOSED, "tracekeep.join", "tracekeep.span")
_RELINKED = "tracekeep.relinked"
_NOTICES = ("tracekeep.call_began", "tracekeep.refused")
_ENDINGS = {
    "confirmed": COMPLETED,
    "simulated": COMPLETED,
    "failed": FAILED,
    "cancelled": INTERRUPTED,
}


class Invocation(Struct, gc=False):
    model_name: str | None = None
    invocation_kind: str = "live"
    internal_reasoning: Any = None
    tokens_in: int | None = None
    tokens_out: int | None = None
    cache_read_tokens: int | None = None
    cache_creation_tokens: int | None = None


class Input(Struct, gc=False):
    input_payload: Any = None


class Source(Struct, gc=False):
    price_terms: Any = None


class _Fields(Struct, gc=False):
    """The fields of a TraceRecord that the reader inspects, of any behavior and version."""

    behavior: str = ""
    agent_id: str = ""
    model_invocation: Invocation | None = None
    outcome: str = ""
    success: bool | None = None
    duration_ms: int | None = None
    execution_status: str = ""
    delegate_agent_id: str | None = None
    child_session_id: str | None = None
    tool_meta: Any = None
    inputs: list[Input] = []
    sources: list[Source] = []
    # None if it was erased, and then its summary does not stand in.
    trigger_payload: Any = UNSET
    trigger_payload_summary: Any = None
    label: Any = None
    data: Any = None
    tags: list[str] = []
    input_payload: Any = None
    output_payload: Any = None
    result: Any = None

    @property
    def input_payloads(self) -> list[Any]:
        return [each.input_payload for each in self.inputs]

    @property
    def trigger(self) -> Any:
        stated = self.trigger_payload is not UNSET
        return self.trigger_payload if stated else self.trigger_payload_summary


_NAMES = " ".join([_TOOL_TEXT, _COMMON_TEXT, *(names for _, names in _TEXT_FIELDS.values())])
_ONLY_TEXT = sorted(set(_NAMES.split()).difference(dir(_Fields)))
_TraceRecord = defstruct(
    "TraceRecord", [(each, Any, None) for each in _ONLY_TEXT], bases=(_Fields,)
)


class CycleReader(Reader):
    line_type: ClassVar[type[Any]] = _TraceRecord

    def read(self, line: _Fields, side_files: SideFiles) -> str | None:
        timeline, behavior = self.timeline, line.behavior
        timeline.identify("ledger.session_id")
        timeline.own_line(timeline.at)
        if line.label == _CLOSED and not (isinstance(line.data, dict) and line.data.get("paused")):
            timeline.end_running_loop(COMPLETED)  # An agent may well decide not to act.
        if line.label in _BOOKKEEPING or _RELINKED in line.tags:
            return None
        if timeline.loop is None:
            timeline.open_loop("ledger.cycle")
        if line.model_invocation is not None:
            self._model_call(line.model_invocation, line.sources)
        if behavior == "ToolCalling":
            self._tool_call(line)
        elif behavior in _TEXT_FIELDS:
            self._add_item(line, behavior)
        else:
            return behavior
        return None

    def _add_item(self, line: _Fields, behavior: str) -> None:
        timeline, (role, names) = self.timeline, _TEXT_FIELDS[behavior]
        text, rule = _text(line, names), f"ledger.{behavior.lower()}"
        if timeline.header.opening is None:
            timeline.input_role(text)
        if role == roles.REASONING:
            timeline.reason(text, "full", rule)
            return
        item = timeline.add(role, text, rule)
        if line.execution_status == "pending":  # An intent answers nothing, and ends nothing.
            item.role = roles.COMMENTARY
        elif line.label in _NOTICES:
            item.role = roles.NOTICE
        elif behavior == "Acting":
            timeline.end_loop(_ENDINGS.get(line.execution_status))
        elif behavior == "Delegating":
            self._delegated(line, item)
        elif line.label == "error":
            item.role = roles.NOTICE
            timeline.end_running_loop(FAILED)

    def _delegated(self, line: _Fields, item: Item) -> None:
        if line.child_session_id is not None:
            agent = line.delegate_agent_id or line.agent_id
            item.other_session = cycle_key(agent, line.child_session_id)
        if line.result is not None:
            report = self.timeline.add(roles.SUBAGENT_REPORT, readable(line.result), item.rule)
            report.other_session = item.other_session

    def _tool_call(self, line: _Fields) -> None:
        timeline, rule, about = self.timeline, "ledger.toolcalling", line.tool_meta
        name = string_at(about, "name") or string_at(about, "tool_id") or string_at(about, "tool")
        call = timeline.call(None, name, line.input_payload, rule)
        call.text = _text(line, _TOOL_TEXT)
        result = line.output_payload
        output = timeline.output(None, None if result is None else readable(result), rule)
        output.call_item_id, output.duration_ms = call.item_id, whole_number(line.duration_ms)
        output.failed = _FAILED.get(line.outcome) if line.success is None else not line.success

    def _model_call(self, call: Invocation, sources: list[Source]) -> None:
        timeline, model = self.timeline, call.model_name
        if call.internal_reasoning:
            timeline.reason(readable(call.internal_reasoning), "full", "ledger.model_invocation")
        if call.invocation_kind != "live":
            return
        assert timeline.loop is not None
        timeline.loop.model = timeline.loop.model or model
        cache = call.cache_read_tokens, call.cache_creation_tokens
        counts = call.tokens_in, call.tokens_out, *cache
        given, output, cached, written = map(whole_number, counts)
        if given is not None and output is not None:
            stated = (one.price_terms for one in sources if one.price_terms)
            terms = PriceTerms.read(next(stated, {}))
            usage = terms.usage(given, output, cached, written)
            if terms.undercounted:  # Such a call counts even with no tokens.
                usage = PartialUsage(*astuple(usage))
            timeline.count(None, model, usage, billing=terms.billing())


def _text(line: _Fields, names: str) -> str:
    parts = [getattr(line, name) for name in f"{names} {_COMMON_TEXT}".split()]
    return "\n".join(readable(part) for part in parts if part not in (None, "", [], {}))
