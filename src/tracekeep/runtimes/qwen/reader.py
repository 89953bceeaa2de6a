"""Reads a Qwen Code Session."""

import re

from tracekeep.model import roles
from tracekeep.model.facts import BRANCH, COMPLETED, FAILED, INTERRUPTED, NAME, TITLE, Parent, Usage
from tracekeep.model.text import wordset
from tracekeep.runtimes.calls import Tools, readable, string_at
from tracekeep.runtimes.content import whole_number
from tracekeep.runtimes.contents import member
from tracekeep.runtimes.decoding import objects_in
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.markers import marker_of
from tracekeep.runtimes.qwen import agent_key
from tracekeep.runtimes.qwen.lines import Display, Event, Function, Line, Message, Payload, Result
from tracekeep.runtimes.reader import Reader, SideFiles, add_injected

_TOOLS = Tools(
    {"run_shell_command": "command"},
    {"agent": "prompt", "task": "prompt"},
    "directory",
    {
        "write_file": forms.WRITE,
        "edit": forms.REPLACE,
        "replace": forms.REPLACE,
        "notebook_edit": forms.NOTEBOOK,
    },
)
_SILENT = wordset("""
    at_command background_task_completed branch_checkpoint goal_state
    file_history_snapshot goal_turn_end parent_session session_artifact_event session_model
    session_artifact_snapshot session_source session_sources_snapshot turn_result user_text_elements
""")
_TYPED = (None, "mid_turn_user_message", "realtime_message")
# In the id of a prompt of the conversation itself, and of no request on the side.
_MAIN_PROMPT = "########"
_EXIT_CODE = re.compile(r"^Exit Code: (-?\d{1,9})\nSignal: .*\n.*\s*\Z", re.M).search
_DENIED = re.compile(r"\[Operation Cancelled\] Reason: User did not allow").match


class QwenReader(Reader):
    line_type = Line

    # Of a subagent, whose replies do not name it.
    model: str | None = None
    # The latest response, while only one of its two lines was read: (that line's type, tokens).
    unpaired: tuple[str, int, int] | None = None
    # Whether telemetry says that the latest response ended. None in a file that has no telemetry.
    has_ended: bool | None = None

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        if line.uuid and not self.timeline.enter(line.uuid):
            return None
        self._place(line, side_files)
        message, payload = line.message or Message(), line.system_payload or Payload()
        if line.type == "system":
            return self._system(line, payload)
        if line.type == "assistant":
            self._assistant(line, message)
        elif line.type == "tool_result":
            for part in message.parts:
                if part.function_response:
                    self._result(line, part.function_response, line.tool_call_result or Result())
        elif line.type == "user":
            self._user(line, message, payload)
        else:
            return line.type
        return None

    def _place(self, line: Line, side_files: SideFiles) -> None:
        timeline, header = self.timeline, self.timeline.header
        if header.rule is None:
            timeline.identify("qwen.session_id")
            if line.agent_id and line.session_id:
                parent = self._launcher(line.agent_id, line.session_id, side_files)
                header.delegated_from = Parent(parent, timeline.record_id, "qwen.agent_id")
        header.working_directory = header.working_directory or line.cwd
        timeline.folder = line.cwd
        timeline.state(BRANCH, line.git_branch)
        if line.uuid:
            timeline.add_history_entry(line.uuid)
        if line.forked_from is None:
            timeline.own_line(timeline.at)
            return
        timeline.copied()
        parent = line.forked_from.session_id
        if header.forked_from is None and parent not in ("", timeline.key):
            header.forked_from = Parent(parent, timeline.record_id, "qwen.forked_from")

    def _user(self, line: Line, message: Message, payload: Payload) -> None:
        timeline, rule = self.timeline, f"qwen.{line.subtype or 'user'}"
        if line.subtype == "mid_turn_user_message":
            timeline.keep_running(rule)
        elif line.subtype is None or not timeline.running:
            timeline.open_loop(rule)
        if line.subtype not in _TYPED:
            text = message.text()
            add_injected(timeline, marker_of(text) or (roles.NOTICE, None), text)
            return
        typed = []
        for text in filter(None, (part.text for part in message.parts)):
            if marker := marker_of(text):
                add_injected(timeline, marker, text)
            else:
                typed.append(text)
        media = (part.inline_data.mime_type for part in message.parts if part.inline_data)
        images = any(each.startswith("image/") for each in media)
        whole = "\n".join(typed)
        text = payload.display_text or whole
        if text or images:
            timeline.ask(text, rule, images, delegated=bool(line.agent_id))
        if rest := whole.replace(text, "", 1).strip():  # Such as the files named with `@`.
            timeline.add(roles.CONTEXT, rest, rule)

    def _assistant(self, line: Line, message: Message) -> None:
        timeline = self.timeline
        loop = timeline.keep_running("qwen.reply")
        loop.model = line.model or self.model or loop.model
        if thoughts := [part.text or "" for part in message.parts if part.thought]:
            timeline.reason("".join(thoughts), "full", "qwen.thought")
        calls = [part.function_call for part in message.parts if part.function_call]
        if (text := message.text()).strip():
            timeline.say(text, "qwen.text", False if calls else None)
        for call in calls:
            timeline.use_tool(call.id, call.name, call.args, "qwen.function_call", _TOOLS)
        if line.usage_metadata:
            self._count_once(line.type, line.model or self.model, line.usage_metadata.usage())
        if self.has_ended is False and not (line.usage_metadata or calls):
            timeline.end_loop(INTERRUPTED)  # What was streamed until then is written as a reply.
        elif text.strip() and not calls:  # No stop reason is written. More work undoes this.
            timeline.end_loop(COMPLETED)
        self.has_ended = None if self.has_ended is None else False

    def _count_once(self, kind: str, model: str | None, usage: Usage) -> None:
        """A response's tokens are in its own line and in one of telemetry. Either may be absent."""
        other, self.unpaired = self.unpaired, (kind, usage.input, usage.output)
        if other and other[0] != kind and other[1:] == self.unpaired[1:]:
            self.unpaired = None
        else:
            self.timeline.count(None, model, usage)

    def _result(self, line: Line, function: Function, result: Result) -> None:
        timeline, response = self.timeline, function.response
        error = string_at(response, "error")
        text = error or string_at(response, "output")
        if text is None:
            text = "" if response is None else readable(response)
        output = timeline.output(function.id, text, "qwen.function_response")
        shown = result.result_display if isinstance(result.result_display, Display) else Display()
        output.failed = error is not None or result.status == "error"
        output.duration_ms, output.truncated = whole_number(result.duration_ms), shown.truncated
        if timeline.is_shell_call(function.id):
            footer = _EXIT_CODE(text[-200:])
            output.exit_code = int(footer[1]) if footer else shown.exit_code
            output.failed = output.failed or bool(output.exit_code)
        if _DENIED(text):
            timeline.refuse(output, None, "qwen.refusal")
        elif result.status == "cancelled":
            output.failed = None
            timeline.end_running_loop(INTERRUPTED)
        if shown.subagent_name and shown.execution_mode and output.call_item_id:
            child = agent_key(f"{shown.subagent_name}-{function.id}", line.session_id)
            timeline.amend(output.call_item_id, other_session=child)

    def _system(self, line: Line, payload: Payload) -> str | None:
        timeline, kind = self.timeline, line.subtype
        if kind == "attribution_snapshot":  # It follows each prompt of a person.
            self.has_ended = False
        elif kind == "ui_telemetry":
            self._telemetry(payload.ui_event or Event())
        elif kind == "chat_compression":
            timeline.leave_ended_loop()
            for summary in payload.compressed_history[:1]:
                timeline.add(roles.COMPACTION_SUMMARY, summary.text(), "qwen.chat_compression")
        elif kind == "rewind":
            step = timeline.step_of(line.parent_uuid) if line.parent_uuid else 0
            if step is not None:
                timeline.rewind(step)
        elif kind == "custom_title":
            timeline.state(TITLE if payload.title_source == "auto" else NAME, payload.custom_title)
        elif kind == "slash_command":
            if payload.phase == "invocation" and payload.raw_command:
                timeline.leave_ended_loop()
                item = timeline.add(roles.CONTEXT, payload.raw_command, "qwen.slash_command")
                item.variant = "internal"
        elif kind not in _SILENT:
            return f"system/{kind}"
        return None

    def _telemetry(self, event: Event) -> None:
        timeline, kind = self.timeline, event.name.rpartition(".")[2]
        is_main = _MAIN_PROMPT in event.prompt_id and not event.subagent_name
        if kind == "api_error" and is_main and timeline.loop is not None:
            timeline.add(roles.NOTICE, event.error_message, "qwen.api_error")
            timeline.end_running_loop(FAILED)  # A retry that is answered undoes this.
        elif kind != "api_response":
            pass
        elif is_main:
            self.has_ended = True
            self._count_once("system", event.model, event.usage())
        elif not self._has_own_file(event):
            timeline.count(None, event.model, event.usage(), in_loop=False)

    def _has_own_file(self, event: Event) -> bool:
        """An agent that a call started does. One that the runtime runs on the side does not."""
        call_id = (event.subagent_id or "").removeprefix(f"{event.subagent_name}-")
        return bool(event.subagent_task_name or self.timeline.call_item(call_id))

    def _launcher(self, agent: str, session: str, side_files: SideFiles) -> str:
        """A subagent's lines name neither its model nor the subagent that may have started it."""
        note = side_files(f"agent-{agent}.meta.json")
        stated = next(iter(objects_in(note[1])), None) if note else None
        self.model = string_at(member(stated, "persistedCliFlags"), "model")
        parent = string_at(stated, "parentAgentId")
        return agent_key(parent, session) if parent else session
