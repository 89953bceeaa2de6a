"""Reads an Antigravity CLI Session."""

import re
from typing import Any

from msgspec import Struct, field

from tracekeep.model import roles
from tracekeep.model.facts import TITLE, Item
from tracekeep.runtimes.base import ABRIDGED, LOG, is_uuid
from tracekeep.runtimes.calls import Tools, readable, string_at
from tracekeep.runtimes.content import has_image, unquoted
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.reader import Reader, SideFiles, add_injected

_EDITORS = {
    "write_to_file": forms.WRITE,
    "replace_file_content": forms.REPLACE,
    "multi_replace_file_content": forms.REPLACE,
}
_TOOLS = Tools({"run_command": "CommandLine"}, {}, "Cwd", _EDITORS)
_SYSTEM = {
    "KNOWLEDGE_ARTIFACTS": roles.CONTEXT,
    "KNOWLEDGE_GENERATION": roles.CONTEXT,
    "ERROR_MESSAGE": roles.NOTICE,
    "EPHEMERAL_MESSAGE": roles.NOTICE,
}
# The types of result that are not simply their tool's name in capitals.
_RESULT_OF = {
    "list_dir": "LIST_DIRECTORY",
    "write_to_file": "CODE_ACTION",
    "replace_file_content": "CODE_ACTION",
    "multi_replace_file_content": "CODE_ACTION",
}
_REQUEST = re.compile(r"(.*?)<USER_REQUEST>(.*)</USER_REQUEST>(.*)", re.S).match
_OBJECTIVE = re.compile(r"^# USER Objective:\n(.+)", re.M).search
_MESSAGE = re.compile(r"^\[Message\] timestamp=\S+ sender=(\S+) priority=\S+ content=", re.M).search
_DENIED = re.compile(r"\buser denied permission", re.I).search
_ANSWERS = re.compile(r"^A\d+: ", re.M).split
_VERDICT = re.compile(
    r"(?:\w+ At: .*\n)*\s*The command (?:completed successfully|failed with exit code: (-?\d{1,9}))"
).match
_CHILDREN = re.compile(r'"conversationId":\s*"([0-9a-fA-F-]{36})"').findall


class Call(Struct, gc=False):
    name: str | None = None
    args: Any = None


class Line(Struct, gc=False):
    step_index: int | None = None
    source: str = ""
    type: str = ""
    status: str = ""
    timestamp: str | None = field(default=None, name="created_at")
    content: str | None = None
    thinking: str | None = None
    error: Any = None
    model: str | None = None
    media: list[Any] | None = None
    tool_calls: list[Call] | None = None
    truncated_fields: list[str] | None = None


class AntigravityReader(Reader):
    line_type = Line

    abridged: bool = False
    # Whether the lines are the list of all prompts, which only says where Sessions ran.
    in_log: bool = False
    # The latest reply's calls that have no result yet: (the result's type, their item ids).
    waiting: list[tuple[str, list[int]]] = field(default_factory=list)

    def begin_source(self, name: str, kind: str) -> None:
        self.abridged, self.in_log = kind == ABRIDGED, kind == LOG

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        timeline, kind = self.timeline, line.type
        if self.in_log:
            return None
        if line.step_index is None or not (line.source and kind):
            return "a line that is no step"
        timeline.identify("antigravity.folder")
        timeline.own_line(timeline.at)
        if not timeline.enter(f"{line.step_index} {kind} {timeline.at}"):
            return None
        if kind == "CONVERSATION_HISTORY" or (
            kind == "GENERIC" and not (line.content or line.error)
        ):
            pass
        elif kind == "CHECKPOINT":  # The first, which follows the first answer, names the Session.
            if TITLE not in timeline.header.stated and (named := _OBJECTIVE(line.content or "")):
                timeline.state(TITLE, re.sub(r"^#+ ", "", named[1].strip()))
        elif kind == "SYSTEM_MESSAGE":
            self._message(line.content or "")
        elif kind == "USER_INPUT" and line.source == "USER_EXPLICIT":
            self._request(line)
        elif kind == "PLANNER_RESPONSE":
            self._reply(line)
        elif kind in _SYSTEM:
            if text := line.content or (line.error and readable(line.error)):
                timeline.add(_SYSTEM[kind], text, f"antigravity.{kind.lower()}")
        elif line.source == "MODEL":
            self._result(line)
        elif line.source.startswith("USER_") or kind in ("USER_INPUT", "GENERIC"):
            if line.content:  # What a person did in the editor, or a prompt that none typed.
                timeline.add(roles.CONTEXT, line.content, "antigravity.other_input")
        else:
            return f"{line.source}/{kind}"
        return None

    def _message(self, text: str) -> None:
        """A message from the runtime, from a task in the background, or from another agent."""
        timeline, rule = self.timeline, "antigravity.system_message"
        sent = _MESSAGE(text)
        if sent is None or not is_uuid(sent[1]):
            if text:
                timeline.add(roles.NOTICE, text, rule)
            return
        sender, words = (
            sent[1].lower(),
            text[sent.end() :].strip().removesuffix("</SYSTEM_MESSAGE>"),
        )
        if sender in timeline.header.launched:
            timeline.add(roles.SUBAGENT_REPORT, words.strip(), rule, True).other_session = sender
        else:
            timeline.open_loop(rule, heuristic=True)
            timeline.ask(words.strip(), rule, delegated=True).heuristic = True

    def _request(self, line: Line) -> None:
        timeline, text, rule = self.timeline, line.content or "", "antigravity.user_input"
        timeline.open_loop(rule)
        self.waiting.clear()
        wrapped = _REQUEST(text)
        images = has_image(line.media, "mime_type")
        timeline.ask(wrapped[2].strip() if wrapped else text, rule, images).heuristic = True
        if wrapped and (added := (wrapped[1] + wrapped[3]).strip()):
            add_injected(timeline, (roles.CONTEXT, "environment"), added)

    def _reply(self, line: Line) -> None:
        timeline, rule = self.timeline, "antigravity.planner_response"
        loop = timeline.keep_running(rule)
        loop.model = line.model or loop.model
        if line.thinking:
            timeline.reason(line.thinking, "full", rule)
        if line.content:
            timeline.say(line.content, rule, final=False).heuristic = True
        self.waiting.clear()
        for call in line.tool_calls or ():
            name, arguments = call.name or "", call.args
            if self.abridged and isinstance(arguments, dict):
                # The short transcript writes each argument as a string of JSON.
                arguments = {key: unquoted(value) for key, value in arguments.items()}
            items = [
                timeline.call(None, name, None, rule, task=task) for task in _tasks(name, arguments)
            ] or [timeline.use_tool(None, call.name, arguments, rule, _TOOLS)]
            self.waiting.append((_RESULT_OF.get(name, name.upper()), [i.item_id for i in items]))

    def _result(self, line: Line) -> None:
        """Calls have no ids, so a result goes to the first waiting call of its type."""
        timeline, rule = self.timeline, "antigravity.result"
        error = readable(line.error) if line.error else ""
        text = line.content or error
        match = next((each for each in self.waiting if line.type in (each[0], "GENERIC")), None)
        kind = match[0] if match else line.type
        item = timeline.add(roles.TOOL_OUTPUT, text, rule, heuristic=True)
        item.truncated = "content" in (line.truncated_fields or ()) or None
        item.failed = line.status == "ERROR" or None
        if kind == "RUN_COMMAND" and (verdict := _VERDICT(text)):
            item.exit_code, item.failed = int(verdict[1] or 0), verdict[1] is not None
        self._add_reaction(item, kind, error or text)
        if match is None:
            return
        self.waiting.remove(match)
        item.call_item_id = match[1][0]
        if kind == "INVOKE_SUBAGENT":
            for child, call_id in zip(_CHILDREN(text), match[1], strict=False):
                timeline.launched(child.lower(), call_id, "antigravity.invoke_subagent")

    def _add_reaction(self, output: Item, kind: str, text: str) -> None:
        """Add what a person said through a call's result."""
        if output.failed and output.exit_code is None and _DENIED(text):
            self.timeline.refuse(output, None, "antigravity.denied")
        elif kind == "ASK_QUESTION":
            self.timeline.steer("".join(_ANSWERS(text)[1:]).strip(), "antigravity.answer")


def _tasks(name: str, arguments: Any) -> list[str]:
    wanted = name == "invoke_subagent" and isinstance(arguments, dict)
    subagents = arguments.get("Subagents") if wanted else None
    if isinstance(subagents, list):
        return [string_at(each, "Prompt") or readable(each) for each in subagents]
    return [subagents] if isinstance(subagents, str) else []
