"""Reads a response: from the model's own rounds where they are kept, else from what is shown."""

from collections import defaultdict, deque
from typing import Any

from tracekeep.model import roles
from tracekeep.runtimes.base import listed
from tracekeep.runtimes.calls import readable, string_at
from tracekeep.runtimes.content import unquoted, whole_number
from tracekeep.runtimes.contents import member
from tracekeep.runtimes.copilot_chat import tools
from tracekeep.runtimes.copilot_chat.log import Cited
from tracekeep.runtimes.copilot_chat.shapes import Call, Metadata, Part
from tracekeep.runtimes.timeline import Timeline
from tracekeep.runtimes.vscode import fitted, path_of

_INVOCATION = "toolInvocationSerialized"
# The editor puts an empty fence around each edit.
_FILLER = "` \r\n\t"
_PROSE = (None, "markdownContent", "markdownVuln", "inlineReference")


class Response:
    def __init__(self, timeline: Timeline, request: Cited) -> None:
        self._timeline, self._result_record = timeline, request.records.get("result", 0)
        parts = (fitted(each, Part) for each in listed(request.fields, "response"))
        self._parts = [
            each
            for each in zip(parts, request.part_records, strict=False)
            if each[0].tool_id not in tools.HELPERS
        ]
        prose = ((_prose(part).strip(_FILLER), at) for part, at in self._parts if not part.kind)
        self._uncited = deque(each for each in prose if each[0])
        # The arguments of the calls that edit, as text.
        self._edited: list[str] = []

    def read(self, metadata: Metadata) -> None:
        rounds = metadata.tool_call_rounds
        if not any(each.response or each.tool_calls for each in rounds):
            self._shown(self._parts)
            return
        timeline, shown = self._timeline, self._invocations()
        for number, each in enumerate(rounds, 1):
            timeline.record_id = self._result_record
            if each.timestamp:
                timeline.set_time(each.timestamp)
            if each.summary:
                timeline.add(roles.COMPACTION_SUMMARY, each.summary, "copilot-chat.summary")
            if each.thinking:
                self._reason(member(each.thinking, "text"))
            if number == len(rounds) and not each.tool_calls:
                self._beyond_rounds()
                timeline.record_id = self._result_record
            if (item_id := self._say(each.response or "")) is not None:
                self._cite_shown(item_id, each.response or "")
            for call in each.tool_calls:
                arguments = unquoted(call.arguments)
                result = metadata.tool_call_results.get(call.id or "")
                text = None if result is None else tools.result_text(result)
                self._call(call.name, arguments, text, _take(shown, call, arguments))
        if rounds[-1].tool_calls:
            self._beyond_rounds()
        if rounds[-1].tool_calls or not rounds[-1].response:  # The last round was cut short.
            ends = (at for at, (part, _) in enumerate(self._parts, 1) if part.kind == _INVOCATION)
            rest = self._parts[max(ends, default=len(self._parts)) :]
            self._shown([each for each in rest if each[0].kind in _PROSE])

    def _cite_shown(self, item_id: int, text: str) -> None:
        """The editor's copy of the prose is evidence too, and `forget` must find it."""
        while self._uncited and (shown := self._uncited[0])[0] in text:
            self._timeline.add_record_to(item_id, shown[1])
            self._uncited.popleft()

    def _invocations(self) -> dict[str | None, deque[Part]]:
        """By each thing that may tell which call it shows."""
        found: dict[str | None, deque[Part]] = defaultdict(deque)
        for part, _ in self._parts:
            if part.kind == _INVOCATION and not part.sub_agent_invocation_id:
                found[part.tool_call_id].append(part)
                found[tools.command_of(part, as_run=False) or _plain(part.tool_id)].append(part)
        return found

    def _beyond_rounds(self) -> None:
        """Subagents' calls, and edits that no call of the rounds made."""
        edited = "\n".join(self._edited).replace("\\", "/").lower()
        for part, record_id in self._parts:
            path = (path_of(part.uri) or "") if part.kind == tools.SHOWN_EDIT else ""
            is_unseen = path.replace("\\", "/").rpartition("/")[2].lower() not in edited
            if is_unseen or (part.kind == _INVOCATION and part.sub_agent_invocation_id):
                self._shown([(part, record_id)])

    def _shown(self, parts: list[tuple[Part, int]]) -> None:
        timeline, prose = self._timeline, []
        for part, record_id in parts:
            if part.kind in _PROSE:
                # An Item cites one Record for its text, so the others are added to it.
                prose.append((_prose(part), record_id))
                continue
            if part.kind not in (_INVOCATION, "thinking", tools.SHOWN_EDIT):
                continue
            self._say_all(prose)
            timeline.record_id = record_id
            if part.kind == _INVOCATION:
                self._call(*tools.shown_call(part), None, part)
            elif part.kind == tools.SHOWN_EDIT:
                self._shown_edit(part)
            elif part.value:
                self._reason(part.value)
        self._say_all(prose)

    def _shown_edit(self, part: Part) -> None:
        groups = part.edits if isinstance(part.edits, list) else []
        edits = (each for group in groups if isinstance(group, list) for each in group)
        code = "\n".join(string_at(each, "text") or "" for each in edits)
        arguments = {"filePath": path_of(part.uri), "code": code}
        self._call(part.kind, arguments, "" if part.done else None, None)

    def _say_all(self, prose: list[tuple[str, int]]) -> None:
        if prose:
            self._timeline.record_id = prose[0][1]
            if (item_id := self._say("".join(text for text, _ in prose))) is not None:
                for _, record_id in prose:
                    self._timeline.add_record_to(item_id, record_id)
            prose.clear()

    def _say(self, text: str) -> int | None:
        if not text.strip(_FILLER):
            return None
        return self._timeline.say(text.strip(), "copilot-chat.response", None).item_id

    def _reason(self, text: Any) -> None:
        whole = "".join(map(readable, text)) if isinstance(text, list) else text and readable(text)
        self._timeline.reason(whole or None, "summary", "copilot-chat.thinking")

    def _call(self, name: str | None, arguments: Any, text: str | None, part: Part | None) -> None:
        timeline, part = self._timeline, part or Part()
        if isinstance(arguments, dict) and (command := tools.command_of(part, as_run=True)):
            arguments = {**arguments, "command": command}
        if name in tools.EDITORS:
            self._edited.append(readable(arguments))
        call = timeline.use_tool(None, name, arguments, "copilot-chat.tool_call", tools.TOOLS)
        state = part.tool_specific_data and part.tool_specific_data.terminal_command_state
        is_error, is_refused = member(part.result_details, "isError"), tools.is_refused(part)
        text = tools.shown_output(part) if text is None else text
        if text is None and not (state or is_error or is_refused):
            return
        output = timeline.add(roles.TOOL_OUTPUT, text, "copilot-chat.tool_result")
        output.call_item_id = call.item_id
        if is_refused:
            timeline.refuse(output, None, "copilot-chat.tool_result")
        elif state and state.exit_code is not None:
            output.exit_code, output.failed = state.exit_code, state.exit_code != 0
            output.duration_ms = whole_number(state.duration)
        elif name != tools.TERMINAL:
            output.failed = bool(is_error) or (text or "").startswith(tools.FAILURES)
        if name == tools.QUESTION and text and text.startswith(tools.ANSWER):
            timeline.steer(text.removeprefix(tools.ANSWER), "copilot-chat.answer")


def _plain(tool: str | None) -> str:
    """The editor's `copilot_createFile` is the model's `create_file`."""
    name = (tool or "").removeprefix("copilot_").replace("_", "").lower()
    return name.removesuffix("infile").removesuffix("intofile")


def _take(shown: dict[str | None, deque[Part]], call: Call, arguments: Any) -> Part | None:
    """Older releases show a call under another id."""
    by_id = shown.get(call.id) or shown.get((call.id or "").partition("__vscode-")[0])
    alike = shown.get(string_at(arguments, "command")) or shown.get(_plain(call.name))
    if call.id and by_id:
        return by_id[0]
    return alike.popleft() if alike else None


def _prose(part: Part) -> str:
    if part.kind != "inlineReference":
        text = part.value or string_at(part.content, "value")
        return text if isinstance(text, str) else ""
    target = part.inline_reference
    path = string_at(member(target, "uri") or target, "path") or ""
    return f"`{part.name or string_at(target, 'name') or path.rpartition('/')[2]}`"
