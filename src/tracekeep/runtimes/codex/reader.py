"""Reads a Codex Session."""

from msgspec import Struct, field

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, FAILED, INTERRUPTED, Usage
from tracekeep.model.text import wordset
from tracekeep.runtimes.base import LOG
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.codex.lines import Line, Payload, TokenInfo
from tracekeep.runtimes.codex.messages import MessageReader
from tracekeep.runtimes.codex.tools import Tools
from tracekeep.runtimes.codex.turns import Turns
from tracekeep.runtimes.content import text_and_images
from tracekeep.runtimes.reader import NO_USAGE, SideFiles, usage_since
from tracekeep.runtimes.timeline import Timeline

_CALLS = wordset("""
    function_call custom_tool_call local_shell_call web_search_call image_generation_call
    tool_search_call
""")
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
_SILENT = wordset("""
    additional_tools agent_reasoning agent_reasoning_raw_content collab_agent_interaction_end
    collab_close_end collab_resume_end collab_waiting_end compaction configuration_update
    context_compacted dynamic_tool_call_request dynamic_tool_call_response entered_review_mode
    exited_review_mode ghost_snapshot image_generation_end inter_agent_communication_metadata
    view_image_tool_call world_state ContextCompaction DynamicToolCall EnteredReviewMode
    ExitedReviewMode ImageGeneration ImageView Plan Reasoning
""")


class Counter(Struct):
    """Counts each response once, from whichever form of usage a release writes."""

    # A release that writes a record for each response repeats it in `token_count`.
    has_records: bool = False
    turn_total: tuple[str | None, Usage] | None = None
    # (response id, call id) of the latest response, which a compaction may turn out to own.
    latest: tuple[str | None, int] | None = None

    def record(self, timeline: Timeline, payload: Payload, model: str | None) -> None:
        self.has_records = True
        usage = payload.usage.usage() if payload.usage else None
        if payload.turn_token_usage and (so_far := payload.turn_token_usage.usage()):
            same_turn = self.turn_total is not None and self.turn_total[0] == payload.turn_id
            before = self.turn_total[1] if self.turn_total and same_turn else NO_USAGE
            usage = usage or usage_since(so_far, before)
            self.turn_total = (payload.turn_id, so_far)
        if usage is not None:
            response = payload.response_id and f"{payload.response_id} {payload.turn_id}"
            timeline.add_history_entry(f"{response} {usage.input} {usage.output}")
            call_id = timeline.count(response, payload.model or model, usage)
            self.latest = (payload.response_id, call_id) if call_id is not None else None

    def token_count(self, timeline: Timeline, info: TokenInfo, turns: Turns) -> None:
        total = info.total_token_usage.usage() if info.total_token_usage else None
        before = timeline.header.totals.get("", NO_USAGE)
        timeline.header.totals[""] = total or before
        if self.has_records:
            return
        # A fork that copied nothing still starts from its parent's last count.
        if turns.taken_over or (total == before and total != NO_USAGE):
            return
        last = info.last_token_usage.usage() if info.last_token_usage else None
        usage = last or (total and usage_since(total, before))
        if usage is not None and timeline.count(None, turns.model, usage) is not None:
            reached = total or usage
            timeline.add_history_entry(f"{reached.input} {reached.output} {usage.input}")

    def compacted(self, timeline: Timeline, response_id: str | None) -> None:
        if response_id and self.latest is not None and self.latest[0] == response_id:
            timeline.count_outside_loop(self.latest[1])


class CodexReader(MessageReader):
    line_type = Line

    tools: Tools = field(default_factory=Tools)
    counter: Counter = field(default_factory=Counter)
    in_name_index: bool = False
    # Whether the lines repeat a turn that was read from another file.
    repeating: bool = False

    def begin_source(self, name: str, kind: str) -> None:
        self.in_name_index = kind == LOG
        self.turns.ordinal, self.repeating = -1, False

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        kind, payload, turns = line.type, line.payload, self.turns
        turns.ordinal = turns.ordinal + 1 if line.ordinal is None else line.ordinal
        if payload is None:
            return self._bare(line)
        if kind == "session_meta":
            self.lineage.header(self.timeline, turns, payload)
        elif turns.ordinal < self.lineage.own_from or (
            self.repeating and not self._is_new_turn(payload)
        ):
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
            self.counter.compacted(self.timeline, payload.compaction_response_id)
            self.compaction(payload)
        elif kind == "inter_agent_communication":
            self.subagents.message(self.timeline, payload)
        elif kind not in _SILENT:
            return kind or ""
        return None

    def _bare(self, line: Line) -> str | None:
        if self.in_name_index or line.record_type:
            return None
        if line.type is None and line.id:
            self.lineage.header(self.timeline, self.turns, line.bare_payload())
            return None
        return self._response(line.bare_payload(), line) and (line.type or "")

    # Turns

    def _is_new_turn(self, payload: Payload) -> bool:
        return payload.type == "task_started" and not self._was_read(payload.turn_id)

    def _was_read(self, turn_id: str | None) -> bool:
        return self.timeline.step_of(f"turn {turn_id}") is not None

    def _start(self, payload: Payload, rule: str) -> None:
        timeline, turn_id = self.timeline, payload.turn_id
        loop = timeline.loop
        if turn_id and self._was_read(turn_id):
            self.repeating = not timeline.running or loop is None or loop.native_id != turn_id
            return
        self.repeating = False
        if turn_id:
            timeline.enter(f"turn {turn_id}")
            timeline.add_history_entry(turn_id)
            self.lineage.turn_started(timeline, turn_id)
        self.unpaired.waiting.clear()
        self.turns.open(timeline, rule, turn_id)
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
            timeline.add_history_entry(f"{event.turn_id} {event.type}")
            self.lineage.turn_ended(timeline, event.turn_id)
        if event.error:
            outcome = FAILED
            text = string_at(event.error, "message") or text_and_images(event.error)[0]
            timeline.add(roles.NOTICE, text, "codex.error")
        self.turns.end(timeline, event.turn_id, outcome)

    # What the model saw

    def _response(self, payload: Payload, line: Line) -> str | None:
        timeline, kind = self.timeline, payload.type
        if kind in _OUTPUTS:
            timeline.add_history_entry(f"{payload.call_id} output")
            self.tools.output(timeline, payload)
        elif kind in _CALLS:
            self.turns.work(timeline)
            if payload.call_id:
                timeline.add_history_entry(payload.call_id)
            self.tools.call(timeline, payload)
        elif kind == "reasoning":
            self.turns.work(timeline)
            full = text_and_images(payload.content)[0]
            text = full or text_and_images(payload.summary)[0]
            timeline.reason(text, "full" if full else "summary", "codex.reasoning")
        elif kind == "message":
            self.message_item(line, payload)
        elif kind == "agent_message":
            self.turns.worked = True
            self.subagents.message(timeline, payload)
        elif kind not in _SILENT:
            return f"response_item/{kind}"
        return None

    def _usage_record(self, payload: Payload) -> None:
        if self.lineage.admits(self.timeline, payload.thread_id):
            with self.turns.inside(self.timeline, payload.turn_id):
                self.counter.record(self.timeline, payload, self.turns.model)

    # What the interface showed

    def _event(self, event: Payload) -> str | None:
        timeline, kind = self.timeline, event.type
        if kind == "token_count":
            if event.info is not None:
                self.counter.token_count(timeline, event.info, self.turns)
                self.turns.set_window(timeline, event.info.model_context_window)
        elif kind == "item_completed" and event.item is not None:
            if self.lineage.admits(timeline, event.thread_id):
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
            self.lineage.admits(timeline, event.thread_id)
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
            self.agent_event(event)
        elif kind in ("user_message", "UserMessage"):
            self.user_event(event)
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
