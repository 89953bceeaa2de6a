"""Reads a Session of Vibe 3, as of the snapshot that it writes when a turn ends."""

from collections.abc import Callable, Iterator
from functools import partial

import msgspec

from tracekeep.model import roles
from tracekeep.model.facts import (
    BRANCH,
    COMMIT,
    COMPLETED,
    FAILED,
    INTERRUPTED,
    NAME,
    TITLE,
    Billing,
    Parent,
    Usage,
)
from tracekeep.runtimes.calls import readable, string_at
from tracekeep.runtimes.content import text_and_images, whole_number
from tracekeep.runtimes.contents import member
from tracekeep.runtimes.markers import tagged
from tracekeep.runtimes.reader import SideFiles, side_object
from tracekeep.runtimes.timeline import Timeline
from tracekeep.runtimes.vibe import store
from tracekeep.runtimes.vibe.tools import UNIFIED_TOOLS

AFTER_COMPACTION = "You are continuing a trajectory after a context compaction."
_OUTCOMES = {"completed": COMPLETED, "interrupted": INTERRUPTED, "failed": FAILED}
_DISCARDS = {"interrupt": INTERRUPTED, "failure": FAILED}


class UnifiedSession:
    def __init__(self, timeline: Timeline, side_files: SideFiles, generation: str) -> None:
        self.timeline, self.side_files = timeline, side_files
        self.folder = store.latest_folder(generation, side_files)
        manifest = side_object(side_files, f"{self.folder}/manifest.json", store.Manifest)[1]
        self.manifest = manifest or store.Manifest()
        name = f"{self.folder}/projection-state.json"
        self.snapshot_id, projection = side_object(side_files, name, store.Projection)
        self.snapshot = (projection and projection.snapshot) or store.Snapshot()
        self.session = self.snapshot.session or store.Session()
        self.model: str | None = None
        self.models: set[str | None] = set()
        # Whether a fork's copy is within the old prompts that a compaction repeats.
        self.in_recap = False

    def facts(self) -> Iterator[Callable[[], None]]:
        yield self._describe
        entries = list(self._entries())
        last = next((each for _, each in reversed(entries) if each.kind == "compaction"), None)
        for record_id, entry in entries:
            yield partial(self._entry, record_id, entry)
            if entry is last:
                yield self._summary
        yield self._end

    def _entries(self) -> Iterator[tuple[int, store.Entry]]:
        if history := self.snapshot.history:
            yield from ((self.snapshot_id, each) for each in store.as_entries(history.entries))
        for record_id, chunk in store.chunks_of(self.manifest.projection_state, self.side_files):
            yield from ((record_id, each) for each in store.entries_in(chunk))

    def _describe(self) -> None:
        timeline = self.timeline
        if self.snapshot_id:
            timeline.record_id = self.snapshot_id
            timeline.set_time(self.session.created_at)
            timeline.own_line(timeline.at)
            self._title(self.session.title, self.session.title_source)
        name = f"{self.folder}/runtime-state.json"
        record_id, state = side_object(self.side_files, name, store.RuntimeState)
        if state:
            timeline.header.working_directory = string_at(state.session_metadata, "cwd")
            self.model = string_at(state.session_metadata, "active_model")
            self._link(record_id, state)
        record_id, meta = side_object(self.side_files, "meta.json", store.Meta)
        if meta:
            timeline.record_id = record_id
            self.model = string_at(meta.config, "model_name") or self.model
            self._title(meta.title, meta.title_source)
            timeline.state(COMMIT, meta.git_commit)
            timeline.state(BRANCH, None if meta.git_branch == "HEAD" else meta.git_branch)

    def _title(self, title: str | None, source: str | None) -> None:
        self.timeline.state(NAME if source == "manual" else TITLE, title)

    def _link(self, record_id: int, state: store.RuntimeState) -> None:
        header, identity = self.timeline.header, state.identity or store.Identity()
        source = member(state.import_provenance, "source")
        if parent := identity.parent_session_id:
            if identity.kind == "subagent":
                header.delegated_from = Parent(parent, record_id, "vibe.identity")
            else:
                header.forked_from = Parent(parent, record_id, "vibe.identity")
        elif string_at(source, "backend") == "legacy" and (old := string_at(source, "session_id")):
            # Resuming a Session of Vibe 2 copies it.
            header.forked_from = Parent(old[:8], record_id, "vibe.import")

    def _entry(self, record_id: int, entry: store.Entry) -> None:
        timeline = self.timeline
        timeline.record_id = record_id
        timeline.step += 1
        timeline.set_time(entry.created_at)
        if entry.id.startswith("imported-"):
            timeline.copied()
        if entry.turn_id and not (timeline.loop and timeline.loop.native_id == entry.turn_id):
            timeline.open_loop("vibe.turn", entry.turn_id)
        if entry.type == "message":
            self._message(entry)
        elif entry.type == "reasoning":
            timeline.keep_running("vibe.reasoning")
            text = None if entry.text == "[redacted]" else entry.text
            shown = "full" if text else "summary"
            timeline.reason(text or "\n".join(entry.summary), shown, "vibe.reasoning")
        elif entry.type == "effect":
            self._effect(entry)
        else:
            if entry.kind == "model_change":
                self.models.add(string_at(entry.details, "model"))
            timeline.leave_ended_loop()
            timeline.add(roles.NOTICE, entry.message, f"vibe.{entry.kind or entry.type}")

    def _message(self, entry: store.Entry) -> None:
        timeline, (text, images) = self.timeline, text_and_images(entry.content)
        if entry.role == "assistant":
            timeline.keep_running("vibe.assistant")
            cause = string_at(entry.outcome, "cause")
            if text.strip():
                timeline.say(text, "vibe.assistant", False if cause else None)
            if outcome := _DISCARDS.get(cause) if cause else COMPLETED:
                timeline.end_loop(outcome)
        elif entry.role != "user":
            timeline.add(roles.INSTRUCTIONS, text, "vibe.system")
        elif self.in_recap or text.startswith(AFTER_COMPACTION):
            summary = tagged(text, "compaction_summary")
            self.in_recap = summary is None and not entry.turn_id
            timeline.leave_ended_loop()
            role = roles.COMPACTION_SUMMARY if summary else roles.CONTEXT
            timeline.add(role, summary or text, "vibe.compaction")
        else:
            if entry.turn_id is None:
                timeline.open_loop("vibe.user")
            timeline.keep_running("vibe.user")
            timeline.ask(text, "vibe.user", images, timeline.header.delegated_from is not None)

    def _effect(self, entry: store.Entry) -> None:
        timeline, state = self.timeline, entry.state or store.State()
        detail = entry.detail or store.Detail()
        timeline.keep_running("vibe.call")
        name = detail.tool_name and detail.tool_name.removeprefix("file_system.")
        call = timeline.use_tool(entry.id, name, detail.input, "vibe.call", UNIFIED_TOOLS)
        if detail.child_session_id:
            timeline.launched(detail.child_session_id, call.item_id, "vibe.child_session_id")
        if state.status not in ("completed", "failed", "skipped", "cancelled"):
            return
        timeline.set_time(entry.updated_at)
        result = member(state.output, "structured_content")
        output = timeline.output(entry.id, _shown(state), "vibe.tool")
        if state.status == "skipped":
            timeline.refuse(output, None, "vibe.tool")
        elif state.status == "cancelled":
            timeline.end_loop(INTERRUPTED)
        else:
            output.exit_code = whole_number(member(result, "returncode"))
            output.failed = state.status == "failed" or bool(output.exit_code)
            output.truncated = member(result, "was_truncated") is True or None

    def _summary(self) -> None:
        """Only what the model is sent has a summary, and only the latest."""
        for record_id, chunk in store.chunks_of(self.manifest.checkpoint, self.side_files):
            for each in msgspec.json.decode(chunk, type=list[object]):
                text = text_and_images(member(member(each, "message"), "content"))[0]
                is_injected = member(each, "source") == "injection"
                if is_injected and (summary := tagged(text, "compaction_summary")):
                    self.timeline.record_id = record_id
                    self.timeline.add(roles.COMPACTION_SUMMARY, summary, "vibe.compaction")
                    return

    def _end(self) -> None:
        timeline, turn, tokens = self.timeline, self.snapshot.latest_turn, self.session.token_usage
        timeline.record_id = self.snapshot_id or timeline.record_id
        if turn and timeline.loop and timeline.loop.native_id == turn.id:
            timeline.set_time(turn.completed_at)
            if outcome := _OUTCOMES.get(turn.status):
                timeline.end_loop(outcome)
        if tokens:
            timeline.set_time(self.session.updated_at)
            usage = Usage(tokens.input_tokens, tokens.output_tokens, tokens.cached_input_tokens)
            # The sum of several models' calls has no one price.
            model = None if self.models else self.model
            timeline.count(None, model, usage, False, Billing(is_total=True))


def _shown(state: store.State) -> str:
    result = member(state.output, "structured_content")
    if text := state.output_text or state.reason or string_at(state.error, "message"):
        return text
    printed = [string_at(result, name) for name in ("stdout", "stderr", "content")]
    if any(each is not None for each in printed):
        return "\n".join(filter(None, printed))
    return "" if result is None else readable(result)
