"""Reads a Vibe Session: messages that have no times, and totals in a file beside them."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import msgspec
from msgspec import field

from tracekeep.model import roles
from tracekeep.model.facts import (
    BRANCH,
    COMMIT,
    COMPLETED,
    INTERRUPTED,
    NAME,
    TITLE,
    Billing,
    Parent,
    Usage,
)
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.content import text_and_images, unquoted
from tracekeep.runtimes.markers import tagged
from tracekeep.runtimes.reader import Reader, SideFiles, usage_since
from tracekeep.runtimes.vibe.lines import Function, Line, Stats
from tracekeep.runtimes.vibe.rows import MESSAGES
from tracekeep.runtimes.vibe.tools import TOOLS, add_output
from tracekeep.runtimes.vibe.unified import AFTER_COMPACTION, UnifiedSession

_ROLES = ("user", "assistant", "tool", "system")
_NOTICES = ("<vibe_warning>", "<vibe_stop_event>", "<user_cancellation>")


class VibeReader(Reader):
    line_type = Line
    folds = True

    # The Session in whose folder a subagent's is.
    parent: str = ""
    # The time in its folder's name.
    began: str = ""
    # Values are held with the ids of their Records.
    about: dict[str, tuple[int, Any]] = field(default_factory=dict)
    stats: list[tuple[int, Stats]] = field(default_factory=list)
    lines: list[tuple[int, Line]] = field(default_factory=list)
    # Vibe 1's messages by position. Vibe 2 copies them into lines.
    older: dict[str, tuple[int, Line]] = field(default_factory=dict)
    steps: int = 0
    unified: UnifiedSession | None = None

    def begin_source(self, name: str, kind: str) -> None:
        parent, _, own = name.rpartition("/")
        self.parent, self.began = parent or self.parent, own.partition(".")[0]

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        record_id, row = self.timeline.record_id, line.row
        if line.generation:
            self.timeline.identify("vibe.current")
            self.unified = UnifiedSession(self.timeline, side_files, line.generation)
        elif line.table is None:
            if line.role not in _ROLES:
                return line.role or "a line of no role"
            self.lines.append((record_id, line))
        elif row is None:
            (self.older if line.table == MESSAGES else self.about).pop(line.id, None)
        elif line.table == MESSAGES:
            self.older[line.id] = record_id, msgspec.convert(row.value, Line)
        elif line.id == "stats":
            self.stats.append((record_id, msgspec.convert(row.value, Stats)))
        else:
            self.about[line.id] = record_id, row.value
        return None

    def finish(self) -> Iterator[Callable[[], None]]:
        self.timeline.step = 0
        if self.unified:
            yield from self.unified.facts()
            return
        yield self._describe
        for record_id, line in self.lines or self.older.values():
            yield partial(self._message, record_id, line)
        yield self._count

    def _cite(self, name: str) -> Any:
        """A member of the Session's description, whose Record the next facts come from."""
        self.timeline.record_id, value = self.about.get(name, (self.timeline.record_id, None))
        return value

    def _describe(self) -> None:
        timeline, header = self.timeline, self.timeline.header
        if session_id := self._cite("session_id"):
            timeline.identify("vibe.session_id")
            # Forks and continuations keep the end of the id.
            timeline.add_family_key(str(session_id)[-12:])
        timeline.set_time(self._cite("start_time") or self.began)
        timeline.own_line(timeline.at)
        header.working_directory = string_at(self._cite("environment"), "working_directory")
        is_named = self._cite("title_source") == "manual"
        timeline.state(NAME if is_named else TITLE, self._cite("title"))
        timeline.state(COMMIT, self._cite("git_commit"))
        if (branch := self._cite("git_branch")) != "HEAD":
            timeline.state(BRANCH, branch)
        parent = self._cite("parent_session_id")
        if isinstance(parent, str) and parent and parent[:8] not in (self.parent, timeline.key):
            header.forked_from = Parent(parent[:8], timeline.record_id, "vibe.parent_session_id")

    def _message(self, record_id: int, line: Line) -> None:
        timeline, header = self.timeline, self.timeline.header
        timeline.record_id, timeline.at = record_id, None
        timeline.step += 1
        if self.parent and header.delegated_from is None:
            header.delegated_from = Parent(self.parent, record_id, "vibe.folder")
        if key := line.message_id or line.tool_call_id:
            timeline.add_history_entry(key)
        text, images = text_and_images(line.content)
        if line.role == "user":
            self._input(line, text, images or bool(line.images))
        elif line.role == "assistant":
            self._reply(line, text)
        elif line.role == "system":
            timeline.add(roles.INSTRUCTIONS, text, "vibe.system")
        elif add_output(timeline, line, text):
            timeline.end_running_loop(INTERRUPTED)

    def _input(self, line: Line, text: str, images: bool) -> None:
        timeline = self.timeline
        if line.context_boundary or (line.injected and text.startswith(AFTER_COMPACTION)):
            summary = tagged(text, "compaction_summary") or text
            timeline.add(roles.COMPACTION_SUMMARY, summary, "vibe.compaction")
        elif text.startswith(_NOTICES):
            timeline.add(roles.NOTICE, text, "marker", True)
        elif line.injected:
            timeline.add(roles.CONTEXT, text, "vibe.injected")
        else:
            self.steps += 1
            timeline.open_loop("vibe.user", line.message_id)
            timeline.ask(line.input_text or text, "vibe.user", images, bool(self.parent))

    def _reply(self, line: Line, text: str) -> None:
        timeline = self.timeline
        self.steps += 1
        timeline.keep_running("vibe.assistant")
        if line.reasoning_content:
            timeline.reason(line.reasoning_content, "full", "vibe.reasoning")
        if text.strip():
            timeline.say(text, "vibe.assistant", False if line.tool_calls else None)
        for call in line.tool_calls or ():
            tool = call.function or Function()
            timeline.use_tool(call.id, tool.name, unquoted(tool.arguments), "vibe.call", TOOLS)
        if not line.tool_calls:
            timeline.end_loop(COMPLETED)

    def _count(self) -> None:
        """Count the Session's total, which a resume may have reset between two versions of it."""
        timeline = self.timeline
        timeline.set_time(self._cite("end_time"))
        if not self.stats:
            return
        (_, first), (record_id, last) = self.stats[0], self.stats[-1]
        # After a rewind or a compaction, a new Session goes on with its parent's total.
        is_carried = timeline.header.forked_from is not None and last.steps > self.steps
        parts = [
            usage_since(new.total(), old.total()) for (_, old), (_, new) in pairwise(self.stats)
        ]
        if not is_carried:
            parts.append(first.total())
        elif not parts and self.steps:
            parts.append(last.last_call())
        cached = sum(each.cached or 0 for each in parts) or None
        usage = Usage(sum(each.input for each in parts), sum(each.output for each in parts), cached)
        is_short = is_carried or (timeline.header.forked_from is None and last.steps < self.steps)
        model, provider = _active_model(self._cite("config") or self._cite("agent_config"))
        billing = Billing(provider, is_total=True, lower_bound=is_short)
        with timeline.using(record_id=record_id, step=0):
            timeline.count(None, model, usage, timeline.loop_count == 1, billing)


def _active_model(config: Any) -> tuple[str | None, str | None]:
    """The name and provider of the model that the settings choose by its alias."""
    alias = string_at(config, "active_model")
    models = config.get("models") if alias else None
    listed = list(models.values()) if isinstance(models, dict) else models
    for model in listed if isinstance(listed, list) else ():
        if alias in (string_at(model, "alias"), string_at(model, "name")):
            return string_at(model, "name"), string_at(model, "provider")
    return alias, None
