"""Reads the events of a Session of Kimi CLI."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from tracekeep.model import roles
from tracekeep.model.edits import Edit
from tracekeep.model.facts import COMPLETED, INTERRUPTED, Usage
from tracekeep.runtimes.calls import Tools, string_at
from tracekeep.runtimes.content import unquoted, whole_number
from tracekeep.runtimes.contents import member
from tracekeep.runtimes.decoding import objects_in
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.edits.arguments import stated_edits
from tracekeep.runtimes.kimi.reader import add_part, exit_code_in, parts_text
from tracekeep.runtimes.reader import Reader, SideFiles
from tracekeep.runtimes.sides import WORKING_DIRECTORY, Statement

_EDITORS = {"WriteFile": forms.WRITE, "StrReplaceFile": "kimi-cli.replace"}
_SHELLS = {"Shell": "command", "Bash": "command"}
_TOOLS = Tools(_SHELLS, {"Agent": "prompt", "Task": "prompt"}, editors=_EDITORS)
_COUNTS = ("input_other", "output", "input_cache_read", "input_cache_creation")
_is_for_display = re.compile(
    r"Approval|Btw|Compaction|Hook|MCP|Notification|Plan|Question|Step|ToolCall(Part|Request)"
).match
_FOLDER = re.compile(r"The current working directory is `([^`\n]+)`").search


class Event(Struct, gc=False):
    type: str = ""
    payload: dict[str, Any] = {}


class Line(Struct, gc=False):
    type: str = ""
    seconds: float = field(default=0, name="timestamp")
    message: Event | None = None


class KimiCliReader(Reader):
    line_type = Line

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        timeline = self.timeline
        if line.message is None:
            return None if line.type == "metadata" else line.type
        kind, payload = line.message.type, line.message.payload
        timeline.set_time(line.seconds * 1000 or None)
        if timeline.header.rule is None:  # A fork copies the lines, and names no parent.
            timeline.add_family_key(repr(line.seconds))
        timeline.identify("kimi_cli.folder")
        timeline.add_history_entry(f"{line.seconds!r} {kind}")
        if kind in ("TurnBegin", "SteerInput"):
            if kind == "TurnBegin":  # Early releases write no `TurnEnd`.
                timeline.end_running_loop(COMPLETED if timeline.answer else None)
            if not timeline.running:
                timeline.open_loop("kimi_cli.turn")
            text, images = parts_text(payload.get("user_input"))
            timeline.ask(text, "kimi_cli.input", images)
        elif kind in ("TurnEnd", "StepInterrupted"):
            timeline.end_running_loop(COMPLETED if kind == "TurnEnd" else INTERRUPTED)
        elif kind == "ContentPart":
            add_part(timeline, payload)
        elif kind == "ToolCall":
            name, call_id = string_at(payload.get("function"), "name"), string_at(payload, "id")
            arguments = unquoted(member(payload, "function", "arguments"))
            timeline.use_tool(call_id, name, arguments, "kimi_cli.tool_call", _TOOLS)
        elif kind == "ToolResult":
            self._result(string_at(payload, "tool_call_id"), payload.get("return_value"))
        elif kind == "StatusUpdate":
            self._count(payload.get("token_usage"))
        elif kind == "SubagentEvent":
            inner = member(payload, "event", "payload")
            self._count(member(inner, "token_usage"))
            if said := string_at(inner, "text"):
                timeline.add(roles.SUBAGENT_ACTIVITY, said, "kimi_cli.subagent")
        elif not _is_for_display(kind):
            return kind
        return None

    def _result(self, call_id: str | None, result: Any) -> None:
        timeline, note = self.timeline, string_at(result, "message") or ""
        text, images = parts_text(member(result, "output"))
        failed = member(result, "is_error") is True
        text = "\n".join(filter(None, (text, note))) if failed else text or note
        item = timeline.output(call_id, text, "kimi_cli.tool_result")
        item.failed, item.has_images = failed, images or None
        if failed and note.startswith("The tool call is rejected by the user"):
            timeline.refuse(item, note.partition("User feedback: ")[2], "kimi_cli.refusal")
        elif failed and timeline.is_shell_call(call_id):
            item.exit_code = exit_code_in(note)

    def _count(self, tokens: Any) -> None:
        fresh, output, cached, written = (whole_number(member(tokens, n)) or 0 for n in _COUNTS)
        self.timeline.count(None, None, Usage(fresh + cached + written, output, cached, written))


def replacements(arguments: Any) -> list[Edit]:
    given = member(arguments, "edit")
    pairs = [
        {"old_text": each.get("old"), "new_text": each.get("new")} | each
        for each in (given if isinstance(given, list) else [given])
        if isinstance(each, dict)
    ]
    return stated_edits(forms.REPLACE, {"path": member(arguments, "path"), "edits": pairs})


def folder_in_context(record: bytes) -> Iterator[Statement]:
    """Only the system prompt names the working folder."""
    for line in objects_in(record) if b'"_system_prompt"' in record[:40] else ():
        if found := _FOLDER(string_at(line, "content") or ""):
            yield Statement(WORKING_DIRECTORY, found[1])
