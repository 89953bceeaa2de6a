"""Reads a Session of Hermes from the latest version of each of its rows."""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec import field
from xxhash import xxh3_64_hexdigest

from tracekeep.model import roles
from tracekeep.model.facts import (
    BRANCH,
    COMPLETED,
    INTERRUPTED,
    REPOSITORY,
    TITLE,
    Billing,
    Parent,
    Usage,
)
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.content import unquoted, whole_number
from tracekeep.runtimes.hermes import tools
from tracekeep.runtimes.hermes.lines import Line, Row
from tracekeep.runtimes.hermes.messages import Message, each_once
from tracekeep.runtimes.reader import Reader, SideFiles, usage_beyond

# These start a Loop if none is running.
_NOTIFICATIONS = {
    "[ASYNC DELEGATION": roles.SUBAGENT_REPORT,
    "[IMPORTANT: Background process": roles.NOTICE,
}
_NOTICES = ("[System: ", "[IMPORTANT: MCP servers", "[Your active task list was preserved")
_NOTES = ("[System note: ", "[Note: model was just switched")
_STOPPED = ("[Command interrupted", "[Tool execution cancelled", "[Tool execution skipped")
# A fork's copies follow each other sooner than a person can send a prompt.
_COPYING_SECONDS = 0.5


class HermesReader(Reader):
    line_type = Line
    folds = True

    session: tuple[Row, int] | None = None
    is_deleted: bool = False
    messages: dict[str, Message] = field(default_factory=dict)
    usages: dict[str, tuple[Row, int]] = field(default_factory=dict)
    # The step after which messages were taken back, until one follows that was not.
    undone_after: int | None = None
    was_stopped: bool = False
    # Whether an earlier reply said why it ended. Copies and early releases do not.
    states_reasons: bool = False

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        row, record_id = line.row, self.timeline.record_id
        if line.table == "messages":
            if row is not None:
                self.timeline.set_time(row.timestamp * 1000 or None)
                self.messages[line.id] = Message(row, record_id)
            elif line.id in self.messages:
                self.messages[line.id].is_deleted = True
        elif line.table == "sessions":
            self.is_deleted = row is None
            self.session = (row, record_id) if row else self.session
        elif line.table != "session_model_usage":
            return line.table or "a line of no type"
        elif row is not None:
            self.usages[line.id] = row, record_id
        return None

    def finish(self) -> Iterator[Callable[[], None]]:
        timeline = self.timeline
        in_order = sorted(self.messages, key=lambda row_id: (len(row_id), row_id))
        written = [self.messages[row_id] for row_id in in_order]
        for message in written:
            message.is_deleted &= not self.is_deleted  # To delete a Session undoes nothing.
            timeline.record_id = message.record_id
            yield message.unpack
        timeline.step, messages = 1, each_once(written)
        if self.session is not None:
            yield partial(self._describe, *self.session, messages)
        for message in messages:
            yield partial(self._add, message)
        timeline.step += 1
        self._end_undoing()
        yield self._count

    def _describe(self, session: Row, record_id: int, messages: list[Message]) -> None:
        timeline = self.timeline
        timeline.record_id = record_id
        timeline.identify("hermes.session")
        timeline.set_time(session.started_at * 1000 or None)
        timeline.own_line(timeline.at)
        timeline.header.working_directory = session.cwd
        timeline.header.shares_folder = not session.cwd
        timeline.state(TITLE, session.title)
        timeline.state(BRANCH, session.git_branch)
        timeline.state(REPOSITORY, session.git_repo_root)
        self._link(session, messages)
        if session.system_prompt:
            timeline.add(roles.INSTRUCTIONS, session.system_prompt, "hermes.system_prompt")

    def _link(self, session: Row, messages: list[Message]) -> None:
        """One column names the parent of a subagent, a fork and what follows a compaction."""
        timeline, header = self.timeline, self.timeline.header
        settings, parent = unquoted(session.model_config), session.parent_session_id
        original = string_at(settings, "_branched_from")
        launcher = string_at(settings, "_delegate_from")
        if launcher := launcher or (parent if session.source == "subagent" else None):
            header.delegated_from = Parent(launcher, timeline.record_id, "hermes.delegate_from")
            timeline.add_family_key(launcher)
        if original is None and parent in (None, launcher):
            return
        copies = _written_at_once(messages, session.started_at)
        summaries = [count for count, each in enumerate(messages, 1) if each.summary]
        if original:
            header.forked_from = Parent(original, timeline.record_id, "hermes.branched_from")
            header.copied_through, header.copied_no_more = timeline.step + copies, True
        elif parent and (summaries or copies > 1):
            header.forked_from = Parent(parent, timeline.record_id, "hermes.parent_session")
            header.copied_through = timeline.step + summaries[0] if summaries else 0

    def _add(self, message: Message) -> None:
        timeline, row = self.timeline, message.row
        timeline.step += 1
        timeline.record_id = message.record_id
        timeline.set_time(row.timestamp * 1000 or None)
        timeline.add_history_entry(xxh3_64_hexdigest(message.identity().encode()))
        if not message.is_undone:
            self._end_undoing()
        elif self.undone_after is None:
            self.undone_after = timeline.step - 1
        timeline.enter(str(timeline.step))
        if message.summary:
            timeline.leave_ended_loop()
            timeline.add(roles.COMPACTION_SUMMARY, message.summary, "hermes.compaction")
        if row.role == "tool":
            output = tools.add_result(timeline, row.tool_call_id, row.tool_name, message.text)
            self.was_stopped = any(mark in (output.text or "")[-200:] for mark in _STOPPED)
        elif row.role == "user":
            self._input(message)
        elif row.role == "assistant":
            self._reply(message)
        elif message.text:
            timeline.add(roles.INSTRUCTIONS, message.text, "hermes.system")
        for timeline.record_id in message.copies:
            timeline.enter(str(timeline.step))

    def _end_undoing(self) -> None:
        if self.undone_after is not None:
            self.timeline.rewind(self.undone_after)
            self.undone_after = None

    def _input(self, message: Message) -> None:
        """Steering is in a tool's result, so each prompt starts a Loop."""
        timeline, text = self.timeline, message.text
        if text.startswith(_NOTES):
            note, end, text = text.partition("]\n\n")
            timeline.add(roles.NOTICE, note + end.strip(), "hermes.note", True)
        if text.startswith(_NOTICES):
            timeline.add(roles.NOTICE, text, "hermes.reminder", True)
        elif text or message.has_images:
            timeline.end_running_loop(INTERRUPTED if self.was_stopped else None)
            loop = timeline.open_loop("hermes.user_message")
            loop.model = (self.session and self.session[0].model) or None
            role = next((v for k, v in _NOTIFICATIONS.items() if text.startswith(k)), None)
            if role:
                timeline.add(role, text, "hermes.notification", True)
            else:
                is_delegated = timeline.header.delegated_from is not None
                timeline.launched_with(text)
                timeline.ask(text, "hermes.user_message", message.has_images, is_delegated)
            self.was_stopped = False

    def _reply(self, message: Message) -> None:
        timeline, row, text = self.timeline, message.row, message.text.strip()
        if message.summary and not (text or message.calls):
            return
        is_cut = (
            self.states_reasons and timeline.running and not (row.finish_reason or message.calls)
        )
        self.states_reasons |= bool(row.finish_reason)
        timeline.keep_running("hermes.unprompted_reply")
        self.was_stopped = False
        if thought := (row.reasoning or row.reasoning_content or "").strip():
            timeline.reason(thought, "full", "hermes.reasoning")
        if text.startswith("Operation interrupted") and not row.finish_reason:
            timeline.add(roles.NOTICE, text, "hermes.interrupt", True)
            timeline.end_loop(INTERRUPTED)
            return
        is_last = not message.calls and row.finish_reason in (None, "stop")
        if text:
            is_final = None if is_last and row.finish_reason is None else is_last
            timeline.say(message.text, "hermes.assistant_text", is_final)
        for call in message.calls:
            tools.add_call(timeline, call)
        if is_last and text:
            timeline.end_loop(INTERRUPTED if is_cut else COMPLETED)

    def _count(self) -> None:
        """The Session's own sums repeat those by model, without side tasks such as a title."""
        rest = self.session[0].usage() if self.session else Usage(0, 0)
        for _, (row, record_id) in sorted(self.usages.items()):
            self._add_total(row, record_id, row.usage(), row.actual_cost_usd)
            if not row.task:
                rest = usage_beyond(rest, row.usage())
        if self.session is not None:
            charged = None if self.usages else self.session[0].actual_cost_usd
            self._add_total(*self.session, rest, charged)

    def _add_total(self, row: Row, record_id: int, usage: Usage, charged: float | None) -> None:
        timeline = self.timeline
        provider = None if row.billing_provider == "auto" else row.billing_provider or None
        charged = charged if charged and whole_number(charged) is not None else None
        with timeline.using(step=0, record_id=record_id):
            timeline.set_time(row.last_seen * 1000 if row.last_seen else timeline.header.last_time)
            billing = Billing(provider, charged_usd=charged, is_total=True)
            timeline.count(None, row.model, usage, False, billing)


def _written_at_once(messages: list[Message], began: float) -> int:
    """How many of the first messages were written as the Session began, or before."""
    for count, message in enumerate(messages):
        if message.row.timestamp - began > _COPYING_SECONDS and message.row.role == "user":
            return count
        began = max(began, message.row.timestamp)
    return len(messages)
