"""Reads a Claude Code Session."""

from typing import Any, ClassVar

from msgspec import field

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, FAILED, INTERRUPTED, Parent
from tracekeep.runtimes import shell
from tracekeep.runtimes.base import LOG
from tracekeep.runtimes.calls import readable, string_at
from tracekeep.runtimes.claude import agent_key, attachments
from tracekeep.runtimes.claude.lines import Attachment, Block, Line, Message
from tracekeep.runtimes.claude.outputs import Outputs
from tracekeep.runtimes.claude.queue import Queue
from tracekeep.runtimes.content import text_and_images
from tracekeep.runtimes.markers import marker_of
from tracekeep.runtimes.reader import Reader, SideFiles
from tracekeep.runtimes.timeline import remember

_BOOKKEEPING = frozenset({
    "agent-color", "agent-name", "agent-setting", "ai-title", "api-request", "api-request-blob",
    "api-request-route", "api-request-shape", "atis-latch", "attribution-snapshot",
    "bridge-session", "call-started", "cost-state", "file-history-delta", "file-history-snapshot",
    "last-prompt", "mode", "permission-mode", "pr-link", "progress", "summary", "tag",
    "tools-used", "worktree-state",
})  # fmt: skip
_TOOL_USES = ("tool_use", "server_tool_use", "mcp_tool_use")
_TYPED = ("typed", "queued", "suggestion_accepted")
_SYNTHETIC = "<synthetic>"


class ClaudeReader(Reader):
    line_type: ClassVar[type[Any]] = Line

    outputs: Outputs = field(default_factory=Outputs)
    queue: Queue = field(default_factory=Queue)
    in_log: bool = False
    # The model that the log's open request was sent to.
    logged_model: str | None = None
    # The response that the last assistant line was part of, and whether it was a copy.
    response: str | None = None
    copied_response: bool = False
    # Where the latest Loop began, and whether a hook has just refused its end.
    turn: tuple[int, int] | None = None
    loop_step: int = 0
    sent_back: bool = False
    # Lines that branch off before the current Loop: uuid -> (step branched from, first step).
    strays: dict[str, tuple[int, int]] = field(default_factory=dict)
    skill_calls: dict[str, bool] = field(default_factory=dict)

    def begin_source(self, name: str, kind: str) -> None:
        self.in_log = kind == LOG

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        timeline, kind = self.timeline, line.type
        if timeline.header.rule is None:
            self._identify(line)
        if self.in_log:
            return self._log(line)
        if line.uuid is None:
            timeline.own_line(timeline.at)
        elif kind == "progress":
            timeline.enter(line.uuid)
        elif not self._enter(line, line.uuid):
            return None
        if kind == "assistant" and isinstance(line.message, Message):
            self._assistant(line, line.message)
        elif kind == "user" and isinstance(line.message, Message):
            self._user(line, line.message.content, side_files)
        elif kind == "attachment" and line.attachment is not None:
            return self._attachment(line, line.attachment)
        elif kind not in _BOOKKEEPING:
            return self._other(line)
        return None

    # Identity and lineage

    def _identify(self, line: Line) -> None:
        timeline = self.timeline
        parent = line.parent_session_id if line.type == "fork-context-ref" else line.session_id
        if parent == timeline.key:
            if not self.in_log:
                timeline.identify("claude.session_id")
        elif parent and not self.in_log:
            timeline.identify("claude.agent_id")
            timeline.header.delegated_from = Parent(parent, timeline.record_id, "claude.sidechain")

    def _enter(self, line: Line, uuid: str) -> bool:
        timeline, header = self.timeline, self.timeline.header
        if line.parent_uuid is None or not timeline.entries:
            # A fork copies from the start or from a compaction; neither has a parent.
            timeline.related(uuid)
        if not timeline.enter(uuid):
            return False
        timeline.mark(uuid)
        if header.working_directory is None:
            header.working_directory = line.cwd
        if line.forked_from is not None and line.forked_from.session_id:
            timeline.copied()
            header.named_through = timeline.step
            if header.forked_from is None or header.forked_from.key != line.forked_from.session_id:
                source = line.forked_from.session_id
                header.forked_from = Parent(source, timeline.record_id, "claude.forked_from")
        if line.type != "assistant":
            self._note_branch(line, uuid)
        elif timeline.rewinds:
            self._resume_branch(line)
        return True

    def _note_branch(self, line: Line, uuid: str) -> None:
        parent = line.parent_uuid
        if parent is None:
            if self.loop_step and line.subtype != "compact_boundary" and not line.is_sidechain:
                self.strays[uuid] = (0, self.timeline.step)
        elif parent in self.strays:
            remember(self.strays, uuid, self.strays[parent], 1000)
        elif (step := self.timeline.step_of(parent)) is not None and step < self.loop_step:
            remember(self.strays, uuid, (step, self.timeline.step), 1000)

    def _resume_branch(self, line: Line) -> None:
        """The agent goes on with a branch that a prompt had seemed to abandon."""
        timeline = self.timeline
        step = timeline.step_of(line.parent_uuid or "") or self.loop_step
        if step < self.loop_step and any(a <= step <= b for a, b in timeline.abandoned()):
            timeline.rewind(step)

    def _is_inline_subagent(self, line: Line) -> bool:
        """The first releases wrote a subagent into its parent's file, under no id of its own."""
        return bool(line.is_sidechain) and self.timeline.header.delegated_from is None

    # Loops

    def _open(self, line: Line, rule: str, heuristic: bool = False) -> None:
        self.loop_step = self.timeline.open_loop(rule, heuristic=heuristic).step
        self.strays.clear()
        self.queue.removed.clear()
        self.copied_response = False
        if line.uuid:
            self.timeline.related(line.uuid)

    def _start_or_join(self, line: Line, rule: str) -> None:
        """Place an input: in the running Loop, or at the start of a new one."""
        timeline, position = self.timeline, line.turn_position
        turn = (position.prompt_index, position.turn_index) if position else None
        if stray := self.strays.get(line.uuid or ""):
            timeline.rewind(*stray)
        # Many releases write no stop reason: prose that no call followed is all that ends a run.
        answered = timeline.running and timeline.answer is not None
        new_turn = turn is not None and turn != self.turn
        if not timeline.running or answered or new_turn:
            self._open(line, rule, heuristic=answered and not new_turn)
        self.turn = turn or self.turn

    def _send_back(self) -> None:
        self.timeline.reopen_loop()
        self.sent_back = True

    def _leave_ended_loop(self) -> None:
        if not self.timeline.running:
            self.timeline.leave_loop()

    # The agent

    def _assistant(self, line: Line, message: Message) -> None:
        timeline, content = self.timeline, message.content
        blocks = [Block("text", content)] if isinstance(content, str) else content
        if message.model == _SYNTHETIC and not line.is_virtual:
            self._synthetic(line, blocks)
            return
        inline = self._is_inline_subagent(line)
        loop = timeline.loop
        if loop is not None and loop.outcome == FAILED:
            timeline.reopen_loop()
        elif loop is None or not (timeline.running or inline or message.id == self.response):
            self._open(line, "claude.unprompted_reply")
        self.response, self.sent_back = message.id, False
        self.copied_response = line.request_session_id not in (None, line.session_id)
        if self.copied_response:
            timeline.copied()
        stop = message.stop_reason
        ended = stop in ("end_turn", "stop_sequence", "refusal") and not line.is_virtual
        final = True if ended else False if stop or line.is_aborted_mid_stream else None
        for block in blocks:
            kind = block.type
            if kind in _TOOL_USES:
                self._call(block)
            elif kind == "text" and block.text and not block.text.isspace():
                if inline:
                    timeline.add(roles.SUBAGENT_ACTIVITY, block.text, "claude.inline_subagent")
                else:
                    timeline.say(block.text, "claude.assistant_text", final)
            elif kind in ("thinking", "redacted_thinking"):
                timeline.reason(block.thinking, "full", "claude.thinking")
            elif block.tool_use_id:
                text = text_and_images(block.content)[0]
                timeline.output(block.tool_use_id, text, "claude.server_tool_result")
        if message.model != _SYNTHETIC:
            self._count(line, message, inline)
        if ended and not inline:
            timeline.end_loop(COMPLETED)

    def _count(self, line: Line, message: Message, inline: bool) -> None:
        loop = self.timeline.loop
        if loop is not None and loop.model is None and message.model and not inline:
            loop.model, loop.effort = message.model, line.effort
        if message.usage is not None and (usage := message.usage.usage()):
            # Gateways and mocks give one id to many responses, but not across Loops or requests.
            scope = f"{self.timeline.loop_count} {line.request_id or ''}"
            self.timeline.count(message.id and f"{message.id} {scope}", message.model, usage)

    def _call(self, block: Block) -> None:
        name, arguments = block.name, block.input
        fragments = task = None
        if name == "Bash" and (command := string_at(arguments, "command")):
            fragments = shell.parse(command)
        elif name == "PowerShell" and (command := string_at(arguments, "command")):
            fragments = shell.unparsed(command)
        elif name in ("Agent", "Task"):
            task = string_at(arguments, "prompt")
        elif name == "Skill" and block.id:
            remember(self.skill_calls, block.id, True, 100)
        self.timeline.call(
            block.id, name, arguments, "claude.tool_use", fragments=fragments, task=task
        )

    def _synthetic(self, line: Line, blocks: list[Block]) -> None:
        """The runtime's words in the agent's place: an API error, or a stand-in on resuming."""
        timeline = self.timeline
        text = "\n".join(block.text for block in blocks if block.text)
        if text:
            rule = "claude.api_error" if line.is_api_error_message else "claude.synthetic_reply"
            timeline.add(roles.NOTICE, text, rule)
        if timeline.running and not self._is_inline_subagent(line):
            timeline.end_loop(FAILED if line.is_api_error_message else None)

    # What reaches the agent in the user's name

    def _user(self, line: Line, content: str | list[Block], side_files: SideFiles) -> None:
        if isinstance(content, str):
            self._user_text(line, content, False)
            return
        texts, images, results = [], False, False
        for block in content:
            if block.type == "tool_result":
                results = True
                if self.timeline.loop is None:
                    self._open(line, "claude.tool_result")
                if self.copied_response:
                    self.timeline.copied()
                self.outputs.result(self.timeline, line, block, side_files)
            elif block.text:
                # An editor puts what is open or selected in a block before the prompt's.
                if len(content) > 1 and not line.is_meta and marker_of(block.text):
                    self._user_text(line, block.text, False, beside=True)
                else:
                    texts.append(block.text)
            elif block.type == "image":
                images = True
        if texts or images:
            self._user_text(line, "\n".join(texts), images, beside=results and not line.origin)

    def _user_text(self, line: Line, text: str, images: bool, beside: bool = False) -> None:
        """Classify a user line's text; `beside` if it only accompanies other blocks."""
        timeline = self.timeline
        origin = line.origin.kind if line.origin else None
        typed = not beside and (origin == "human" or line.prompt_source in _TYPED)
        marker = marker_of(text)
        if origin == "task-notification" or (
            marker and marker[0] == roles.SUBAGENT_REPORT and not typed
        ):
            self._start_or_join(line, "claude.task_notification")
            self.outputs.notification(timeline, text, heuristic=origin is None)
        elif text.startswith("[Request interrupted by user") and not typed:
            self._interrupted(line, text)
        elif line.is_compact_summary or (
            text.startswith("This session is being continued from a previous") and not typed
        ):
            self._leave_ended_loop()
            guessed = not line.is_compact_summary
            timeline.add(roles.COMPACTION_SUMMARY, text, "claude.compact_summary", guessed)
        elif line.is_meta:
            self._meta(line, text, images)
        elif marker and not typed:
            self._marked(line, text, *marker)
        elif self._is_inline_subagent(line):
            if line.parent_uuid is not None:  # Its first line repeats the delegation.
                timeline.add(roles.SUBAGENT_ACTIVITY, text, "claude.inline_subagent")
        elif not line.is_sidechain and (
            origin not in (None, "human") or line.prompt_source == "system"
        ):
            self._start_or_join(line, "claude.system_prompt")
            timeline.add(roles.NOTICE, text, "claude.system_prompt")
        elif text or images:
            self._start_or_join(line, "claude.prompt")
            role = timeline.input_role(text, delegated=bool(line.is_sidechain))
            item = timeline.add(role, text, "claude.prompt", not (typed or line.is_sidechain))
            item.has_images = images

    def _interrupted(self, line: Line, text: str) -> None:
        timeline = self.timeline
        stated = bool(line.interrupted_message_id or line.interrupted_by_cancel)
        timeline.add(roles.NOTICE, text, "claude.interrupt", not stated)
        if self.copied_response:
            timeline.copied()
        if timeline.running and not self._is_inline_subagent(line):
            timeline.end_loop(INTERRUPTED)

    def _meta(self, line: Line, text: str, images: bool) -> None:
        timeline = self.timeline
        if text.startswith("Stop hook feedback:"):
            self._send_back()
        elif text.startswith(("<local-command-caveat>", "Caveat: The messages below")):
            self._leave_ended_loop()
        item = timeline.add(roles.NOTICE, text, "claude.meta")
        if line.source_tool_use_id in self.skill_calls:
            item.role, item.variant = roles.INSTRUCTIONS, "skill"
        elif images:
            item.role, item.variant, item.has_images = roles.CONTEXT, "file", True

    def _marked(self, line: Line, text: str, role: str, category: str | None) -> None:
        if text.startswith("<command-message>"):  # A slash command that prompts the agent.
            self._start_or_join(line, "claude.slash_command")
        elif category == "internal":
            self._leave_ended_loop()
        self.timeline.add(role, text, "marker", True).variant = category

    def _attachment(self, line: Line, attachment: Attachment) -> str | None:
        timeline, kind = self.timeline, attachment.type
        if kind == "queued_command" and self._queued(line, attachment):
            return None
        if kind == "goal_status" and attachment.met is False and not attachment.sentinel:
            self._send_back()
        role, category = attachments.ROLES.get(kind, (roles.UNKNOWN, None))
        if text := attachments.text_of(attachment, line.rendered):
            timeline.add(role, text, "claude.attachment").variant = category
        return f"attachment/{kind}" if role == roles.UNKNOWN else None

    def _queued(self, line: Line, attachment: Attachment) -> bool:
        timeline, rule = self.timeline, "claude.queued_command"
        text, images = text_and_images(attachment.prompt)
        origin = attachment.origin.kind if attachment.origin else None
        notifies = "task-notification" in (attachment.command_mode, origin)
        human = attachment.command_mode == "prompt" and origin in (None, "human")
        if not notifies and (not human or attachment.is_meta):
            return False
        if not timeline.running:
            self._open(line, rule)
        if notifies:
            self.outputs.notification(timeline, text, heuristic=False)
        elif not self.queue.deliver(timeline, text):
            role = timeline.input_role(text, delegated=bool(line.is_sidechain) and origin is None)
            timeline.add(role, text, rule).has_images = images
        return True

    # The rest

    def _other(self, line: Line) -> str | None:
        timeline, kind = self.timeline, line.type
        if kind == "system":
            self._system(line)
        elif kind == "queue-operation":
            self.queue.operate(timeline, line)
        elif kind == "custom-title":
            timeline.header.name = line.custom_title or None
        elif kind == "fork-context-ref" and line.parent_session_id:
            rule = "claude.fork_context_ref"
            timeline.header.forked_from = Parent(line.parent_session_id, timeline.record_id, rule)
            timeline.add(roles.CONTEXT, line.parent_session_id, rule).variant = "session_reference"
        elif kind in ("started", "result"):
            role = roles.SUBAGENT_ACTIVITY if kind == "started" else roles.SUBAGENT_REPORT
            text = kind if line.result is None else readable(line.result)
            child = line.agent_id or line.task_id
            item = timeline.add(role, text, "claude.workflow_journal")
            item.other_session = child and agent_key(child, timeline.key)
        else:
            return kind
        return None

    def _system(self, line: Line) -> None:
        timeline = self.timeline
        stopped = line.subtype == "stop_hook_summary" and not (self.sent_back or line.hook_errors)
        if stopped or line.subtype == "turn_duration":
            if self.copied_response:
                timeline.copied()
            if timeline.running:
                timeline.end_loop(None if timeline.answer is None else COMPLETED)
            return
        if line.subtype in ("compact_boundary", "local_command"):
            self._leave_ended_loop()
        if text := line.content if isinstance(line.content, str) else _error_text(line.error):
            timeline.add(roles.NOTICE, text, "claude.system")

    def _log(self, line: Line) -> str | None:
        """Model calls made outside the conversation, and the journals of workflows."""
        timeline = self.timeline
        attachment = line.attachment
        if attachment is None:
            return None if line.type in ("user", "assistant") else self._other(line)
        if attachment.sent is not None:
            self.logged_model = attachment.sent.model
        came = attachment.came
        usage = came.usage.usage() if came and came.usage else None
        # A branch gets a copy of its parent's log, whose lines still name the parent.
        if came and usage and line.session_id == timeline.key:
            timeline.count(line.uuid or came.request_id, self.logged_model, usage, in_loop=False)
        return None


def _error_text(error: Any) -> str | None:
    """The message of an API error, which releases nest to different depths."""
    while isinstance(error, dict):
        error = error.get("formatted") or error.get("message") or error.get("error")
    return error if isinstance(error, str) else None
