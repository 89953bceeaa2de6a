"""Reads what `claude -p --output-format stream-json` printed."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct, field
from msgspec.structs import asdict

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, FAILED, INTERRUPTED, Count, Usage
from tracekeep.model.text import wordset
from tracekeep.runtimes.claude.lines import (
    INTERRUPTION,
    SUMMARY,
    SYNTHETIC,
    TOOLS,
    Line,
    Message,
    Tokens,
)
from tracekeep.runtimes.claude.outputs import Outputs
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

    # A response's id -> its model and usage, and the ids of the running Loop's own.
    responses: dict[str, tuple[str | None, Usage]] = field(default_factory=dict)
    own: dict[str, None] = field(default_factory=dict)
    # Each model's highest total for the Session, and the Record that gave it.
    reported: dict[str, tuple[Usage, int]] = field(default_factory=dict)
    # Whether there were calls that are not printed: a subagent's, or a compaction's.
    unprinted: bool = False
    # The latest prose, which a result may repeat: its item id and text.
    prose: tuple[int, str] = (0, "")

    def begin_source(self, name: str, kind: str) -> None:
        self.timeline.leave_loop()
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
            self.own.clear()

    def _system(self, line: Event) -> None:
        timeline, header = self.timeline, self.timeline.header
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
            elif block.type.endswith("thinking"):
                timeline.reason(block.thinking, "full", _RULE)
            elif block.text and generated and not inner:
                self.prose = timeline.say(block.text, _RULE, final=False).item_id, block.text
            elif block.text:
                timeline.add(roles.SUBAGENT_ACTIVITY if inner else roles.NOTICE, block.text, _RULE)
        if generated and not inner and timeline.loop is not None:
            timeline.loop.model = message.model or None
        if generated and message.id and message.usage and (usage := message.usage.usage()):
            self._count(message.id, message.model, usage)
            if not inner:
                self.own[message.id] = None

    def _count(self, response: str, model: str | None, usage: Usage) -> None:
        self.responses[response] = model, usage
        self.timeline.count(response, model, usage)

    def _user(self, line: Event, message: Message, side_files: SideFiles) -> None:
        timeline, blocks = self.timeline, message.blocks()
        for block in blocks:
            if block.type == "tool_result":
                Outputs().result(timeline, Line(), block, side_files)
        text = message.text()
        if not text:
            return
        if line.parent_tool_use_id is not None:
            timeline.add(roles.SUBAGENT_ACTIVITY, text, _RULE)
        elif text.startswith(SUMMARY):
            timeline.add(roles.COMPACTION_SUMMARY, text, "marker", True)
        elif marker := marker_of(text):
            add_injected(timeline, marker, text)
        elif line.is_synthetic or text.startswith(INTERRUPTION):
            timeline.add(roles.NOTICE, text, _RULE)
        else:  # Printed only with --replay-user-messages.
            self._ensure_loop()
            timeline.ask(text, _RULE, any(block.type == "image" for block in blocks))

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
            self._count_result(total, line)
        for model, each in (line.model_usage or {}).items():
            total = Tokens(**asdict(each)).usage() or NO_USAGE
            if total.input >= self.reported.get(model, (NO_USAGE, 0))[0].input:
                self.reported[model] = total, timeline.record_id
        aborted = (line.terminal_reason or "").startswith("aborted")
        timeline.end_loop(INTERRUPTED if aborted else FAILED if failed else COMPLETED)

    def _count_result(self, total: Usage, line: Event) -> None:
        """Give the Loop's last response its total, less what the earlier responses used."""
        *earlier, last = self.own or [line.uuid or f"{self.timeline.record_id}"]
        for response in earlier:
            total = usage_beyond(total, self.responses[response][1])
        models = list(line.model_usage or ())
        alone = models[0] if len(models) == 1 else None
        self._count(last, self.responses.get(last, (alone,))[0], total)

    def finish(self) -> Iterator[Callable[[], None]]:
        yield self._count_the_rest

    def _count_the_rest(self) -> None:
        """Count the tokens that no printed response explains as a call in no Loop."""
        timeline = self.timeline
        for name, (total, record_id) in self.reported.items():
            rest = usage_since(total, timeline.header.totals.get(name, NO_USAGE))
            timeline.record_id, timeline.header.totals[name] = record_id, total
            model = name.partition("[")[0]  # A suffix names the size of the context.
            seen = [usage for used, usage in self.responses.values() if used == model]
            if self.unprinted or not seen:
                for usage in seen:
                    rest = usage_beyond(rest, usage)
                timeline.count(None, model, rest, in_loop=False)
