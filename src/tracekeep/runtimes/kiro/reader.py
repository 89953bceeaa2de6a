"""Reads Kiro's messages and events. It meters in credits, so there are no tokens to count."""

import re
from typing import Any

from msgspec import field

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, FAILED, INTERRUPTED, TITLE, Parent
from tracekeep.model.text import wordset
from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import LOG, listed
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.content import text_and_images, whole_number
from tracekeep.runtimes.contents import member
from tracekeep.runtimes.kiro.lines import Block, Data, Line, Payload
from tracekeep.runtimes.kiro.tools import (
    CANCELLED,
    INTERRUPTIONS,
    TOOLS,
    note_exit,
    note_exit_status,
    shown_text,
)
from tracekeep.runtimes.reader import Reader, SideFiles
from tracekeep.runtimes.timeline import remember

_OUTCOMES = {
    **dict.fromkeys(("UserTurnEnd", "end_turn"), COMPLETED),
    **dict.fromkeys(("Cancelled", "cancelled"), INTERRUPTED),
    **dict.fromkeys(("Error", "error"), FAILED),
}
_DENIED = ("User denied tool execution", "Tool use was denied by the user")
_INJECTED = {"session_start": roles.INSTRUCTIONS, "agent_note": roles.CONTEXT}
_SILENT = wordset("""
    turn_start usage_summary session_event session_metadata steering_inclusion
    ContextualHookInvoked pending_interaction interaction_resolved
""")
_EXIT_CODE = re.compile(r"Exit Code: (-?\d{1,10})\s*\Z").search


class KiroReader(Reader):
    line_type = Line
    folds = True  # The document says how each turn ended, and is written again after it.

    in_document: bool = False
    # The document names only the latest model.
    model: str | None = None
    # A prompt's id -> when its turn ended, and how.
    endings: dict[str, tuple[int | None, str | None]] = field(default_factory=dict)
    # An answer may span several lines: the message's id, and the Items of its lines so far.
    answer_id: str | None = None
    answer_items: list[int] = field(default_factory=list)
    denied: dict[str, bool] = field(default_factory=dict)

    def begin_source(self, name: str, kind: str) -> None:
        self.in_document = kind == LOG

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        self.timeline.identify("kiro.file_name")
        if self.in_document:
            self._document(line)
            return None
        if line.payload is not None:
            return self._event(line.payload, line.id)
        return self._message(line.kind, line.data or Data())

    def _document(self, line: Line) -> None:
        timeline, header, state = self.timeline, self.timeline.header, line.session_state
        header.working_directory = line.cwd or next(iter(line.paths), header.working_directory)
        timeline.state(TITLE, line.title)
        timeline.own_line(epoch_ms(line.created_at))
        if line.parent_session_id and line.parent_session_id != timeline.key:
            parent = Parent(line.parent_session_id, timeline.record_id, "kiro.parent_session_id")
            # Ordinary Sessions have the reason "subagent" too, but no parent.
            if line.session_created_reason == "subagent":
                header.delegated_from = parent
            else:
                header.forked_from = parent
        info = member(state.rts_model_state, "model_info") if state else None
        self.model = line.model or string_at(info, "model_id")
        turns = state.conversation_metadata if state else None
        for turn in turns.user_turn_metadatas if turns else ():
            if turn.message_ids and (prompt := turn.message_ids[0]):
                outcome = _OUTCOMES.get(str(turn.end_reason))
                self.endings[prompt] = epoch_ms(turn.end_timestamp), outcome

    def _message(self, kind: str | None, data: Data) -> str | None:
        timeline = self.timeline
        if seconds := whole_number(member(data.meta, "timestamp")):
            timeline.set_time(seconds * 1000)
        if data.message_id:
            timeline.add_history_entry(data.message_id)
        if kind == "Prompt":
            self.answer_items = []
            text = "\n".join(filter(None, (_text(each) for each in data.content)))
            images = any(each.kind == "image" for each in data.content)
            timeline.open_loop("kiro.prompt", data.message_id).model = self.model
            timeline.ask(text, "kiro.prompt", images, timeline.header.delegated_from is not None)
        elif kind == "AssistantMessage":
            self._assistant(data)
            self._join_answer(data.message_id)
        elif kind == "ToolResults":
            for block in data.content:
                if block.kind == "toolResult":
                    self._result(block.data)
                else:
                    timeline.steer(_text(block), "kiro.tool_results")
        elif kind == "Compaction":
            timeline.leave_ended_loop()
            timeline.add(roles.COMPACTION_SUMMARY, data.summary, "kiro.compaction")
        elif kind == "Clear":
            timeline.leave_loop()
        else:
            return kind or "a line of no type"
        return None

    def _assistant(self, data: Data) -> None:
        timeline = self.timeline
        if len(data.content) == 1 and _text(data.content[0]) in INTERRUPTIONS:
            timeline.add(roles.NOTICE, _text(data.content[0]), "marker", True)
            self._end(INTERRUPTED)
            return
        loop = timeline.keep_running("kiro.assistant")
        for block in data.content:
            if block.kind == "toolUse":
                call_id, name = string_at(block.data, "toolUseId"), string_at(block.data, "name")
                timeline.use_tool(
                    call_id, name, member(block.data, "input"), "kiro.tool_use", TOOLS
                )
            elif block.kind == "thinking":
                loop.model = string_at(block.data, "modelId") or loop.model
                timeline.reason(string_at(block.data, "text"), "full", "kiro.thinking")
            elif (text := _text(block)) and not text.isspace():
                timeline.say(text, "kiro.text", None)
        if timeline.answer is not None and all(each.kind != "toolUse" for each in data.content):
            self._end(None)

    def _join_answer(self, message_id: str | None) -> None:
        """The earlier lines of an answer are final for as long as its last one is."""
        timeline, answer = self.timeline, self.timeline.answer
        goes_on = answer is not None and message_id is not None and message_id == self.answer_id
        if goes_on and self.answer_items:
            timeline.amend(self.answer_items[-1], role=roles.FINAL_ANSWER, heuristic=True)
        elif not goes_on:
            for item_id in self.answer_items:
                timeline.amend(item_id, role=roles.COMMENTARY, heuristic=False)
            self.answer_items = []
        self.answer_id = message_id
        self.answer_items += [] if answer is None else [answer]

    def _end(self, outcome: str | None) -> None:
        timeline = self.timeline
        if timeline.loop is not None:
            at, stated = self.endings.get(timeline.loop.native_id or "", (None, None))
            if at is not None:
                timeline.set_time(at)
            timeline.end_loop(outcome or stated or COMPLETED)

    def _result(self, result: Any) -> None:
        values = [member(each, "data") for each in listed(result, "content")]
        kinds = [member(each, "kind") for each in listed(result, "content")]
        shown = (
            shown_text(value) for value, kind in zip(values, kinds, strict=True) if kind != "image"
        )
        text, status = "\n".join(shown), string_at(result, "status")
        output = self.timeline.output(string_at(result, "toolUseId"), text, "kiro.tool_result")
        output.failed = None if status is None or text == CANCELLED else status == "error"
        if status == "error" and text.startswith(_DENIED):
            self.timeline.refuse(output, None, "kiro.tool_result")
        for value in values:
            note_exit_status(output, value)

    def _event(self, event: Payload, event_id: str | None) -> str | None:
        timeline, rule = self.timeline, f"kiro.{event.type}"
        text, _ = text_and_images(event.content)
        if event.type == "user":
            if not timeline.running:
                timeline.open_loop(rule, event_id).model = self.model
            timeline.ask(text, rule, bool(event.images))
        elif event.type == "assistant":
            self._spoken(text, event.operation_type)
        elif event.type == "tool_call":
            timeline.keep_running(rule)
            if event.status == "denied" and event.tool_call_id:
                remember(self.denied, event.tool_call_id, True)
            if timeline.call_item(event.tool_call_id) is None:  # It is written at each status.
                timeline.use_tool(event.tool_call_id, event.tool_name, event.args, rule, TOOLS)
        elif event.type == "tool_result":
            output = timeline.output(event.tool_call_id, text, rule)
            output.failed = None if event.success is None else not event.success
            if self.denied.pop(event.tool_call_id or "", False):
                timeline.refuse(output, None, rule)
            elif timeline.is_shell_call(event.tool_call_id):
                note_exit(output, _EXIT_CODE(text[-40:]))
        elif event.type == "turn_end":
            timeline.end_loop(_OUTCOMES.get(event.stop_reason or ""))
        elif event.type in _INJECTED:
            timeline.add(_INJECTED[event.type], text, rule)
        elif event.key == "displayError":
            timeline.add(roles.NOTICE, string_at(event.value, "message"), rule)
        elif event.type not in _SILENT:
            return event.type or "a line of no type"
        return None

    def _spoken(self, text: str, operation: str | None) -> None:
        timeline = self.timeline
        if operation == "Summary":
            timeline.add(roles.COMPACTION_SUMMARY, text, "kiro.summary")
            return
        timeline.keep_running("kiro.assistant")
        if operation == "Reasoning":
            timeline.reason(text, "full", "kiro.thinking")
        elif text.strip():
            timeline.say(text, "kiro.text", None)


def _text(block: Block) -> str | None:
    return block.data if block.kind == "text" and isinstance(block.data, str) else None
