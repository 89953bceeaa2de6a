"""Reads a Claude Code Session."""

from typing import Any

from msgspec.structs import replace

from tracekeep.model import roles
from tracekeep.model.facts import BRANCH, COMPLETED, PERMISSION_MODE, Parent
from tracekeep.model.text import wordset
from tracekeep.runtimes.base import LOG
from tracekeep.runtimes.calls import readable
from tracekeep.runtimes.claude import agent_key
from tracekeep.runtimes.claude.attachments import read_attachment
from tracekeep.runtimes.claude.billing import billing_of
from tracekeep.runtimes.claude.inputs import read_input
from tracekeep.runtimes.claude.lines import Line, Message
from tracekeep.runtimes.claude.replies import read_reply
from tracekeep.runtimes.claude.state import State
from tracekeep.runtimes.reader import SideFiles

_BOOKKEEPING = wordset("""
    agent-color agent-name agent-setting api-request api-request-blob api-request-route
    api-request-shape artifact-autoreact-ledger artifact-comment-monitor atis-latch
    attribution-snapshot bridge-session call-started content-replacement continued-in cost-state
    dev-mods ended-by-model file-history-delta file-history-snapshot frame-link history-suppression
    isolation-latch last-prompt marble-origami-commit marble-origami-reset marble-origami-snapshot
    memory-mode mode observer-ref progress session-owner speculation-accept tag task-summary
    tools-used
""")


class ClaudeReader(State):
    line_type = Line

    in_log: bool = False
    branch: str | None = None
    # The model that the log's open request was sent to.
    logged_model: str | None = None

    def begin_source(self, name: str, kind: str) -> None:
        self.in_log = kind == LOG

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        timeline, kind = self.timeline, line.type
        if self.in_log:
            return self._log(line)
        if timeline.header.rule is None:
            self._identify(line)
        if line.uuid is None:
            timeline.own_line(timeline.at)
        elif kind == "progress":
            timeline.enter(line.uuid)
        elif not self._enter(line, line.uuid):
            return None
        if kind == "assistant" and isinstance(line.message, Message):
            read_reply(self, line, line.message)
        elif kind == "user" and isinstance(line.message, Message):
            read_input(self, line, line.message.content, side_files)
        elif kind == "attachment" and line.attachment is not None:
            return read_attachment(self, line, line.attachment)
        elif kind not in _BOOKKEEPING:
            return self._other(line)
        return None

    def _identify(self, line: Line) -> None:
        timeline = self.timeline
        parent = line.parent_session_id if line.type == "fork-context-ref" else line.session_id
        if parent == timeline.key:
            timeline.identify("claude.session_id")
        elif parent:
            timeline.identify("claude.agent_id")
            timeline.header.delegated_from = Parent(parent, timeline.record_id, "claude.sidechain")

    def _enter(self, line: Line, uuid: str) -> bool:
        timeline, header = self.timeline, self.timeline.header
        if line.parent_uuid is None or not timeline.entries:
            # A fork copies from the start or from a compaction; neither has a parent.
            timeline.add_family_key(uuid)
        if not timeline.enter(uuid):
            self.note_repeat(uuid)
            return False
        timeline.add_history_entry(uuid)
        if header.working_directory is None:
            header.working_directory = line.cwd
        timeline.folder = line.cwd or timeline.folder
        if line.git_branch != self.branch and line.git_branch:
            self.branch = line.git_branch
            if self.branch != "HEAD":  # No branch is checked out.
                timeline.state(BRANCH, self.branch)
        if line.permission_mode:
            timeline.state(PERMISSION_MODE, line.permission_mode)
        if uuid in self.session_facts.summaries:
            self.session_facts.take_summary(timeline, uuid)
        if line.forked_from is not None and line.forked_from.session_id:
            timeline.copied()
            header.named_through = timeline.step
            if header.forked_from is None or header.forked_from.key != line.forked_from.session_id:
                source = line.forked_from.session_id
                header.forked_from = Parent(source, timeline.record_id, "claude.forked_from")
        if line.type != "assistant":
            self.note_branch(line, uuid)
        elif timeline.rewinds:
            self.resume_branch(line)
        return True

    def _other(self, line: Line) -> str | None:
        timeline, kind = self.timeline, line.type
        if kind == "system":
            self._system(line)
        elif kind == "queue-operation":
            self.queue.operate(timeline, line)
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
        elif not self.session_facts.read(timeline, line):
            return kind
        return None

    def _system(self, line: Line) -> None:
        timeline = self.timeline
        stopped = line.subtype == "stop_hook_summary" and not (self.sent_back or line.hook_errors)
        if stopped or line.subtype == "turn_duration":
            self.follow_response()
            timeline.end_running_loop(None if timeline.answer is None else COMPLETED)
            return
        self.compacted |= line.subtype == "compact_boundary"
        if line.subtype in ("compact_boundary", "scheduled_task_fire"):
            self.command = None
        if line.subtype in ("compact_boundary", "local_command"):
            timeline.leave_ended_loop()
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
        if came and came.usage and usage and line.session_id == timeline.key:
            # Searches are counted at the tool's result.
            billing = replace(billing_of(came.usage, None), web_searches=0)
            timeline.count(line.uuid or came.request_id, self.logged_model, usage, False, billing)
        return None


def _error_text(error: Any) -> str | None:
    """The message of an API error, which releases nest to different depths."""
    while isinstance(error, dict):
        error = error.get("formatted") or error.get("message") or error.get("error")
    return error if isinstance(error, str) else None
