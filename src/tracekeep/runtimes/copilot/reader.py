"""Reads a Copilot CLI Session."""

import re
from contextlib import nullcontext
from typing import Any

from msgspec import field

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, FAILED, INTERRUPTED, PERMISSION_MODE, TITLE, Item
from tracekeep.model.text import wordset
from tracekeep.runtimes.calls import Tools, readable, string_at
from tracekeep.runtimes.content import has_image, text_and_images
from tracekeep.runtimes.copilot.facts import state_git, state_row
from tracekeep.runtimes.copilot.lines import Data, Event, Result
from tracekeep.runtimes.copilot.tables import USAGE
from tracekeep.runtimes.copilot.usage import Meter
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.enclosures import Enclosures
from tracekeep.runtimes.reader import Reader, SideFiles, add_injected
from tracekeep.runtimes.timeline import remember

_EDITORS = {
    "create": forms.WRITE,
    "edit": forms.REPLACE,
    "str_replace": forms.REPLACE,
    "str_replace_editor": forms.EDITOR,
    "apply_patch": forms.PATCH,
}
_TOOLS = Tools({"bash": "command", "powershell": "command"}, {"task": "prompt"}, editors=_EDITORS)
_EXIT_CODE = re.compile(r"<[^<>]*with exit code (-?\d{1,9})>\s*\Z").search
_ANSWER = re.compile(r"User (?:responded|selected): ?(.*)", re.S).match
_REFUSAL = re.compile(r"The user rejected this tool call\.?(?:.*?[Ff]eedback: (.*))?", re.S).match
_CONTEXT_TAGS = """
    <current_datetime> <reminder> <system_reminder> <system-reminder> <system_notification>
    <skill-context <ide_selection> <ide_opened_file>
"""
_ENCLOSURES = Enclosures(dict.fromkeys(_CONTEXT_TAGS.split(), (roles.CONTEXT, None)))
_SILENT = wordset("""
    assistant.fusion_phase_completed assistant.fusion_phase_failed assistant.intent
    assistant.turn_start assistant.usage external_tool.completed external_tool.requested hook.end
    hook.start human_response.recorded mcp.oauth_recovery_completed permission.assentDetected
    permission.carriedForward permission.contextualAuthorization permission.messageAuthorization
    permission.messageAuthorizationDegraded permission.messageAuthorizationRead permission.requested
    session.auto_mode_resolved session.autopilot_objective_changed session.binary_asset
    session.canvas.recorded session.canvas.removed session.compaction_start
    session.completion_receipt session.context_cleared session.fusion_completed
    session.fusion_resolved session.fusion_route_failed session.idle session.mode_notice_delivered
    session.model_deselected session.permission_recovery session.plan_changed
    session.remote_steerable_changed session.schedule_cancelled session.schedule_created
    session.schedule_rearmed session.session_limits_changed session.truncation
    session.usage_checkpoint session.workspace_file_changed subagent.configured subagent.deselected
    subagent.selected tool_search.activated
""")
# Events that are one piece of text.
_TEXTS = {
    "system.message": (roles.INSTRUCTIONS, None),
    "skill.invoked": (roles.INSTRUCTIONS, "skill"),
    "instruction.update": (roles.INSTRUCTIONS, None),
    "session.handoff": (roles.CONTEXT, None),
    "system.notification": (roles.NOTICE, None),
    "session.info": (roles.NOTICE, None),
    "session.warning": (roles.NOTICE, None),
    "session.mode_changed": (roles.STATE, None),
}


class CopilotReader(Reader):
    line_type = Event

    model: str | None = None
    effort: str | None = None
    meter: Meter = field(default_factory=Meter)
    # The times of the latest event, and of the latest rotation of the file.
    read_until: int = 0
    rotated_at: int | None = None
    # A call that a person did not allow -> what they typed.
    refusals: dict[str, str | None] = field(default_factory=dict)
    # The calls that ask a person something, while they wait for the answer.
    questions: set[str] = field(default_factory=set)
    # The slash command whose expansion is about to be sent.
    command: str | None = None

    def read(self, line: Event, side_files: SideFiles) -> str | None:
        timeline, kind, data = self.timeline, line.type, line.data
        if line.table is not None:
            if line.row is not None and line.table == USAGE:
                self.meter.add_request(timeline, line.id or "", line.row)
            elif line.row is not None:
                state_row(timeline, line.table, line.row)
            return None
        if kind == "session.journal_link":
            self.rotated_at = timeline.at if self.read_until else None
            return None
        if line.id is not None and not timeline.enter(line.id):
            return None
        if line.checkpoint and self._was_read_before_rotation():
            return None
        self.read_until = max(self.read_until, timeline.at or 0)
        self.meter.reach(timeline)
        inner = bool(line.agent_id or data.parent_tool_call_id)
        if kind == "session.start":
            timeline.identify("copilot.session_start")
            timeline.own_line(timeline.at)
            header = timeline.header
            cwd = string_at(data.context, "cwd")
            if not timeline.loop_count:  # It outranks the store, which has only the latest.
                header.working_directory = cwd or header.working_directory
            header.working_directory = header.working_directory or cwd
            state_git(timeline, data)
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

    def _was_read_before_rotation(self) -> bool:
        """A copied event is news only if it comes from a file that is missing."""
        at = self.timeline.at or 0
        return self.rotated_at is not None and not self.read_until < at < self.rotated_at

    def _of_the_session(self, kind: str, data: Data, inner: bool) -> bool:
        """Return whether the kind is known."""
        timeline = self.timeline
        if kind == "assistant.turn_end":  # It ends one response, and the Loop if that had no call.
            if not inner and timeline.running and timeline.answer is not None:
                timeline.end_loop(COMPLETED)
            self.meter.look_ahead(timeline)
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
            self.meter.add_totals(timeline, data.model_metrics or {})
        elif kind in ("session.resume", "session.context_changed"):
            state_git(timeline, data)
        elif kind == "session.title_changed":
            timeline.state(TITLE, data.title)
        elif kind == "session.permissions_changed":
            by_flag = {True: "allow-all", False: "manual", None: None}[data.allow_all_permissions]
            timeline.state(PERMISSION_MODE, data.mode or by_flag)
        elif kind == "permission.completed":
            result = data.result if isinstance(data.result, Result) else Result()
            if data.tool_call_id and result.kind == "denied-interactively-by-user":
                remember(self.refusals, data.tool_call_id, result.feedback)
        else:
            return False
        return True

    def _text(self, kind: str, data: Data) -> None:
        role, category = _TEXTS[kind]
        if kind == "skill.invoked" and data.trigger == "user-invoked" and not self.timeline.running:
            self.command = f"/{data.name} {readable(data.arguments or '')}".strip()
        said = data.content or data.message or data.new_mode or data.summary
        if text := text_and_images(said)[0]:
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
        source = data.source if isinstance(data.source, str) else ""
        wrappers, typed = _ENCLOSURES.part(text)
        injected = source not in ("", "user") or data.is_autopilot_continuation
        injected = injected or bool(wrappers and not typed)
        command, self.command = self.command, None
        if data.delivery == "steering":
            timeline.keep_running(rule)
        elif not (injected and timeline.running):
            if not timeline.loop_count and event.id:
                timeline.add_family_key(event.id)
            timeline.open_loop(rule).effort = self.effort
        images = has_image(data.attachments, "mimeType")
        if source.startswith("agent-") and text:
            timeline.ask(text, rule, images, delegated=True)
        elif injected and text:
            if command:
                timeline.ask(command, "copilot.slash_command")
            timeline.add(roles.CONTEXT, text, rule)
        elif text or images:  # In autopilot, an empty message sends the agent on.
            for marker, wrapper in wrappers:
                add_injected(timeline, marker, wrapper)
            timeline.ask(typed, rule, images)

    def _assistant(self, data: Data, inner: bool) -> None:
        timeline, rule = self.timeline, "copilot.assistant_message"
        model = data.model or self.model or ""
        replied = self.meter.replied
        replied[model] = replied.get(model, 0) + (data.output_tokens or 0)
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
        if call_id and name == "ask_user":
            self.questions.add(call_id)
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
            self._hear(item, data)

    def _hear(self, output: Item, data: Data) -> None:
        """Add what a person said by refusing the call or by answering it."""
        timeline, call_id, text = self.timeline, data.tool_call_id or "", output.text or ""
        refusal = None if data.success else _REFUSAL(text)
        if refusal or call_id in self.refusals or string_at(data.error, "code") == "rejected":
            feedback = self.refusals.pop(call_id, None) or (refusal[1] if refusal else None)
            timeline.refuse(output, feedback, "copilot.refusal")
        elif call_id in self.questions and (answer := _ANSWER(text)):
            timeline.steer(answer[1], "copilot.answer")
        self.questions.discard(call_id)

    def _compaction(self, data: Data) -> None:
        if data.summary_content:
            text, rule = data.summary_content, "copilot.compaction"
            self._outside_ended_loop(roles.COMPACTION_SUMMARY, text, rule, None)
        if tokens := data.compaction_tokens_used:
            self.meter.add_compaction(self.timeline, tokens, tokens.model or self.model)
