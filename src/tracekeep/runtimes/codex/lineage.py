"""Whose lines they are: a Session's header, its parents, and the history that it replays."""

import re

from msgspec import Struct

from tracekeep.model import roles
from tracekeep.model.facts import Parent
from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.codex.lines import Payload
from tracekeep.runtimes.codex.migration import PAGINATED
from tracekeep.runtimes.codex.turns import Turns
from tracekeep.runtimes.timeline import Timeline

# Random, unlike the ids that some gateways count up.
_is_providers_id = re.compile(r"call_[A-Za-z0-9]{24}").fullmatch


class Lineage(Struct):
    # The ordinal from which a subagent's own lines start.
    own_from: int = 0
    # Whether the lines are an ancestor's, replayed.
    replaying: bool = False
    # Whether it is a subagent that reviews another's actions, and hears from no person.
    guardian: bool = False
    # Whether another agent gives it its tasks, even if it does not name that one.
    is_subagent: bool = False
    # The origin that a numbered file names, until the line after its header.
    unconfirmed: Parent | None = None
    # Whether the ancestor's header is missing from the replay, as after a migration.
    lost_ancestor: bool = False
    # The ordinal by which such a replay is over.
    replay_ends: int | None = None
    has_called: bool = False

    def header(self, timeline: Timeline, turns: Turns, meta: Payload) -> None:
        if meta.id not in (None, timeline.key):
            self.unconfirmed = None
            if turns.ordinal >= self.own_from:
                self._ancestor(timeline, meta.id or "")
            return
        first = timeline.header.rule is None
        if first:
            timeline.identify("codex.session_meta")
            timeline.own_line(epoch_ms(meta.timestamp) or timeline.at)
            timeline.header.working_directory = meta.cwd
            self._parents(timeline, meta)
        # A fork or a rewind opens a new file, whose header is repeated when it is resumed.
        if (base := meta.history_base) and timeline.enter(f"header {meta.timestamp} {base}"):
            turns.taken_over = True
            if not first:
                turns.rewind_to(timeline, base.end_ordinal_exclusive)

    def _parents(self, timeline: Timeline, meta: Payload) -> None:
        header = timeline.header
        spawn = meta.source.get("subagent") if isinstance(meta.source, dict) else None
        self.guardian = string_at(spawn, "other") == "guardian"
        self.is_subagent = bool(spawn) or meta.thread_source == "subagent"
        if self.is_subagent:
            details = spawn.get("thread_spawn") if isinstance(spawn, dict) else None
            parent = meta.parent_thread_id or meta.parent_session_id
            if parent := parent or string_at(details, "parent_thread_id"):
                header.delegated_from = Parent(parent, timeline.record_id, "codex.parent_thread")
        if meta.forked_from_id or meta.history_mode != PAGINATED:
            self.own_from = meta.subagent_history_start_ordinal or 0
        if meta.forked_from_id and meta.history_mode == PAGINATED and not meta.history_base:
            self.unconfirmed = Parent(meta.forked_from_id, timeline.record_id, "codex.forked_from")
        # What a subagent was handed before its own first line is part of the delegation.
        if (origin := meta.forked_from_id) and not (self.own_from and header.delegated_from):
            header.forked_from = Parent(origin, timeline.record_id, "codex.forked_from")

    def passes_over(self, timeline: Timeline, ordinal: int) -> bool:
        """Whether a line that is no header was handed to a subagent with its task.

        A migration drops the ancestor's header, and says that all of a subagent's lines were
        handed to it. Its replay is therefore read as that of any older fork.
        """
        if origin := self.unconfirmed:
            self.unconfirmed, self.lost_ancestor = None, True
            self.replay_ends, self.own_from = self.own_from or None, 0
            timeline.header.forked_from = origin
            with timeline.using(step=timeline.step - 1, record_id=origin.record_id):
                self._ancestor(timeline, origin.key)
        if self.replay_ends is not None and ordinal >= self.replay_ends:
            if self.replaying:
                timeline.header.copied_through = timeline.step - 1
            self.replay_ends, self.replaying = None, False
        return ordinal < self.own_from

    def _ancestor(self, timeline: Timeline, native_id: str) -> None:
        rule = "codex.replayed_header"
        if timeline.header.forked_from is None:
            timeline.header.forked_from = Parent(native_id, timeline.record_id, rule)
        timeline.add_family_key(native_id)
        timeline.copied()
        self.replaying = True
        with timeline.using(loop=None):
            timeline.add(roles.CONTEXT, native_id, rule).variant = "session_reference"

    @property
    def is_past_its_replay(self) -> bool:
        """Whether this is a subagent's own line, among those that a migration calls handed on."""
        return self.replay_ends is not None and not self.replaying

    def old_call(self, timeline: Timeline, call_id: str) -> None:
        """Early forks name their origin only in its header, which a migration drops."""
        if not self.has_called and _is_providers_id(call_id):
            timeline.add_family_key(call_id)
        self.has_called = True

    def admits(self, timeline: Timeline, thread_id: str | None) -> bool:
        """Whether to read a line of this thread. The Session's own id ends a replay."""
        if thread_id == timeline.key:
            self.replaying = False
            return True
        if self.replaying and thread_id:
            timeline.copied()
        return self.replaying or thread_id is None

    def turn_started(self, timeline: Timeline, turn_id: str) -> None:
        if self._can_compare(timeline, turn_id):
            self.replaying = turn_id < timeline.key
            timeline.header.copied_through = timeline.step - (0 if self.replaying else 1)

    def turn_ended(self, timeline: Timeline, turn_id: str) -> None:
        if turn_id == f"external-import-turn-{timeline.loop_count}":  # All so far were imported.
            timeline.header.imported_through = timeline.step
        if self._can_compare(timeline, turn_id):
            timeline.copied()

    def _can_compare(self, timeline: Timeline, turn_id: str) -> bool:
        """Replayed lines get new times, but UUIDs of version 7 sort by when they were made."""
        ids = turn_id, timeline.key
        return self.replaying and all(len(each) == 36 and each[14] == "7" for each in ids)
