"""Reads a Copilot CLI Session."""

import re
from contextlib import nullcontext
from typing import Any

from msgspec import field

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, FAILED, INTERRUPTED
from tracekeep.model.text import wordset
from tracekeep.runtimes.calls import Tools, readable, string_at
from tracekeep.runtimes.content import has_image, text_and_images
from tracekeep.runtimes.copilot.lines import Data, Event, Result
from tracekeep.runtimes.reader import NO_USAGE, Reader, SideFiles, usage_since

_TOOLS = Tools({"bash": "command", "powershell": "command"}, {"task": "prompt"})
_EXIT_CODE = re.compile(r"<[^<>]*with exit code (-?\d{1,9})>\s*\Z").search
_SILENT = wordset("""
    assistant.intent assistant.turn_start assistant.usage hook.end hook.start permission.completed
    permission.requested session.auto_mode_resolved session.compaction_start session.context_changed
    session.idle session.permissions_changed session.plan_changed session.resume
    session.title_changed session.truncation session.usage_checkpoint session.workspace_file_changed
    subagent.deselected subagent.selected
""")
# Events that are one piece of text.
_TEXTS = {
    "system.message": (roles.INSTRUCTIONS, None),
    "skill.invoked": (roles.INSTRUCTIONS, "skill"),
    "system.notification": (roles.NOTICE, None),
    "session.info": (roles.NOTICE, None),
    "session.warning": (roles.NOTICE, None),
    "session.mode_changed": (roles.STATE, None),
}


class CopilotReader(Reader):
    line_type = Event

    model: str | None = None
    effort: str | None = None
    # For each model: the output of the replies since the last shutdown.
    replied: dict[str, int] = field(default_factory=dict)
    loops_reported: int = 0

    def read(self, line: Event, side_files: SideFiles) -> str | None:
        timeline, kind, data = self.timeline, line.type, line.data
        if line.id is not None and not timeline.enter(line.id):
            return None
        inner = bool(line.agent_id or data.parent_tool_call_id)
        if kind == "session.start":
            timeline.identify("copilot.session_start")
            timeline.own_line(timeline.at)
            header = timeline.header
            header.working_directory = header.working_directory or string_at(data.context, "cwd")
        elif kind == "user.message":
            self._user(line, inner)
        elif kind == "assistant.message":
            self._assistant(data, inner)
        elif kind == "assistant.reasoning":
            timeline.reason(text_and_images(data.content)[0], "full", "copilot.reasoning")
        elif kind.startswith("tool."):
            self._tool(kind, data)
        elif kind in ("subagent.started", "subagent.completed", "subagent.failed"):
            words = (data.agent_name, kind.partition(".")[2], data.error and readable(data.error))
            timeline.add(roles.SUBAGENT_ACTIVITY, " ".join(filter(None, words)), "copilot.subagent")
        elif kind in _TEXTS:
            self._text(kind, data)
        elif kind not in _SILENT and not self._of_the_session(kind, data, inner):
            return kind
        if line.id is not None and timeline.loop_count:
            timeline.add_history_entry(line.id)
        return None

    def _of_the_session(self, kind: str, data: Data, inner: bool) -> bool:
        """Return whether the kind is known."""
        timeline = self.timeline
        if kind == "assistant.turn_end":  # It ends one response, and the Loop if that had no call.
            if not inner and timeline.running and timeline.answer is not None:
                timeline.end_loop(COMPLETED)
        elif kind in ("abort", "session.error"):
            if data.message:
                timeline.add(roles.NOTICE, readable(data.message), "copilot.error")
            if not inner and timeline.running:
                timeline.end_loop(INTERRUPTED if kind == "abort" else FAILED)
        elif kind == "session.task_complete":
            timeline.keep_running("copilot.reply")
            if data.summary:
                timeline.say(data.summary, "copilot.task_complete", True)
            timeline.end_loop(FAILED if data.success is False else COMPLETED)
        elif kind == "session.model_change":
            self.model, self.effort = data.new_model, data.reasoning_effort
        elif kind == "session.compaction_complete":
            self._compaction(data)
        elif kind == "session.snapshot_rewind":
            if step := timeline.step_of(data.up_to_event_id or ""):
                timeline.rewind(step - 1)
        elif kind == "session.shutdown":
            self._shutdown(data)
        else:
            return False
        return True

    def _text(self, kind: str, data: Data) -> None:
        role, category = _TEXTS[kind]
        if text := text_and_images(data.content or data.message or data.new_mode)[0]:
            self._outside_ended_loop(role, text, f"copilot.{kind}", category)

    def _outside_ended_loop(self, role: str, text: str, rule: str, category: str | None) -> None:
        """The Loop is not left, because its usage is still to be reported."""
        with self.timeline.using(loop=self.timeline.loop if self.timeline.running else None):
            self.timeline.add(role, text, rule).variant = category

    def _user(self, event: Event, inner: bool) -> None:
        timeline, data, rule = self.timeline, event.data, "copilot.user_message"
        text = text_and_images(data.content)[0]
        if inner:  # It repeats the task that the subagent was given.
            if call := timeline.call_item(event.agent_id):
                timeline.add_record_to(call)
            return
        injected = isinstance(data.source, str) and data.source not in ("", "user")
        if data.delivery == "steering":
            timeline.keep_running(rule)
        elif not (injected and timeline.running):
            if not timeline.loop_count and event.id:
                timeline.add_family_key(event.id)
            timeline.open_loop(rule).effort = self.effort
        images = has_image(data.attachments, "mimeType")
        if injected and text:
            timeline.add(roles.CONTEXT, text, rule)
        elif text or images:  # In autopilot, an empty message sends the agent on.
            timeline.ask(text, rule, images)

    def _assistant(self, data: Data, inner: bool) -> None:
        timeline, rule = self.timeline, "copilot.assistant_message"
        model = data.model or self.model or ""
        self.replied[model] = self.replied.get(model, 0) + (data.output_tokens or 0)
        if not inner:
            if not timeline.running:  # A notification woke it.
                timeline.open_loop("copilot.reply").effort = self.effort
            assert timeline.loop is not None
            self.model = timeline.loop.model = model or None
        if data.reasoning_text or data.reasoning_opaque:
            timeline.reason(data.reasoning_text, "full", rule)
        text = text_and_images(data.content)[0]
        if text.strip() and inner:
            timeline.add(roles.SUBAGENT_ACTIVITY, text, rule)
        elif text.strip():
            timeline.say(text, rule, False if data.tool_requests else None)
        for call in data.tool_requests or ():
            self._call(call.tool_call_id, call.name, call.arguments, inner)

    def _call(self, call_id: str | None, name: str | None, arguments: Any, inner: bool) -> None:
        with self.timeline.using(answer=None) if inner else nullcontext():
            self.timeline.use_tool(call_id, name, arguments, "copilot.tool_request", _TOOLS)

    def _tool(self, kind: str, data: Data) -> None:
        timeline = self.timeline
        if kind == "tool.execution_start":
            if known := timeline.call_item(data.tool_call_id):
                timeline.add_record_to(known)
            else:
                self._call(data.tool_call_id, data.tool_name, data.arguments, not timeline.running)
            return
        result = data.result.content if isinstance(data.result, Result) else data.result
        text = text_and_images(result or string_at(data.error, "message") or data.error)[0]
        if kind == "tool.user_requested" or data.is_user_requested:  # The user ran it.
            text = text or f"$ {string_at(data.arguments, 'command') or ''}"
            self._outside_ended_loop(roles.CONTEXT, text, "copilot.user_shell", "internal")
        elif kind == "tool.execution_complete":
            item = timeline.output(data.tool_call_id, text, "copilot.tool_result")
            if timeline.is_shell_call(data.tool_call_id) and (footer := _EXIT_CODE(text[-200:])):
                item.exit_code = int(footer[1])
            if data.success is not None:
                item.failed = not data.success or bool(item.exit_code)

    def _compaction(self, data: Data) -> None:
        if data.summary_content:
            text, rule = data.summary_content, "copilot.compaction"
            self._outside_ended_loop(roles.COMPACTION_SUMMARY, text, rule, None)
        tokens = data.compaction_tokens_used
        if tokens is not None and (usage := tokens.usage()):
            self.timeline.count(None, tokens.model or self.model, usage, in_loop=False)

    def _shutdown(self, data: Data) -> None:
        """Input tokens are reported only here, as totals. They are a Loop's if it ran alone."""
        timeline, reported = self.timeline, self.timeline.header.totals
        alone = timeline.loop_count == self.loops_reported + 1
        for model, metrics in (data.model_metrics or {}).items():
            if total := metrics.usage.usage():
                # Some releases carry the totals over a resume, and some start them again.
                afresh = total.output == self.replied.get(model)
                earlier = NO_USAGE if afresh else reported.get(model, NO_USAGE)
                timeline.count(None, model, usage_since(total, earlier), alone)
                reported[model] = total
        self.replied.clear()
        self.loops_reported = timeline.loop_count
