"""Reads what `claude -p --output-format stream-json` printed."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from tracekeep.model import roles
from tracekeep.model.facts import (
    COMPLETED,
    FAILED,
    INTERRUPTED,
    PERMISSION_MODE,
    PLAIN_BILLING,
    Billing,
    Count,
    Usage,
)
from tracekeep.model.text import wordset
from tracekeep.runtimes.claude.billing import billing_of, requests_in
from tracekeep.runtimes.claude.lines import (
    INTERRUPTION,
    SUMMARY,
    SYNTHETIC,
    TOOLS,
    Line,
    Message,
    Origin,
    Tokens,
    ToolResult,
)
from tracekeep.runtimes.claude.outputs import Outputs
from tracekeep.runtimes.claude.speakers import (
    AGENT_ORIGINS,
    ENCLOSURES,
    command_in,
    is_from_agent,
    is_from_program,
)
from tracekeep.runtimes.markers import marker_of
from tracekeep.runtimes.reader import (
    NO_USAGE,
    Reader,
    SideFiles,
    add_injected,
    usage_beyond,
    usage_since,
)

_SILENT = wordset("""
    auth_status control_request control_response keep_alive prompt_suggestion rate_limit_event
    stream_event tool_progress tool_use_summary
""")
_RULE = "claude.stream"


class ModelTotal(Struct, gc=False, rename="camel"):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    web_search_requests: Count = 0

    def usage(self) -> Usage:
        cached, written = self.cache_read_input_tokens, self.cache_creation_input_tokens
        return Tokens(self.input_tokens, self.output_tokens, cached, written).usage() or NO_USAGE


class Counted(Struct):
    model: str | None
    usage: Usage
    billing: Billing = PLAIN_BILLING
    record_id: int = 0


class Event(Struct, gc=False):
    type: str = ""
    subtype: str | None = None
    timestamp: str | float | None = None
    uuid: str | None = None
    session_id: str | None = None
    cwd: str | None = None
    message: Message | str | None = None
    parent_tool_use_id: str | None = None
    is_synthetic: bool | None = field(default=None, name="isSynthetic")
    permission_mode: str | None = field(default=None, name="permissionMode")
    origin: Origin | None = None
    tool_use_result: ToolResult | str | list[Any] | None = None
    is_error: bool | None = None
    terminal_reason: str | None = None
    result: Any = None
    summary: str | None = None
    usage: Tokens | None = None
    model_usage: dict[str, ModelTotal] | None = field(default=None, name="modelUsage")


class StreamReader(Reader):
    """Responses are printed before their output is counted, so tokens come from `result`."""

    line_type = Event
    folds = True

    # A response's id -> what was counted for it, and the ids of the running Loop's own.
    responses: dict[str, Counted] = field(default_factory=dict)
    own: dict[str, None] = field(default_factory=dict)
    # Each model's highest total for the Session, and the Record that gave it.
    reported: dict[str, tuple[ModelTotal, int]] = field(default_factory=dict)
    # Whether there were calls that are not printed: a subagent's, or a compaction's.
    unprinted: bool = False
    outputs: Outputs = field(default_factory=Outputs)
    # The latest prose, which a result may repeat: its item id and text.
    prose: tuple[int, str] = (0, "")

    def begin_source(self, name: str, kind: str) -> None:
        self.timeline.leave_loop()
        self._note_missing_result()

    def _note_missing_result(self) -> None:
        """A run that was cut short never gave its count of output."""
        if self.own:
            response = next(reversed(self.own))
            last = self.responses[response]
            with self.timeline.using(record_id=last.record_id):
                billing = replace(last.billing, lower_bound=True)
                self._count(response, last.model, last.usage, billing)
        self.own.clear()

    def read(self, line: Event, side_files: SideFiles) -> str | None:
        timeline, kind = self.timeline, line.type
        if kind in _SILENT or (line.uuid is not None and not timeline.enter(line.uuid)):
            return None
        if line.session_id == timeline.key:
            timeline.identify("claude.session_id")
        timeline.own_line(timeline.at)
        if kind == "system":
            self._system(line)
        elif kind == "result":
            self._result(line)
        elif kind == "assistant" and isinstance(line.message, Message):
            self._assistant(line.message, inner=line.parent_tool_use_id is not None)
        elif kind == "user" and isinstance(line.message, Message):
            self._user(line, line.message, side_files)
        else:
            return kind
        return None

    def _ensure_loop(self) -> None:
        if not self.timeline.running:
            self.timeline.open_loop(_RULE)

    def _system(self, line: Event) -> None:
        timeline, header = self.timeline, self.timeline.header
        timeline.state(PERMISSION_MODE, line.permission_mode)
        if line.subtype == "init":
            header.working_directory = header.working_directory or line.cwd
            self._ensure_loop()
        elif line.subtype == "task_notification" and line.summary:
            timeline.add(roles.SUBAGENT_REPORT, line.summary, _RULE)
        self.unprinted |= line.subtype in ("task_started", "compact_boundary")

    def _assistant(self, message: Message, inner: bool) -> None:
        timeline = self.timeline
        self.unprinted |= inner
        if not inner:
            self._ensure_loop()
        generated = message.model != SYNTHETIC
        for block in message.blocks():
            if block.type.endswith("tool_use"):
                timeline.use_tool(block.id, block.name, block.input, _RULE, TOOLS)
                self.outputs.follow(block)
                self.unprinted |= block.name in ("advisor", "WebSearch")
            elif block.type.endswith("thinking"):
                timeline.reason(block.thinking, "full", _RULE)
            elif block.text and generated and not inner:
                self.prose = timeline.say(block.text, _RULE, final=False).item_id, block.text
            elif block.text:
                timeline.add(roles.SUBAGENT_ACTIVITY if inner else roles.NOTICE, block.text, _RULE)
        if generated and not inner and timeline.loop is not None:
            timeline.loop.model = message.model or None
        if generated and message.id and message.usage and (usage := message.usage.usage()):
            billing = billing_of(message.usage, message.id)
            for each in requests_in(message.usage, message.model, usage, billing):
                self._count(message.id + each.part, each.model, each.usage, each.billing)
            if not inner:
                self.own[message.id] = None

    def _count(self, response: str, model: str | None, usage: Usage, billing: Billing) -> None:
        self.responses[response] = Counted(model, usage, billing, self.timeline.record_id)
        self.timeline.count(response, model, usage, billing=billing)

    def _user(self, line: Event, message: Message, side_files: SideFiles) -> None:
        timeline, blocks = self.timeline, message.blocks()
        for block in blocks:
            if block.type == "tool_result":
                notes = Line(tool_use_result=line.tool_use_result, session_id=line.session_id)
                self.outputs.result(timeline, notes, block, side_files)
        enclosures, text = ENCLOSURES.part(message.text())
        for enclosure in enclosures:
            add_injected(timeline, *enclosure)
        if not text:
            return
        origin = line.origin.kind if line.origin else None
        command = command_in(text) if text.startswith("<command-message>") else None
        if line.parent_tool_use_id is not None or origin in AGENT_ORIGINS or is_from_agent(text):
            timeline.add(roles.SUBAGENT_ACTIVITY, text, _RULE)
        elif text.startswith(SUMMARY):
            timeline.add(roles.COMPACTION_SUMMARY, text, "marker", True)
        elif not command and (marker := marker_of(text)):
            add_injected(timeline, marker, text)
        elif (
            line.is_synthetic
            or origin not in (None, "human")
            or text.startswith(INTERRUPTION)
            or is_from_program(text)
        ):
            timeline.add(roles.NOTICE, text, _RULE)
        else:  # Printed only with --replay-user-messages.
            self._ensure_loop()
            timeline.ask(command or text, _RULE, any(block.type == "image" for block in blocks))

    def _result(self, line: Event) -> None:
        timeline, (item_id, prose) = self.timeline, self.prose
        self._ensure_loop()
        failed = line.is_error or line.subtype not in (None, "success")
        answer = line.result if isinstance(line.result, str) else ""
        if answer and not failed and answer == prose:
            timeline.amend(item_id, role=roles.FINAL_ANSWER)
            timeline.add_record_to(item_id)
        elif answer and not failed:
            timeline.say(answer, _RULE, final=True)
        elif failed and not answer:
            timeline.add(roles.NOTICE, line.subtype, _RULE)
        self.prose = (0, "")
        if line.usage is not None and (total := line.usage.usage()):
            self._count_result(total, billing_of(line.usage, None), line)
        self.own.clear()
        for model, each in (line.model_usage or {}).items():
            if (
                model not in self.reported
                or each.usage().input >= self.reported[model][0].usage().input
            ):
                self.reported[model] = each, timeline.record_id
        aborted = (line.terminal_reason or "").startswith("aborted")
        timeline.end_loop(INTERRUPTED if aborted else FAILED if failed else COMPLETED)

    def _count_result(self, total: Usage, billing: Billing, line: Event) -> None:
        """Give the Loop's last response its total, less what the earlier responses used."""
        *earlier, last = self.own or [line.uuid or f"{self.timeline.record_id}"]
        searches = billing.web_searches
        for response in earlier:
            total = usage_beyond(total, self.responses[response].usage)
            searches -= self.responses[response].billing.web_searches
        models = list(line.model_usage or ())
        alone = models[0] if len(models) == 1 else None
        printed = self.responses.get(last) or Counted(alone, total, Billing(is_total=True))
        billing = replace(
            printed.billing,
            speed=billing.speed or printed.billing.speed,
            service_tier=billing.service_tier or printed.billing.service_tier,
            region=billing.region or printed.billing.region,
            web_searches=max(searches, printed.billing.web_searches),
        )
        self._count(last, printed.model, total, billing)

    def finish(self) -> Iterator[Callable[[], None]]:
        yield self._note_missing_result
        yield self._count_the_rest

    def _count_the_rest(self) -> None:
        """Count the tokens that no printed response explains as a call in no Loop."""
        timeline = self.timeline
        for name, (reported, record_id) in self.reported.items():
            total, earlier = reported.usage(), timeline.header.totals.get(name)
            rest = usage_since(total, earlier or NO_USAGE)
            timeline.record_id, timeline.header.totals[name] = record_id, total
            model = name.partition("[")[0]  # A suffix names the size of the context.
            seen = [each for each in self.responses.values() if each.model == model]
            # Of a Session that was forgotten, it is not known how many searches came before.
            searches = 0 if earlier else reported.web_search_requests
            for each in seen:
                rest = usage_beyond(rest, each.usage) if self.unprinted else NO_USAGE
                searches -= each.billing.web_searches
            provider = seen[0].billing.provider if seen else None
            billing = Billing(provider, web_searches=max(searches, 0), is_total=True)
            timeline.count(None, model, rest, False, billing)
