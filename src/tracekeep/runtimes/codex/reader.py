"""Reads a Codex Session."""

import zlib
from typing import Any, ClassVar

from msgspec import field

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, FAILED, INTERRUPTED, Item, Parent
from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import LOG
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.codex.lines import Line, Payload
from tracekeep.runtimes.codex.subagents import Subagents
from tracekeep.runtimes.codex.tools import Tools
from tracekeep.runtimes.codex.turns import Turns
from tracekeep.runtimes.codex.twins import Twins, Written
from tracekeep.runtimes.codex.usage import Counter
from tracekeep.runtimes.content import text_and_images
from tracekeep.runtimes.markers import marker_of
from tracekeep.runtimes.reader import Reader, SideFiles

_CALLS = frozenset({
    "function_call", "custom_tool_call", "local_shell_call", "web_search_call",
    "image_generation_call", "tool_search_call",
})  # fmt: skip
_OUTPUTS = frozenset({"function_call_output", "custom_tool_call_output", "tool_search_output"})
_TOOL_ENDINGS = {
    "exec_command_end": Tools.command_ended,
    "CommandExecution": Tools.command_ended,
    "patch_apply_end": Tools.patch_ended,
    "FileChange": Tools.patch_ended,
    "mcp_tool_call_end": Tools.mcp_ended,
    "McpToolCall": Tools.mcp_ended,
}
# Bookkeeping, and events that only repeat a response item.
_SILENT = frozenset({
    "additional_tools", "agent_reasoning", "agent_reasoning_raw_content",
    "collab_agent_interaction_end", "collab_close_end", "collab_resume_end", "collab_waiting_end",
    "compaction", "configuration_update", "context_compacted",
    "dynamic_tool_call_request", "dynamic_tool_call_response",
    "entered_review_mode", "exited_review_mode", "ghost_snapshot", "image_generation_end",
    "inter_agent_communication_metadata", "view_image_tool_call", "world_state",
    "ContextCompaction", "DynamicToolCall", "EnteredReviewMode", "ExitedReviewMode",
    "ImageGeneration", "ImageView", "Plan", "Reasoning",
})  # fmt: skip


class CodexReader(Reader):
    line_type: ClassVar[type[Any]] = Line

    turns: Turns = field(default_factory=Turns)
    tools: Tools = field(default_factory=Tools)
    twins: Twins = field(default_factory=Twins)
    counter: Counter = field(default_factory=Counter)
    subagents: Subagents = field(default_factory=Subagents)
    in_name_index: bool = False
    # The line's number in the history, and the number from which a subagent's own lines start.
    ordinal: int = -1
    own_from: int = 0
    # Whether the lines are an ancestor's, replayed; or a turn that another file already told.
    replaying: bool = False
    repeating: bool = False
    guardian: bool = False
    summary_item: int | None = None

    def begin_source(self, name: str, kind: str) -> None:
        self.in_name_index = kind == LOG
        self.ordinal, self.repeating = -1, False

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        self.ordinal = self.ordinal + 1 if line.ordinal is None else line.ordinal
        kind, payload = line.type, line.payload
        if payload is None:
            return self._bare(line)
        if kind == "session_meta":
            self._header(payload)
        elif self.ordinal < self.own_from or (self.repeating and not self._is_new_turn(payload)):
            pass
        elif kind == "response_item":
            return self._response(payload, line)
        elif kind == "event_msg":
            return self._event(payload)
        elif kind == "turn_context":
            self._turn_context(payload)
        elif kind == "token_usage_record":
            self._usage_record(payload)
        elif kind == "compacted":
            self._compacted(payload)
        elif kind == "inter_agent_communication":
            self.subagents.message(self.timeline, payload)
        elif kind not in _SILENT:
            return kind or ""
        return None

    def _bare(self, line: Line) -> str | None:
        if self.in_name_index or line.record_type:
            return None
        if line.type is None and line.id:
            self._header(line.bare_payload())
            return None
        return self._response(line.bare_payload(), line) and (line.type or "")

    # Identity and lineage

    def _header(self, meta: Payload) -> None:
        timeline, header = self.timeline, self.timeline.header
        if meta.id not in (None, timeline.key):
            self._ancestor(meta.id or "")
        elif header.rule is None:
            timeline.identify("codex.session_meta")
            timeline.own_line(epoch_ms(meta.timestamp) or timeline.at)
            header.working_directory = meta.cwd
            self._parents(meta)
        elif meta.history_base is not None and self._starts_source(meta):
            self.turns.rewind_to(timeline, meta.history_base.end_ordinal_exclusive)
            self.counter.carries_over = True

    def _starts_source(self, meta: Payload) -> bool:
        """A rewind opens a new file, whose header is repeated when it is resumed."""
        return self.timeline.enter(f"header {meta.timestamp} {meta.history_base}")

    def _parents(self, meta: Payload) -> None:
        timeline, header = self.timeline, self.timeline.header
        spawn = meta.source.get("subagent") if isinstance(meta.source, dict) else None
        self.guardian = string_at(spawn, "other") == "guardian"
        if spawn or meta.thread_source == "subagent":
            details = spawn.get("thread_spawn") if isinstance(spawn, dict) else None
            parent = meta.parent_thread_id or meta.parent_session_id
            if parent := parent or string_at(details, "parent_thread_id"):
                header.delegated_from = Parent(parent, timeline.record_id, "codex.parent_thread")
        self.own_from = meta.subagent_history_start_ordinal or 0
        # What a subagent was handed before its own first line is part of the delegation.
        if meta.forked_from_id and not (self.own_from and header.delegated_from):
            header.forked_from = Parent(
                meta.forked_from_id, timeline.record_id, "codex.forked_from"
            )
        if meta.history_base is not None:
            self.counter.carries_over = self._starts_source(meta)

    def _ancestor(self, native_id: str) -> None:
        timeline, rule = self.timeline, "codex.replayed_header"
        if self.ordinal < self.own_from:
            return
        if timeline.header.forked_from is None:
            timeline.header.forked_from = Parent(native_id, timeline.record_id, rule)
        timeline.related(native_id)
        timeline.copied()
        self.replaying = True
        with timeline.outside_loop():
            timeline.add(roles.CONTEXT, native_id, rule).variant = "session_reference"

    def _made_by(self, thread_id: str | None) -> None:
        """In a replay, a line that names its thread shows whether the replay goes on."""
        if self.replaying and thread_id == self.timeline.key:
            self.replaying = False
        elif self.replaying and thread_id:
            self.timeline.copied()

    def _is_new_turn(self, payload: Payload) -> bool:
        return payload.type == "task_started" and not self._was_read(payload.turn_id)

    def _was_read(self, turn_id: str | None) -> bool:
        return self.timeline.step_of(f"turn {turn_id}") is not None

    # Turns

    def _start(self, payload: Payload, rule: str) -> None:
        timeline, turn_id = self.timeline, payload.turn_id
        loop = timeline.loop
        if turn_id and self._was_read(turn_id):
            self.repeating = not timeline.running or loop is None or loop.native_id != turn_id
            return
        self.repeating = False
        if turn_id:
            timeline.enter(f"turn {turn_id}")
            timeline.mark(turn_id)
            if self.replaying and _time_ordered(turn_id) and _time_ordered(timeline.key):
                # Both ids begin with the time of their making. Replayed lines' times are new.
                self.replaying = turn_id < timeline.key
                timeline.header.copied_through = timeline.step - (not self.replaying)
        self.twins.waiting.clear()
        self.turns.open(timeline, rule, turn_id, self.ordinal)
        self.turns.stated = True
        self.turns.configure(timeline, payload)

    def _turn_context(self, payload: Payload) -> None:
        # Older releases write one before every request to the model, so only an id starts a turn.
        if payload.turn_id and not self.timeline.running and not self._was_read(payload.turn_id):
            self._start(payload, "codex.turn_context")
        self.turns.configure(self.timeline, payload)

    def _end(self, event: Payload, outcome: str) -> None:
        timeline = self.timeline
        if event.turn_id:
            timeline.mark(f"{event.turn_id} {event.type}")
        if event.error:
            outcome = FAILED
            text = string_at(event.error, "message") or text_and_images(event.error)[0]
            timeline.add(roles.NOTICE, text, "codex.error")
        if self.replaying and _time_ordered(event.turn_id or "") and _time_ordered(timeline.key):
            timeline.copied()
        self.turns.end(timeline, event.turn_id, outcome)

    def _working(self) -> None:
        """The agent acts, which it does only inside a Loop."""
        if self.timeline.loop is None:
            self.turns.open(self.timeline, "codex.unprompted_reply", None, self.ordinal)
        self.turns.worked = True
        self.counter.carries_over = False

    # What the model saw

    def _response(self, payload: Payload, line: Line) -> str | None:
        timeline, kind = self.timeline, payload.type
        if kind in _OUTPUTS:
            timeline.mark(f"{payload.call_id} output")
            self.tools.output(timeline, payload)
        elif kind in _CALLS:
            self._working()
            if payload.call_id:
                timeline.mark(payload.call_id)
            self.tools.call(timeline, payload)
        elif kind == "reasoning":
            self._working()
            full = text_and_images(payload.content)[0]
            text = full or text_and_images(payload.summary)[0]
            timeline.reason(text, "full" if full else "summary", "codex.reasoning")
        elif kind == "message" and payload.role != "assistant":
            self._given(payload, has_events=line.payload is not None)
        elif kind == "message":
            text = text_and_images(payload.content)[0]
            if line.metadata is not None and line.metadata.compaction_output:
                item = timeline.add(roles.COMPACTION_SUMMARY, text, "codex.compaction")
                self.summary_item, self.turns.compacted = item.item_id, True
            elif text:
                timeline.mark(f"{zlib.crc32(text.encode())} {len(text)}")
                self._prose(text, payload.phase, by_event=False)
        elif kind == "agent_message":
            self.turns.worked = True
            self.subagents.message(timeline, payload)
        elif kind not in _SILENT:
            return f"response_item/{kind}"
        return None

    def _given(self, payload: Payload, has_events: bool) -> None:
        """A message to the model: the runtime's injections, and perhaps a person's words."""
        timeline, content = self.timeline, payload.content
        plain, images = [], False
        for part in content if isinstance(content, list) else [content]:
            text, image = text_and_images([part or ""])
            images |= image
            if marker := marker_of(text):
                item = timeline.add(marker[0], text, "marker", True)
                item.variant = marker[1]
                if marker[0] == roles.SUBAGENT_REPORT:
                    item.other_session = self.subagents.notified_by(text)
            elif text:
                plain.append(text)
        text = "\n".join(plain)
        if not text and not images:
            return
        if payload.role != "user":
            timeline.add(roles.INSTRUCTIONS, text, "codex.developer_message").variant = "project"
        elif twin := self.twins.take("user", False, text):
            self._merge(twin, text)
        else:
            # Only an event of the interface proves that a person wrote it.
            role = roles.CONTEXT if self.guardian else roles.UNKNOWN
            item = timeline.add(role, text, "codex.user_message")
            item.has_images, item.variant = images, "internal" if self.guardian else None
            self._await_twin("user", False, item)
            if not has_events:
                self._input(text, images, heuristic=True)

    def _await_twin(self, speaker: str, by_event: bool, item: Item) -> None:
        text = item.text or ""
        self.twins.wait(Written(speaker, by_event, text, item.item_id, item.step, item.record_id))

    def _merge(self, event: Written, text: str) -> None:
        """The response item came second: it supplies the text and time."""
        self.timeline.witness(event.item_id)
        self.timeline.amend(event.item_id, occurred_at=self.timeline.at)
        if text != event.text:
            self.timeline.amend(event.item_id, text=text)

    def _prose(self, text: str, phase: str | None, by_event: bool) -> None:
        if not text or text.isspace():
            return
        twin = self.twins.take("agent", by_event, text)
        if twin is None:
            self._working()
            final = None if phase is None else phase == "final_answer"
            item = self.timeline.say(text, "codex.agent_message", final)
            if final:
                self.timeline.answer = None  # The runtime said so: nothing later retracts it.
            self._await_twin("agent", by_event, item)
        elif by_event:
            self.timeline.witness(twin.item_id)
        else:
            self._merge(twin, text)

    def _compacted(self, payload: Payload) -> None:
        timeline = self.timeline
        self.turns.compacted = True
        self.counter.compacted(timeline, payload.compaction_response_id)
        text = text_and_images(payload.summary or payload.message)[0]
        if self.summary_item is not None:
            timeline.witness(self.summary_item)
        elif text:
            timeline.add(roles.COMPACTION_SUMMARY, text, "codex.compaction")
        self.summary_item = None

    def _usage_record(self, payload: Payload) -> None:
        self._made_by(payload.thread_id)
        if self.replaying or payload.thread_id in (None, self.timeline.key):
            with self.turns.inside(self.timeline, payload.turn_id):
                self.counter.record(self.timeline, payload, self.turns.model)

    # What the interface showed

    def _event(self, event: Payload) -> str | None:
        timeline, kind = self.timeline, event.type
        if kind == "token_count":
            if event.info is not None:
                self.counter.token_count(timeline, event.info, self.turns.model)
                if event.info.model_context_window != self.turns.context_window:
                    window = Payload(model_context_window=event.info.model_context_window)
                    self.turns.configure(timeline, window)
        elif kind == "item_completed" and event.item is not None:
            self._made_by(event.thread_id)
            if self.replaying or event.thread_id in (None, timeline.key):
                return self._completed(event.item, event.turn_id)
        elif kind in ("task_started", "turn_started"):
            self._start(event, "codex.task_started")
        elif kind in ("task_complete", "turn_complete"):
            self._end(event, COMPLETED)
        elif kind == "turn_aborted":
            self._end(event, FAILED if event.reason == "error" else INTERRUPTED)
        elif kind == "thread_rolled_back":
            self.turns.drop(timeline, event.num_turns)
        elif kind == "thread_settings_applied":
            self._made_by(event.thread_id)
        elif kind == "thread_name_updated":
            if event.thread_id in (None, timeline.key):
                timeline.header.name = event.thread_name or None
        else:
            return self._completed(event, event.turn_id)
        return None

    def _completed(self, event: Payload, turn_id: str | None) -> str | None:
        """An event that newer releases wrap in `item_completed` and older ones write bare."""
        timeline, kind = self.timeline, event.type
        if kind in _TOOL_ENDINGS:
            with self.turns.inside(timeline, turn_id):
                _TOOL_ENDINGS[kind](self.tools, timeline, event)
        elif kind in ("agent_message", "AgentMessage"):
            self._prose(text_and_images(event.message or event.content)[0], event.phase, True)
        elif kind in ("user_message", "UserMessage"):
            text, images = _typed_text(event)
            if event.kind in (None, "plain") and (text or images):
                self._input(text, images)
        elif kind in ("sub_agent_activity", "SubAgentActivity"):
            self.subagents.activity(timeline, event)
        elif kind == "collab_agent_spawn_end":
            self.subagents.spawned(timeline, event.call_id, event.new_thread_id)
        elif kind == "CollabAgentToolCall":
            if event.tool == "spawn_agent" and event.receiver_thread_ids:
                self.subagents.spawned(timeline, event.id, event.receiver_thread_ids[0])
        elif kind in ("web_search_end", "WebSearch"):
            # The model's own searches are response items; those of a script are only events.
            if (event.call_id or event.id or "").startswith("exec-"):
                timeline.call(None, "web_search", event.action or event.query, "codex.tool_event")
        elif kind in ("error", "warning", "stream_error"):
            timeline.add(roles.NOTICE, text_and_images(event.message)[0], "codex.error")
        elif kind not in _SILENT:
            return f"event_msg/{kind}"
        return None

    def _input(self, text: str, images: bool, heuristic: bool = False) -> None:
        timeline = self.timeline
        twin = self.twins.take("user", True, text)
        answered = not timeline.running or timeline.answer is not None
        if timeline.loop is None or (answered and not self.turns.stated):
            self._open_for(twin)
        self.turns.worked = True
        delegated = timeline.header.delegated_from is not None and not self.replaying
        role = timeline.input_role(text, delegated)
        if twin is None:
            item = timeline.add(role, text, "codex.user_message")
            item.has_images = images
            self._await_twin("user", True, item)
        else:
            timeline.witness(twin.item_id)
            timeline.amend(twin.item_id, role=role, heuristic=heuristic, variant=None)

    def _open_for(self, twin: Written | None) -> None:
        """With no turn events, an input starts a Loop; its twin came first, and moves in."""
        timeline = self.timeline
        now = timeline.step, timeline.record_id
        if twin is not None:
            timeline.step, timeline.record_id = twin.step, twin.record_id
        loop = self.turns.open(timeline, "codex.user_message", None, self.ordinal)
        timeline.step, timeline.record_id = now
        self.twins.waiting.clear()
        if twin is not None:
            timeline.amend(twin.item_id, loop_id=loop.loop_id, loop_position=0)
            loop.items = 1


def _typed_text(event: Payload) -> tuple[str, bool]:
    if not isinstance(event.content, list):
        return text_and_images(event.message)[0], bool(event.images or event.local_images)
    # Mentions of skills and apps are parts too, but not part of the message.
    kinds = ("text", "image", "local_image")
    return text_and_images([part for part in event.content if string_at(part, "type") in kinds])


def _time_ordered(native_id: str) -> bool:
    """Whether it is a UUID of version 7."""
    return len(native_id) == 36 and native_id[14] == "7"
