"""Reads the records of one agent of Kimi Code."""

import re
from typing import Any

from msgspec import field

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, FAILED, INTERRUPTED, PERMISSION_MODE, Billing, Parent
from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.calls import Tools, string_at
from tracekeep.runtimes.content import text_and_images, unquoted, whole_number
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.kimi import STATE
from tracekeep.runtimes.kimi.lines import Event, Line, Message, Origin, Result, State, Tokens
from tracekeep.runtimes.reader import Reader, SideFiles, side_object
from tracekeep.runtimes.timeline import Timeline

_EDITORS = {"Write": forms.WRITE, "WriteFile": forms.WRITE, "Edit": forms.REPLACE}
_TOOLS = Tools({"Bash": "command", "Shell": "command"}, {"Agent": "prompt"}, "cwd", _EDITORS)
_OUTCOMES = {"completed": COMPLETED, "cancelled": INTERRUPTED, "failed": FAILED, "blocked": FAILED}
_INJECTED = {
    "task": roles.SUBAGENT_REPORT,
    "background_task": roles.SUBAGENT_REPORT,
    "compaction_summary": roles.COMPACTION_SUMMARY,
    "skill_activation": roles.INSTRUCTIONS,
    "shell_command": roles.CONTEXT,
}
# What it notes for its own use, or says in another record too.
# Another line says the same: steering is also a message, and an undo is also `context.undo`.
_REPEATS = ("metadata", "turn.steer", "agent.switched", "context.undone")
_is_bookkeeping = re.compile(
    r"(changeNotifier|cron|environment|file_history|full_compaction|goal|interaction|llm|mcp|plan"
    r"|interruptionReminder|micro_compaction|permission|plan_mode|plugin|prompt|runtime|staleGuard"
    r"|subagent|swarm_mode|task|token_counting|tool_select|tools|tower_mode|context_size|skill)\."
).match
_EXIT_CODE = re.compile(r"Command failed with exit code: (\d{1,9})\.?\s*\Z").search
_AGENT_ID = re.compile(r"^agent_id: ([\w-]+)$", re.M).search


class KimiReader(Reader):
    line_type = Line

    model: str | None = None
    effort: str | None = None
    forked_at: int | None = None
    # The first step of each prompt that an undo may take back.
    prompt_steps: list[int] = field(default_factory=list)
    # The Loop's first input, until the message that repeats it.
    prompt: tuple[str, int] | None = None
    # Whether the Loop began with `turn.prompt`, and has had no `turn.ended`.
    in_turn: bool = False
    # The prompts that were typed during the latest turn, and whether that yielded to them.
    steered: list[str] = field(default_factory=list)
    has_yielded: bool = False
    # A subagent's id -> its key.
    subagents: dict[str, str] = field(default_factory=dict)
    delegations: dict[str, int] = field(default_factory=dict)
    refusals: dict[str, str | None] = field(default_factory=dict)

    def read_beside(self, side_files: SideFiles) -> None:
        timeline, header = self.timeline, self.timeline.header
        record_id, state = side_object(side_files, STATE, State)
        if state is not None:
            header.working_directory = state.cwd or state.work_dir or header.working_directory
            if state.forked_from:
                header.forked_from = Parent(state.forked_from, record_id, "kimi.forked_from")
                self.forked_at = epoch_ms(state.created_at)
                timeline.own_line(self.forked_at)

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        timeline, kind = self.timeline, line.type
        if not kind and line.session_id:
            return None
        if timeline.header.rule is None:
            self._begin(line)
        if line.event is not None and kind == "context.append_loop_event":
            self._note_history(line)
            return self._event(line.event)
        if line.message is not None and kind == "context.append_message":
            self._note_history(line)
            if line.timestamp is None and timeline.key.startswith("ses_"):
                timeline.header.imported_through = timeline.step
            self._message(line.message)
        elif line.usage is not None and kind == "usage.record":
            self._note_history(line)
            self._count(line, line.usage)
        elif kind == "turn.prompt":
            self._note_history(line)
            self._prompt(line)
        elif kind == "turn.ended":
            self.in_turn, self.has_yielded = False, line.continuation == "turn"
            if message := string_at(line.error, "message"):
                timeline.add(roles.NOTICE, message, "kimi.error")
            timeline.end_loop(_OUTCOMES.get(line.reason or ""))
        elif kind == "turn.cancel":
            if line.target != "queued":
                self.in_turn = False
                timeline.end_running_loop(INTERRUPTED)
        elif kind == "context.apply_compaction":
            self._note_history(line)
            timeline.leave_ended_loop()
            summary = line.summary.get("content") if type(line.summary) is dict else line.summary
            timeline.add(roles.COMPACTION_SUMMARY, parts_text(summary)[0], "kimi.compaction")
        else:
            return self._other(line)
        return None

    def _other(self, line: Line) -> str | None:
        timeline, kind = self.timeline, line.type
        if kind in ("profile.bind", "config.update"):
            self._configure(line)
        elif kind == "prompt.steered":
            self.steered += line.prompt_ids
        elif kind == "permission.set_mode":
            timeline.state(PERMISSION_MODE, line.mode)
        elif kind == "permission.record_approval_result":
            if line.tool_call_id and line.result and line.result.decision == "rejected":
                self.refusals[line.tool_call_id] = line.result.feedback
        elif kind == "subagent.spawned" and line.subagent_id:
            self._link(line.subagent_id, timeline.call_item(line.parent_tool_call_id))
        elif kind == "context.undo":
            if undone := self.prompt_steps[-line.count :] if line.count else []:
                del self.prompt_steps[-len(undone) :]
                timeline.rewind(undone[0] - 1)
        elif kind == "context.clear":
            self.prompt_steps.clear()
            timeline.leave_loop()
        elif kind == "forked":
            if timeline.header.delegated_from is None:  # A subagent's copy is the same Session.
                timeline.copied()
                timeline.leave_loop()
        elif kind not in _REPEATS and not _is_bookkeeping(kind):
            return kind
        return None

    def _begin(self, line: Line) -> None:
        timeline = self.timeline
        timeline.identify("kimi.folder")
        agent, _, session = timeline.key.partition("@")
        if session:
            timeline.header.delegated_from = Parent(session, timeline.record_id, "kimi.folder")
            timeline.add_family_key(session)
            timeline.header.shares_folder = True
        if line.created_at is not None:
            timeline.set_time(line.created_at)
            timeline.add_family_key(f"{agent if session else 'main'} {timeline.at}")

    def _note_history(self, line: Line) -> None:
        self.timeline.add_history_entry(f"{self.timeline.at} {line.prompt_id or line.type}")

    def _configure(self, line: Line) -> None:
        timeline, header = self.timeline, self.timeline.header
        self.model = line.model_alias or self.model
        self.effort = line.thinking_effort or self.effort
        folder = line.cwd or string_at(line.environment_disclosure, "cwd")
        header.working_directory = header.working_directory or folder
        if line.system_prompt:
            timeline.leave_ended_loop()
            timeline.add(roles.INSTRUCTIONS, line.system_prompt, "kimi.system_prompt")

    def _count(self, line: Line, tokens: Tokens) -> None:
        """`step.end` and a subagent's end repeat these counts."""
        billing = Billing(lower_bound=tokens.input_other is None or tokens.output is None)
        in_loop = line.usage_scope != "session"
        self.timeline.count(None, line.model or self.model, tokens.usage(), in_loop, billing)

    def _open(self, rule: str, native_id: str | None = None) -> None:
        loop = self.timeline.open_loop(rule, native_id)
        loop.model, loop.effort = self.model or None, self.effort
        self.prompt = None

    def _prompt(self, line: Line) -> None:
        # Kimi Code ends a turn to take steering, and goes on with the same work in another.
        if self.has_yielded and line.prompt_id in self.steered:
            self.timeline.keep_running("kimi.turn_prompt")
        else:
            self._open("kimi.turn_prompt", line.prompt_id)
            self.steered = []
        self.in_turn, self.has_yielded = True, False
        text, images = parts_text(line.input)
        if text or images:
            self.prompt = text, self._input(text, images, line.origin)

    def _input(self, text: str, images: bool, origin: Origin) -> int:
        """Return the id of the Item that has the text."""
        timeline = self.timeline
        is_task = origin.name == "subagent" and timeline.header.delegated_from is not None
        is_typed = origin.kind == "user" or origin.trigger == "user-slash"
        if not (is_typed or is_task):
            role = _INJECTED.get(origin.kind, roles.NOTICE)
            if not self.in_turn or role == roles.SUBAGENT_REPORT:
                timeline.leave_ended_loop()
            return timeline.add(role, text, f"kimi.{origin.kind}").item_id
        if self.in_turn:  # What was typed during the last step keeps the turn going.
            timeline.keep_running("kimi.user_message")
        elif not timeline.running:
            self._open("kimi.user_message")
        self.prompt_steps.append(timeline.step)
        if origin.skill_name:
            timeline.ask(
                f"/skill:{origin.skill_name} {origin.skill_args or ''}".strip(), "kimi.skill"
            )
            skill = timeline.add(roles.INSTRUCTIONS, text, "kimi.skill")
            skill.variant = "skill"
            return skill.item_id
        return timeline.ask(text, "kimi.user_message", images, is_task).item_id

    def _message(self, message: Message) -> None:
        timeline = self.timeline
        if message.role == "assistant":  # As in a Session that was taken over from Kimi CLI.
            for part in message.content if isinstance(message.content, list) else ():
                add_part(timeline, part)
            for call in message.tool_calls:
                function = call.function or call
                self._call(call.id, function.name, unquoted(function.arguments))
            if not message.tool_calls and not self.in_turn:
                timeline.end_loop(COMPLETED)
        elif message.role == "tool":
            self._result(message.tool_call_id, Result(message.content, message.is_error))
        else:
            text, images = parts_text(message.content)
            if self.prompt is not None and self.prompt[0] == text:
                timeline.add_record_to(self.prompt[1])
                self.prompt = None
            elif text or images:
                self._input(text, images, message.origin)

    def _event(self, event: Event) -> str | None:
        timeline, kind = self.timeline, event.type
        if kind == "content.part":
            add_part(timeline, event.part)
        elif kind == "tool.call":
            self._call(event.tool_call_id, event.name, event.args)
        elif kind == "tool.result":
            self._result(event.tool_call_id, event.result or Result())
        elif kind == "step.begin":
            self.prompt = None
            timeline.keep_running("kimi.unprompted_step")
        elif kind != "step.end":
            return f"event/{kind}"
        elif event.finish_reason == "end_turn":
            timeline.end_running_loop(COMPLETED)  # Early releases write no `turn.ended`.
        elif event.finish_reason == "interrupted":
            timeline.retract_answer()  # What was said so far is written after the stop.
        return None

    def _call(self, call_id: str | None, name: str | None, arguments: Any) -> None:
        item = self.timeline.use_tool(call_id, name, arguments, "kimi.tool_call", _TOOLS)
        if call_id and item.role == roles.DELEGATION:
            self.delegations[call_id] = item.item_id

    def _result(self, call_id: str | None, result: Result) -> None:
        timeline = self.timeline
        text, images = parts_text(result.output)
        item = timeline.output(call_id, text, "kimi.tool_result")
        item.failed, item.has_images = bool(result.is_error), images or None
        item.duration_ms, item.truncated = whole_number(result.duration_ms), result.truncated
        if call_id in self.refusals:
            timeline.refuse(item, self.refusals.pop(call_id), "kimi.refusal")
        elif timeline.loop is not None and timeline.loop.outcome == INTERRUPTED:
            item.failed = None if item.failed else False
        elif item.failed and timeline.is_shell_call(call_id):
            item.exit_code = exit_code_in(text)
        elif (call := self.delegations.pop(call_id or "", None)) and (
            named := _AGENT_ID(text[:400])
        ):
            self._link(named[1], call)

    def _link(self, agent: str, call_item_id: int | None) -> None:
        timeline, parent = self.timeline, self.timeline.header.forked_from
        is_copied = (timeline.at or 0) < (self.forked_at or 0)
        starter = parent.key if parent and is_copied else timeline.key.rpartition("@")[2]
        child = self.subagents.setdefault(agent, f"{agent}@{starter}")
        if call_item_id is not None:
            timeline.amend(call_item_id, other_session=child)


def add_part(timeline: Timeline, part: Any) -> None:
    if timeline.loop is None:
        timeline.open_loop("kimi.unprompted_step")
    if (thought := string_at(part, "think")) is not None:
        if thought or part.get("encrypted"):
            timeline.reason(thought, "full", "kimi.think")
    elif (text := string_at(part, "text")) and not text.isspace():
        timeline.say(text, "kimi.text", None)


def exit_code_in(output: str) -> int | None:
    found = _EXIT_CODE(output[-64:])
    return int(found[1]) if found else None


def parts_text(content: Any) -> tuple[str, bool]:
    if not isinstance(content, list):
        return text_and_images(content)
    kinds = [string_at(part, "type") or "" for part in content]
    written = [part for part, kind in zip(content, kinds, strict=True) if not kind.endswith("_url")]
    return text_and_images(written)[0], "image_url" in kinds
