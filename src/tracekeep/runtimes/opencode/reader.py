"""Reads an OpenCode Session. Any row may change, so facts come from the latest of each."""

import math
import zlib
from collections.abc import Callable, Iterator
from functools import partial

from msgspec import field

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, FAILED, INTERRUPTED, Parent
from tracekeep.model.text import wordset
from tracekeep.runtimes.calls import Tools, readable, string_at
from tracekeep.runtimes.content import whole_number
from tracekeep.runtimes.opencode.latest import Latest, Version
from tracekeep.runtimes.opencode.lines import Data, Line, Notes, State, Times, Tokens
from tracekeep.runtimes.reader import Reader, SideFiles

_TOOLS = Tools({"bash": "command", "shell": "command"}, {"task": "prompt"}, "workdir")
_OUTCOMES = {"stop": COMPLETED, "length": FAILED, "error": FAILED, "content-filter": FAILED}
_PARTS = {None} | wordset("""
    agent compaction file patch reasoning retry snapshot step-finish step-start subtask text tool
""")
_USER_SHELL = "The following tool was executed by the user"
# One model call follows another at once. A longer pause means that the agent was stopped.
_BETWEEN_CALLS_MS = 1000


class OpenCodeReader(Reader):
    line_type = Line
    folds = True

    latest: Latest = field(default_factory=Latest)
    created_at: float = 0
    # Until when the agent is known to have been at work.
    busy_until: float = 0
    # Whether the next reply is a command that the user ran.
    user_shell: bool = False
    # The first of the undone steps that are being read.
    undone_from: int | None = None
    # Whether the first message that still stands was read. Any fork starts at or before it.
    begun: bool = False

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        unknown = self.latest.add(line, self.timeline.record_id)
        parts = [part for message in line.messages for part in message.parts]
        if line.table == "part" and line.row and line.row.data:
            parts.append(line.row.data)
        return unknown or next((f"part/{p.type}" for p in parts if p.type not in _PARTS), None)

    def finish(self) -> Iterator[Callable[[], None]]:
        timeline = self.timeline
        timeline.step, timeline.header.last_time = 0, None
        self._header()
        replies = (m.data for m in self.latest.messages.values() if m.data.role == "assistant")
        last_reply = max((_times(reply).created or 0 for reply in replies), default=0)
        for message, parts in self.latest.in_order():
            yield partial(self._message, message, parts, last_reply)
            self._note_history(message, parts)
        self._set_undone(False)

    def _message(self, message: Version, parts: list[Version], last_reply: float) -> None:
        data, times = message.data, _times(message.data)
        self._advance(message, times.created)
        if data.role == "user":
            self._user(message, parts)
        elif data.role == "assistant":
            # One that never ended is still at work, unless the process was killed.
            at_work = math.inf if times.created == last_reply else 0
            self.busy_until = 0 if data.error else times.completed or at_work
            self._assistant(message, parts)
        else:
            self._orphans(parts)

    def _header(self) -> None:
        timeline, header, info = self.timeline, self.timeline.header, self.latest.info
        if info is None:
            return
        timeline.record_id = self.latest.info_record_id
        timeline.identify("opencode.session")
        timeline.set_time(info.time.created)
        timeline.own_line(timeline.at)
        self.created_at, header.working_directory = timeline.at or 0, info.directory or None
        header.copied_no_more = timeline.at is not None
        if info.parent_id and info.parent_id != timeline.key:
            header.delegated_from = Parent(info.parent_id, timeline.record_id, "opencode.parent_id")

    def _advance(self, version: Version, at: float | None) -> None:
        self._set_undone(version.undone)
        self.timeline.step += 1
        self.timeline.record_id = version.record_id
        self.timeline.set_time(at)

    def _set_undone(self, undone: bool) -> None:
        timeline = self.timeline
        if undone and self.undone_from is None:
            self.undone_from = timeline.step + 1
        elif not undone and self.undone_from is not None:
            timeline.step += 1
            timeline.rewinds.append((timeline.step, self.undone_from - 1))
            if timeline.loop is not None and timeline.loop.step >= self.undone_from:
                timeline.leave_loop()
            self.undone_from = None

    def _note_history(self, message: Version, parts: list[Version]) -> None:
        """A fork gives its copies new ids, but keeps their times, which are before its own."""
        timeline, data = self.timeline, message.data
        created = _times(data).created
        if created is None:
            return
        # A reply may have been copied while it was still growing, so only a prompt's text counts.
        prompt = "".join(part.data.text or "" for part in parts) if data.role == "user" else ""
        key = f"{data.role} {created:.0f} {zlib.crc32(prompt.encode()):x}"
        timeline.record_id = message.record_id
        timeline.set_time(created)
        if not self.begun:
            timeline.add_family_key(key)
            self.begun = not message.undone
        timeline.add_history_entry(key)
        if created < self.created_at:
            timeline.copied()

    def _user(self, message: Version, parts: list[Version]) -> None:
        timeline, at = self.timeline, self.timeline.at or 0
        typed = [p for p in parts if p.data.type in ("text", "subtask") and not p.data.synthetic]
        typed = [part for part in typed if not part.data.ignored]
        images = [part for part in parts if part.data.mime.startswith("image/")]
        self.user_shell = any(part.data.text == _USER_SHELL for part in parts)
        busy = at < self.busy_until + (_BETWEEN_CALLS_MS if timeline.running else 0)
        if not (typed or images or self.user_shell):
            timeline.leave_ended_loop()
        elif not busy:
            timeline.leave_loop()
        self.busy_until = max(self.busy_until, at)
        if typed or images:
            timeline.keep_running("opencode.user")
            text = "\n".join(part.data.text or part.data.prompt or "" for part in typed)
            delegated = timeline.header.delegated_from is not None
            item = timeline.ask(text, "opencode.user", bool(images), delegated)
            for part in typed + images:
                timeline.add_record_to(item.item_id, part.record_id)
        for part in parts:
            data = part.data
            self._advance(part, at or None)
            if data.type == "text" and data.text and (data.synthetic or data.ignored):
                role = roles.CONTEXT if typed and data.synthetic else roles.NOTICE
                timeline.add(role, data.text, "opencode.synthetic")
            elif data.type == "file" and data.filename and not data.mime.startswith("image/"):
                timeline.add(roles.CONTEXT, data.filename, "opencode.file").variant = "file"

    def _assistant(self, message: Version, parts: list[Version]) -> None:
        timeline, data, times = self.timeline, message.data, _times(message.data)
        compacting = data.mode == "compaction"
        if timeline.header.working_directory is None:  # The Session's own row was forgotten.
            timeline.header.working_directory = string_at(data.path, "cwd") or None
        if self.user_shell:
            self._user_command(parts)
            return
        if not compacting:
            loop = timeline.keep_running("opencode.reply")
            loop.model, loop.effort = data.model_id or loop.model, data.variant
        calls = any(part.data.type == "tool" for part in parts)
        final = data.finish == "stop" and not data.error and not calls
        counted = False
        for part in parts:
            self._advance(part, _times(part.data).start or times.created)
            if part.data.type == "step-finish":
                timeline.set_time(times.completed or times.created)
                counted = self._count(part.data.tokens, data, compacting) or counted
            elif not compacting:
                self._part(part.data, final)
            elif part.data.type == "text":
                timeline.add(roles.COMPACTION_SUMMARY, part.data.text, "opencode.summary")
        timeline.record_id = message.record_id
        timeline.set_time(times.completed or times.created)
        if not counted:
            self._count(data.tokens, data, compacting)
        if data.error:
            name = string_at(data.error, "name")
            detail = string_at(data.error.get("data"), "message") if name else readable(data.error)
            timeline.add(roles.NOTICE, ": ".join(filter(None, (name, detail))), "opencode.error")
            timeline.end_running_loop(INTERRUPTED if name == "MessageAbortedError" else FAILED)
        elif data.finish not in (None, "tool-calls", "unknown") and not (compacting or calls):
            timeline.end_loop(_OUTCOMES.get(data.finish or ""))

    def _part(self, part: Data, final: bool) -> None:
        timeline = self.timeline
        if part.type == "text" and part.text and not part.text.isspace():
            timeline.say(part.text, "opencode.text", final)
        elif part.type == "reasoning":
            timeline.reason(part.text, "full", "opencode.reasoning")
        elif part.type == "tool" and part.state is not None:
            self._tool(part, part.state)
        elif part.type == "patch" and part.files:
            timeline.add(roles.STATE, "\n".join(["Changed:", *part.files]), "opencode.patch")
        elif part.type == "retry" and part.error:
            timeline.add(roles.NOTICE, readable(part.error), "opencode.retry")

    def _tool(self, part: Data, state: State) -> None:
        timeline, notes, times = self.timeline, state.metadata or Notes(), state.time or Times()
        timeline.set_time(times.start or timeline.at)
        call = timeline.use_tool(None, part.tool, state.input, "opencode.tool", _TOOLS)
        if call.role == roles.DELEGATION and isinstance(notes.session_id, str):
            call.other_session = notes.session_id
        if state.status not in ("completed", "error"):
            return
        timeline.set_time(times.end or timeline.at)
        item = timeline.output(None, state.error or state.output, "opencode.tool")
        item.call_item_id = call.item_id
        if call.role == roles.SHELL_CALL:
            item.exit_code = whole_number(notes.exit)
        # A command that was stopped is "completed" too, but has no exit code.
        if state.status == "error" or item.exit_code is not None or call.role != roles.SHELL_CALL:
            item.failed = state.status == "error" or bool(item.exit_code)
        if times.start and times.end:
            item.duration_ms = whole_number(times.end - times.start)
        item.truncated = notes.truncated if isinstance(notes.truncated, bool) else None
        item.has_images = any(a.mime.startswith("image/") for a in state.attachments or ()) or None

    def _user_command(self, parts: list[Version]) -> None:
        self.user_shell = False
        for part in parts:
            self._advance(part, self.timeline.at)
            if state := part.data.state:
                text = f"$ {string_at(state.input, 'command')}\n{state.output or ''}"
                self.timeline.add(roles.CONTEXT, text, "opencode.user_shell").variant = "internal"

    def _orphans(self, parts: list[Version]) -> None:
        """Without their message, the speaker of these parts is unknown."""
        for part in parts:
            self._advance(part, _times(part.data).start)
            if part.data.type == "text":
                self.timeline.add(roles.UNKNOWN, part.data.text, "opencode.orphan")
            else:
                self._part(part.data, final=False)

    def _count(self, tokens: Tokens | None, message: Data, compacting: bool) -> bool:
        usage = tokens and tokens.usage()
        return bool(usage and self.timeline.count(None, message.model_id, usage, not compacting))


def _times(data: Data) -> Times:
    return data.time or Times()
