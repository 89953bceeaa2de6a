"""Reads the turns of a conversation, each of which is what was sent and the response to it."""

from typing import Any

from msgspec import Struct

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, INTERRUPTED
from tracekeep.runtimes.base import listed
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.contents import member
from tracekeep.runtimes.kiro.tools import (
    CANCELLED,
    INTERRUPTIONS,
    TOOLS,
    note_exit_status,
    shown_text,
)
from tracekeep.runtimes.kiro_classic.rows import as_turn
from tracekeep.runtimes.kiro_classic.tables import TURN
from tracekeep.runtimes.reader import Reader, SideFiles

# What Kiro sends in the user's name.
_NOTICES = (
    "The user interrupted the tool execution.",
    "You took too long to respond - try to split up the work into smaller steps.",
)


class Cell(Struct, gc=False):
    value: Any = None


class Line(Struct, gc=False):
    id: str = ""
    row: Cell | None = None


class KiroClassicReader(Reader):
    """It does not fold: a turn that a compaction drops or shortens still happened as it was."""

    line_type = Line

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        timeline, value = self.timeline, line.row and line.row.value
        timeline.identify("kiro-classic.conversation_id")
        if line.id.startswith(TURN):
            # A position is another turn's after a compaction.
            if value and (line.id.removeprefix(TURN).isdecimal() or timeline.enter(line.id)):
                self._turn(as_turn(value))
        elif line.id == "latest_summary" and value:
            summary = value[0] if isinstance(value, list) else value
            if isinstance(summary, str):
                timeline.leave_ended_loop()
                timeline.add(roles.COMPACTION_SUMMARY, summary, "kiro-classic.summary")
        return None

    def _turn(self, turn: Any) -> None:
        timeline, header = self.timeline, self.timeline.header
        sent, about = member(turn, "user"), member(turn, "request_metadata")
        state = member(member(sent, "env_context"), "env_state")
        timeline.folder = string_at(state, "current_working_directory") or timeline.folder
        header.working_directory = header.working_directory or timeline.folder
        timeline.set_time(member(about, "request_start_timestamp_ms") or member(sent, "timestamp"))
        self._sent(member(sent, "content"), bool(member(sent, "images")))
        timeline.set_time(member(about, "stream_end_timestamp_ms"))
        self._response(member(turn, "assistant"), string_at(about, "model_id"))

    def _sent(self, content: Any, images: bool) -> None:
        timeline, cancelled = self.timeline, member(content, "CancelledToolUses")
        prompt = string_at(cancelled or member(content, "Prompt"), "prompt")
        is_typed = prompt is not None and prompt not in _NOTICES
        for result in listed(cancelled or member(content, "ToolUseResults"), "tool_use_results"):
            self._result(result, is_refused=is_typed)
        if prompt is None:
            return
        if not is_typed:
            timeline.add(roles.NOTICE, prompt, "marker", True)
            return
        if not (cancelled and timeline.running):
            timeline.open_loop("kiro-classic.prompt")
        timeline.ask(prompt, "kiro-classic.prompt", images)

    def _result(self, result: Any, is_refused: bool) -> None:
        timeline, rule = self.timeline, "kiro-classic.tool_result"
        values = [
            member(each, "Json") or member(each, "Text") for each in listed(result, "content")
        ]
        text = "\n".join(shown_text(value) for value in values if value)
        output = timeline.output(string_at(result, "tool_use_id"), text, rule)
        if is_refused:
            timeline.refuse(output, None, rule)
        elif text != CANCELLED:
            output.failed = string_at(result, "status") == "Error"
            for value in values:
                note_exit_status(output, value)

    def _response(self, reply: Any, model: str | None) -> None:
        timeline, use = self.timeline, member(reply, "ToolUse")
        if (response := use or member(reply, "Response")) is None:
            return
        text, loop = (
            string_at(response, "content") or "",
            timeline.keep_running("kiro-classic.reply"),
        )
        if text in INTERRUPTIONS:
            timeline.add(roles.NOTICE, text, "marker", True)
            timeline.end_loop(INTERRUPTED)
            return
        loop.model = model or loop.model
        if text.strip():
            timeline.say(text, "kiro-classic.reply", not use)
        for call in listed(use, "tool_uses"):
            # Once a tool is gone, its earlier calls are renamed.
            name = string_at(call, "orig_name") or string_at(call, "name")
            arguments = member(call, "orig_args") or member(call, "args")
            timeline.use_tool(string_at(call, "id"), name, arguments, "kiro-classic.call", TOOLS)
        if not use:
            timeline.end_loop(COMPLETED)
