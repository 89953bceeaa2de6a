"""Reads an OpenCode Session. Any row may change, so facts come from the latest of each."""

import math
import re
import zlib
from collections.abc import Callable, Iterator
from functools import partial

from msgspec import field

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, FAILED, INTERRUPTED, REPOSITORY, TITLE, Billing, Parent
from tracekeep.model.text import wordset
from tracekeep.runtimes.calls import Tools, readable, string_at
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.enclosures import Enclosures
from tracekeep.runtimes.opencode.latest import Latest, Version
from tracekeep.runtimes.opencode.lines import Data, Line, Notes, State, Times, Tokens
from tracekeep.runtimes.opencode.results import add_result, error_message, text_of
from tracekeep.runtimes.reader import Reader, SideFiles, add_injected, known_usage

_DELEGATIONS = {"task": "prompt", "subagent": "prompt"}
_EDITORS = {
    "write": forms.WRITE,
    "edit": forms.REPLACE,
    "multiedit": forms.REPLACE,
    "patch": forms.PATCH,
    "apply_patch": forms.PATCH,
}
_TOOLS = Tools({"bash": "command", "shell": "command"}, _DELEGATIONS, "workdir", _EDITORS)
_OUTCOMES = {"stop": COMPLETED, "length": FAILED, "error": FAILED, "content-filter": FAILED}
_IDLE_OUTCOMES = {"succeeded": COMPLETED, "failed": FAILED, "interrupted": INTERRUPTED}
_PARTS = {None} | wordset("""
    agent compaction file patch reasoning retry snapshot step-finish step-start subtask text tool
""")
_MESSAGES = {None} | wordset("""
    agent-switched assistant compaction idle location-switched model-switched shell skill synthetic
    system user
""")
_is_placeholder = re.compile(r"(?:New|Child) session(?: - \d{4}-.*)?").fullmatch
_ENCLOSURES = Enclosures({"<system-reminder>": (roles.CONTEXT, None)})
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
    # Whether the Session marks where the agent comes to rest, and whether that mark is still due.
    marks_idle: bool = False
    awaits_idle: bool = False
    # Whether the next reply is a command that the user ran.
    user_shell: bool = False
    # The first of the undone steps that are being read.
    undone_from: int | None = None
    # Whether the first message that still stands was read. Any fork starts at or before it.
    begun: bool = False

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        unknown = self.latest.add(line, self.timeline.record_id)
        kinds = [message.type for message in line.messages]
        parts = [part for message in line.messages for part in message.content or message.parts]
        if line.row and isinstance(data := line.row.data, Data):
            if line.table in ("part", "session_part"):
                parts.append(data)
            elif line.table == "session_message":
                kinds.append(data.type)
                parts += data.content or ()
        odd = [f"message/{kind}" for kind in kinds if kind not in _MESSAGES]
        odd += [f"part/{part.type}" for part in parts if part.type not in _PARTS]
        return unknown or next(iter(odd), None)

    def finish(self) -> Iterator[Callable[[], None]]:
        timeline = self.timeline
        timeline.step, timeline.header.last_time = 0, None
        self._header()
        messages = self.latest.in_order()
        self.marks_idle = any(message.data.role == "idle" for message, _ in messages)
        replies = (m.data for m in self.latest.messages.values() if m.data.role == "assistant")
        last_reply = max((_times(reply).created or 0 for reply in replies), default=0)
        messages.reverse()
        while messages:  # Each is let go of once it is read.
            message, parts = messages.pop()
            yield partial(self._message, message, parts, last_reply)
            self._note_history(message, parts)
        self._set_undone(False)

    def _message(self, message: Version, parts: list[Version], last_reply: float) -> None:
        timeline, data, times = self.timeline, message.data, _times(message.data)
        self._advance(message, times.created)
        earlier_items = len(timeline.facts.items)
        if data.role == "user":
            self._user(message, parts)
        elif data.role == "assistant":
            # In OpenCode 1, one that never ended is still at work, unless the process was killed.
            at_work = math.inf if times.created == last_reply and not self.latest.in_second else 0
            self.busy_until = 0 if data.error else times.completed or at_work
            self.awaits_idle = bool(self.marks_idle and times.streamed and self.busy_until)
            self._assistant(message, parts)
        elif data.role == "idle":
            self._idle(data)
        elif data.role == "compaction":
            self._compaction(message)
        elif data.role is None:
            self._orphans(parts)
        else:
            self._aside(data)
        if message.copy_record_id:
            for item in timeline.facts.items[earlier_items:]:
                timeline.add_record_to(item.item_id, message.copy_record_id)

    def _header(self) -> None:
        timeline, header, info = self.timeline, self.timeline.header, self.latest.info
        if self.latest.repository:
            root, timeline.record_id = self.latest.repository
            timeline.at = None
            timeline.state(REPOSITORY, root)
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
        if (origin := string_at(info.fork, "sessionID")) and origin != timeline.key:
            header.forked_from = Parent(origin, timeline.record_id, "opencode.fork_session_id")
        if info.title and not _is_placeholder(info.title):
            timeline.state(TITLE, info.title)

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
        if not self.begun and data.role in ("user", "assistant"):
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
        busy = self.awaits_idle or at < self.busy_until + (
            _BETWEEN_CALLS_MS if timeline.running else 0
        )
        if not (typed or images or self.user_shell):
            timeline.leave_ended_loop()
        elif not busy:
            timeline.leave_loop()
        self.busy_until = max(self.busy_until, at)
        if typed or images:
            timeline.keep_running("opencode.user")
            text = "\n".join(part.data.text or part.data.prompt or "" for part in typed)
            notes, prompt = _ENCLOSURES.part(text)
            if prompt:
                text = prompt
                for marker, note in notes:
                    add_injected(timeline, marker, note)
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
        tools = [part.data for part in parts if part.data.type == "tool"]
        calls = not all(map(_ran_at_provider, tools))
        searches = sum(_ran_at_provider(each) and _is_search(each) for each in tools)
        final = data.finish == "stop" and not data.error and not calls
        counted = False
        for part in parts:
            self._advance(part, _times(part.data).start or times.created)
            if part.data.type == "step-finish":
                timeline.set_time(times.completed or times.created)
                counted = self._count(part.data.tokens, data, compacting, searches) or counted
                searches = 0
            elif not compacting:
                self._part(part.data, final)
            elif part.data.type == "text":
                timeline.add(roles.COMPACTION_SUMMARY, part.data.text, "opencode.summary")
        timeline.record_id = message.record_id
        timeline.set_time(times.completed or times.created)
        if not counted:
            self._count(data.tokens, data, compacting, searches)
        if data.error:
            stopped = self._error(data.error) in ("MessageAbortedError", "aborted")
            timeline.end_running_loop(INTERRUPTED if stopped else FAILED)
        elif data.finish not in (None, "tool-calls", "unknown") and not (compacting or calls):
            timeline.end_loop(_OUTCOMES.get(data.finish or ""))

    def _error(self, error: object) -> str | None:
        """Return the error's name."""
        name = string_at(error, "name") or string_at(error, "type")
        text = ": ".join(filter(None, (name, error_message(error))))
        self.timeline.add(roles.NOTICE, text, "opencode.error")
        return name

    def _idle(self, data: Data) -> None:
        timeline, outcome = self.timeline, _IDLE_OUTCOMES.get(data.outcome or "")
        if data.error and (timeline.loop is None or timeline.loop.outcome != FAILED):
            self._error(data.error)
        if timeline.running or outcome != COMPLETED:
            timeline.end_loop(outcome)
        timeline.leave_loop()
        self.busy_until, self.awaits_idle = 0, False

    def _compaction(self, message: Version) -> None:
        data = message.data
        self._leave_loop_at_rest()
        if self.timeline.running:
            self.busy_until = max(self.busy_until, message.changed)
        if data.text:
            self.timeline.add(roles.COMPACTION_SUMMARY, data.text, "opencode.summary")
        if data.error:
            self._error(data.error)
        self._count(data.tokens, data, compacting=True)

    def _leave_loop_at_rest(self) -> None:
        if not self.awaits_idle:
            self.timeline.leave_ended_loop()

    def _aside(self, data: Data) -> None:
        """A message of OpenCode 2 that is neither the person's nor the model's."""
        timeline, rule = self.timeline, f"opencode.{data.role}"
        self._leave_loop_at_rest()
        child = data.metadata.child_id if data.metadata else None
        if data.role == "synthetic" and isinstance(child, str):
            timeline.add(roles.SUBAGENT_REPORT, data.text, rule).other_session = child
        elif data.role in ("synthetic", "system"):
            self.user_shell = data.text == _USER_SHELL
            timeline.add(roles.NOTICE, data.text, rule)
        elif data.role == "skill":
            timeline.add(roles.INSTRUCTIONS, data.text, rule).variant = "skill"
        elif data.role == "shell":
            self._add_command(data.command, string_at(data.output, "output"))
        elif data.role in _MESSAGES:
            value = string_at(data.location, "directory") or data.model_id or data.agent
            timeline.add(roles.STATE, f"{data.role}: {readable(value)}", rule)

    def _part(self, part: Data, final: bool) -> None:
        timeline = self.timeline
        if part.type == "text" and part.text and not part.text.isspace():
            timeline.say(part.text, "opencode.text", final)
        elif part.type == "reasoning":
            timeline.reason(part.text, "full", "opencode.reasoning")
        elif part.type == "tool" and part.state is not None:
            self._tool(part, part.state)
        elif part.type == "patch" and part.files:
            timeline.add(roles.STATE, readable(["Changed:", *_names(part)]), "opencode.patch")
        elif part.type == "retry" and part.error:
            timeline.add(roles.NOTICE, readable(part.error), "opencode.retry")

    def _tool(self, part: Data, state: State) -> None:
        timeline, notes, times = self.timeline, state.metadata or Notes(), state.time or Times()
        timeline.set_time(times.start or timeline.at)
        call = timeline.use_tool(None, part.tool, state.input, "opencode.tool", _TOOLS)
        child = notes.session_id or notes.subagent_id
        if call.role == roles.DELEGATION and isinstance(child, str):
            call.other_session = child
        if state.status in ("completed", "error"):
            add_result(timeline, call, state)

    def _user_command(self, parts: list[Version]) -> None:
        self.user_shell = False
        for part in parts:
            self._advance(part, self.timeline.at)
            if state := part.data.state:
                self._add_command(string_at(state.input, "command"), text_of(state))

    def _add_command(self, command: str | None, output: str | None) -> None:
        text = f"$ {command}\n{output or ''}"
        self.timeline.add(roles.CONTEXT, text, "opencode.user_shell").variant = "internal"

    def _orphans(self, parts: list[Version]) -> None:
        """Without their message, the speaker of these parts is unknown."""
        for part in parts:
            self._advance(part, _times(part.data).start)
            if part.data.type == "text":
                self.timeline.add(roles.UNKNOWN, part.data.text, "opencode.orphan")
            else:
                self._part(part.data, final=False)

    def _count(
        self, tokens: Tokens | None, message: Data, compacting: bool, searches: int = 0
    ) -> bool:
        if tokens is None:
            return False
        usage = known_usage(tokens)
        stated = message.native.service_tier if message.native else None
        tier = stated if isinstance(stated, str) else None
        billing = Billing(message.provider_id, service_tier=tier, web_searches=searches)
        return bool(self.timeline.count(None, message.model_id, usage, not compacting, billing))


def _ran_at_provider(tool: Data) -> bool:
    return bool(tool.executed or (tool.metadata and tool.metadata.provider_executed))


def _is_search(tool: Data) -> bool:
    done = tool.state is not None and tool.state.status == "completed"
    return done and (tool.tool or "").startswith("web_search")


def _names(patch: Data) -> list[str]:
    return [each for each in patch.files or () if isinstance(each, str)]


def _times(data: Data) -> Times:
    return data.time or Times()
