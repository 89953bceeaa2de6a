"""Reads a Codex Session."""

from msgspec import field

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, FAILED, INTERRUPTED, NAME
from tracekeep.model.text import wordset
from tracekeep.runtimes.base import LOG
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.codex.lines import Line, Payload
from tracekeep.runtimes.codex.messages import MessageReader
from tracekeep.runtimes.codex.migration import Migration, stated_turn
from tracekeep.runtimes.codex.settings import state_git, state_permissions
from tracekeep.runtimes.codex.tools import Tools
from tracekeep.runtimes.codex.usage import Counter, is_search
from tracekeep.runtimes.content import text_and_images
from tracekeep.runtimes.reader import SideFiles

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
    collab_close_end collab_resume_end collab_waiting_end compaction compaction_summary
    compaction_trigger configuration_update context_compacted context_compaction
    dynamic_tool_call_request dynamic_tool_call_response dynamic_tools_updated ghost_snapshot
    guardian_assessment hook_completed hook_started id_allocation
    inter_agent_communication_metadata item_started plan_update retained_context
    security_risk_score session_configured thread_queue_changed turn_diff undo_started
    view_image_tool_call world_state ContextCompaction DynamicToolCall FunctionCallOutput HookPrompt
    ImageView Plan Reasoning Sleep Extension/clock.sleep
""")
_NOTICES = ("error", "warning", "stream_error", "guardian_warning")
_SEARCHES = ("web_search_end", "WebSearch", "Extension/web.search")
_IMAGES = ("image_generation_end", "ImageGeneration", "Extension/image_gen.generation")


class CodexReader(MessageReader):
    line_type = Line

    tools: Tools = field(default_factory=Tools)
    counter: Counter = field(default_factory=Counter)
    migration: Migration = field(default_factory=Migration)
    in_name_index: bool = False
    # Whether the lines repeat a turn that was read from another file.
    repeating: bool = False

    def begin_source(self, name: str, kind: str) -> None:
        self.in_name_index = kind == LOG
        self.turns.ordinal, self.repeating = -1, False
        self.migration.repeats_until = None

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        kind, payload, turns = line.type, line.payload, self.turns
        turns.ordinal = turns.ordinal + 1 if line.ordinal is None else line.ordinal
        if payload is None:
            return self._bare(line)
        if kind == "session_meta":
            self._header(payload)
        elif self.migration.repeats(self.timeline, payload):
            if payload.type == "task_started":
                turns.renumber(self.timeline.step_of(f"turn {payload.turn_id}"))
        elif self.lineage.passes_over(self.timeline, turns.ordinal) or (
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
        elif kind == "realtime_item":
            if spoken := text_and_images(payload.text)[0]:
                self.timeline.add(roles.CONTEXT, f"{payload.role}: {spoken}", "codex.realtime")
        elif kind not in _SILENT:
            return kind or ""
        return None

    def _header(self, meta: Payload) -> None:
        is_own = meta.id in (None, self.timeline.key)
        if is_own and self.migration.header(meta, self.timeline.at):
            return
        self.lineage.header(self.timeline, self.turns, meta)
        if is_own:
            state_git(self.timeline, meta.git)
            self.counter.configure(meta)
            self.turns.model = self.turns.model or meta.model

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
        self.commands.reviewing &= self.commands.waits is not None  # A crash may have ended it.
        self.turns.open(timeline, rule, turn_id)
        self.turns.stated = True
        self.turns.configure(timeline, payload)

    def _turn_context(self, payload: Payload) -> None:
        # Older releases write one before every request to the model, so only an id starts a turn.
        if payload.turn_id and not self.timeline.running and not self._was_read(payload.turn_id):
            self._start(payload, "codex.turn_context")
        self.turns.configure(self.timeline, payload)
        self.counter.configure(payload)
        self.timeline.folder = payload.cwd or self.timeline.folder
        if not self.lineage.replaying:
            state_permissions(self.timeline, payload)

    def _end(self, event: Payload, outcome: str) -> None:
        timeline = self.timeline
        event.turn_id = stated_turn(event.turn_id)
        if self.commands.waits and outcome == COMPLETED and not self.turns.worked:
            self.turns.is_chore |= self.commands.reviewing  # The review's own turn follows.
        else:
            self.ask_command()
            self.commands.reviewing = False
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
        if kind in _OUTPUTS and not payload.call_id and self.relayed(payload.output):
            pass
        elif kind in _OUTPUTS:
            timeline.add_history_entry(f"{payload.call_id} output")
            self.tools.output(timeline, payload)
        elif kind in _CALLS:
            self.work()
            self.counter.searches += kind == "web_search_call" and is_search(payload.action)
            if payload.call_id:
                timeline.add_history_entry(payload.call_id)
                if not self.turns.stated:
                    self.lineage.old_call(timeline, payload.call_id)
            self.tools.call(timeline, payload)
        elif kind == "reasoning":
            self.work()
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
                is_migrated = self.migration.is_evident or self.lineage.is_past_its_replay
                self.counter.token_count(timeline, event.info, self.turns, is_migrated)
                self.turns.set_window(timeline, event.info.model_context_window)
        elif kind == "item_completed" and event.item is not None:
            self.migration.item(event.item)
            # A migration gives the Session's own id to the items that it replays too.
            if self.lineage.lost_ancestor or self.lineage.admits(timeline, event.thread_id):
                return self._completed(event.item, event.turn_id)
        elif kind in ("task_started", "turn_started"):
            if not self.migration.made_up_start(event):
                self._start(event, "codex.task_started")
        elif kind in ("task_complete", "turn_complete"):
            if not self.migration.made_up_end(event):
                self._end(event, COMPLETED)
        elif kind == "turn_aborted":
            self._end(event, FAILED if event.reason == "error" else INTERRUPTED)
        elif kind == "thread_rolled_back":
            self.turns.drop(timeline, event.num_turns)
        elif kind == "thread_settings_applied":
            if self.lineage.admits(timeline, event.thread_id) and event.thread_settings:
                self.counter.configure(event.thread_settings, is_whole=True)
                self.turns.model = self.turns.model or event.thread_settings.model
        elif kind == "thread_goal_updated":
            self.commands.goal(timeline, event)
        elif kind == "undo_completed":
            said = "Undo failed." if event.success is False else "Undo completed."
            timeline.add(roles.NOTICE, text_and_images(event.message)[0] or said, "codex.undo")
        elif kind == "thread_name_updated":
            if event.thread_id in (None, timeline.key):
                timeline.state(NAME, event.thread_name or "")
        else:
            return self._completed(event, event.turn_id)
        return None

    def _completed(self, event: Payload, turn_id: str | None) -> str | None:
        """An event that newer releases wrap in `item_completed` and older ones write bare."""
        timeline, kind = self.timeline, event.type
        if kind == "Extension":
            kind = f"Extension/{event.kind}"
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
        elif kind in _SEARCHES:
            self._searched(event)
        elif kind in _IMAGES:
            prompt = event.revised_prompt or event.revised_prompt_of_item
            self._script_call(event, "image_generation", prompt)
        elif kind in ("entered_review_mode", "EnteredReviewMode"):
            self.commands.review(timeline, event.user_facing_hint)
        elif kind in ("exited_review_mode", "ExitedReviewMode"):
            self.ask_command()
            self.commands.reviewing = False
        elif kind in _NOTICES:
            timeline.add(roles.NOTICE, text_and_images(event.message)[0], "codex.error")
        elif kind not in _SILENT:
            return f"event_msg/{kind}"
        return None

    def _searched(self, event: Payload) -> None:
        self._script_call(event, "web_search", event.action or event.query)
        # The provider's own tool has such ids, and its searches are counted by their calls.
        if not (event.call_id or event.id or "ws_").startswith("ws_"):
            self.counter.searches += is_search(event.action)

    def _script_call(self, event: Payload, name: str, arguments: object) -> None:
        """The model's own calls are response items; those of a script are only events."""
        if (event.call_id or event.id or "").startswith("exec-"):
            self.timeline.call(None, name, arguments, "codex.tool_event")
