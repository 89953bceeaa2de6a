"""Reads a Gemini CLI Session: a log of messages and of changes to them, or one JSON object."""

import re
import zlib

from msgspec import field

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, FAILED, INTERRUPTED, TITLE, Billing, Parent
from tracekeep.model.ids import STRIDE
from tracekeep.runtimes.gemini.lines import Line, Part, parts_of, text_of
from tracekeep.runtimes.gemini.tools import Calls
from tracekeep.runtimes.markers import Marker, tagged
from tracekeep.runtimes.reader import Reader, SideFiles, add_injected, known_usage
from tracekeep.runtimes.timeline import remember

# How the runtime's own text in a user's message starts.
_INJECTED: dict[str, Marker] = {
    "<session_context>": (roles.CONTEXT, "environment"),
    "<hook_context>": (roles.CONTEXT, None),
    "I ran the following shell command:": (roles.CONTEXT, "internal"),
    "Here is the user's editor context": (roles.CONTEXT, None),
    "Here is a summary of changes in the user's editor context": (roles.CONTEXT, None),
    "System: ": (roles.NOTICE, None),
    "You have exceeded the maximum number of turns. You have one final": (roles.NOTICE, None),
    "You have exceeded the time limit. You have one final": (roles.NOTICE, None),
    "You have stopped calling tools without finishing": (roles.NOTICE, None),
}
_OPENING = re.compile(rf"\s*({'|'.join(map(re.escape, _INJECTED))})").match
# Where such text ends, if what a person typed can follow it in the same part.
_WRAPPER = re.compile(
    r"\s*(?:<(session_context|hook_context)>.*?</\1>|Here is [^\n]*\n```json\n.*?\n```)", re.S
).match
_STEERING = "User steering update:"
_REFERENCED_FILES = "--- Content from referenced files ---"
# Replies that the runtime writes itself.
_ACKNOWLEDGEMENT = "Got it. Thanks for the additional context!"
_BROKEN_OFF = "[The previous response was interrupted"
_BINARY_RECEIVED = "Binary content received"
_DIRECTORY = re.compile(
    r"Workspace Directories:\*\*\s+- (.+)|working in the directory: (.+)"
).search
_TEXTS_REMEMBERED = 2000


class GeminiReader(Reader):
    line_type = Line

    calls: Calls = field(default_factory=Calls)
    # The folder that a subagent's file is in, which is named for its parent.
    folder: str = ""
    delegated: bool = False
    # Whether the chat has just been started anew, as it is to resume or to compact.
    restarted: bool = False
    # Whether the lines are the tail that a compaction kept, written again under new ids.
    copying: bool = False
    # A message's id -> its step, and the numbers of its first Item and of the one after its last.
    seen: dict[str, tuple[int, int, int]] = field(default_factory=dict)
    # A checksum of a message's type and text -> its id.
    said: dict[int, str] = field(default_factory=dict)
    # The message that started the latest Loop, and the Item that it gave.
    request: str | None = None
    request_item: int = 0
    # The latest message, if it is a reply whose text may still come.
    awaiting_text: str | None = None

    def begin_source(self, name: str, kind: str) -> None:
        self.folder = name.rpartition("/")[0]

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        if line.type is not None:
            return self._message(line, side_files)
        if line.set is not None:
            self._summary(line.set.summary)
            self.restarted = self.restarted or line.set.session_id is not None
            return self._all(line.set.messages, side_files)
        if line.patch is not None:
            for update in line.patch.updates:
                self._late_text(update)
            self._dropped(self.request in line.patch.remove_ids)
        elif line.rewind_to is not None:
            self._rewind(line.rewind_to)
        elif line.session_id is not None or line.start_time is not None:
            self._header(line)
            return self._all(line.messages, side_files)
        else:
            return "a line of no type"
        return None

    def _header(self, line: Line) -> None:
        timeline, header = self.timeline, self.timeline.header
        timeline.identify("gemini.header" if line.session_id == timeline.key else "gemini.no_id")
        timeline.set_time(line.start_time)
        timeline.own_line(timeline.at)
        if line.directories and line.kind == "subagent":
            header.working_directory = header.working_directory or line.directories[0]
        self.delegated = self.delegated or line.kind == "subagent"
        self._summary(line.summary)
        if self.folder and self.folder != timeline.key and header.delegated_from is None:
            header.delegated_from = Parent(self.folder, timeline.record_id, "gemini.folder")

    def _summary(self, summary: str | None) -> None:
        if not self.delegated:  # A subagent's is the result that it handed back.
            self.timeline.state(TITLE, summary)

    def _all(self, messages: list[Line] | None, side_files: SideFiles) -> str | None:
        """The whole history at once. A message that was read before adds no Item."""
        if messages is None:
            return None
        timeline, unknown = self.timeline, None
        at = timeline.at
        for message in messages:
            timeline.step += 1
            timeline.set_time(message.timestamp)
            unknown = self._message(message, side_files) or unknown
        timeline.at = at
        self._dropped(self.request not in (None, *(message.id for message in messages)))
        return unknown

    # History that is taken back

    def _dropped(self, with_request: bool) -> None:
        if with_request and not self.copying and self.timeline.running:
            self.timeline.end_loop(FAILED)
        if self.copying:
            self.request = None
        self.copying = self.restarted = False

    def _rewind(self, target: str) -> None:
        timeline, loop = self.timeline, self.timeline.loop
        if target not in self.seen:
            return
        step = self.seen[target][0]
        # The runtime itself takes back a request that got no answer. The user goes back further.
        answered = loop and (
            loop.outcome == COMPLETED or (loop.outcome == INTERRUPTED and loop.model)
        )
        if loop is not None and step >= loop.step and not answered:
            timeline.end_running_loop(FAILED)
        else:
            timeline.rewind(step - 1)

    # Messages

    def _message(self, message: Line, side_files: SideFiles) -> str | None:
        timeline, kind = self.timeline, message.type
        parts = parts_of(message.content)
        text = text_of(parts)
        generated = message.model is not None or message.tokens is not None
        self.copying = self.copying and not generated and kind in ("user", "gemini")
        new = self._is_new(message, text)
        first = timeline.item_count
        if kind == "gemini":
            if new:
                self._reply(message, text, generated or isinstance(message.content, str))
            else:
                self._late_text(message)
        elif kind == "user":
            for part in parts:
                if part.function_response is not None:
                    self.calls.respond(timeline, part, side_files)
            if new:
                self._user(message, parts, text)
        elif kind not in ("info", "warning", "error"):
            return f"message/{kind}"
        elif new:
            self._notice(kind, text)
        if new and message.id:
            self.awaiting_text = message.id if kind == "gemini" and not text.strip() else None
            remember(self.seen, message.id, (timeline.step, first, timeline.item_count))
            if kind in ("user", "gemini") and timeline.loop is not None:
                timeline.add_history_entry(message.id)
        if kind == "gemini":
            self._usage_and_calls(message, parts, side_files)
        return None

    def _is_new(self, message: Line, text: str) -> bool:
        """If the message was read before, under any id, add this Record to its Items."""
        known = self.seen.get(message.id or "")
        if known is None and message.id and message.type in ("user", "gemini"):
            words = text.strip()
            checksum = zlib.crc32(f"{message.type}{words}".encode()) + (len(words) << 32)
            if self.copying:  # If its text was changed on the way, it is still no new event.
                original = self.seen.get(self.said.get(checksum, "")) if words else None
                known = original or (self.timeline.step, 0, 0)
                remember(self.seen, message.id, known)
            elif words:
                remember(self.said, checksum, message.id, _TEXTS_REMEMBERED)
        if known is None:
            return True
        for number in range(*known[1:]):
            self.timeline.add_record_to(self.timeline.session_id * STRIDE + number)
        return False

    def _user(self, message: Line, parts: list[Part], text: str) -> None:
        timeline = self.timeline
        restarted, self.restarted = self.restarted, False
        if "</state_snapshot>" in text and (restarted or text.startswith("<state_snapshot>")):
            timeline.leave_ended_loop()
            timeline.add(roles.COMPACTION_SUMMARY, text, "gemini.state_snapshot", True)
            self.copying = True
            return
        typed, referenced, files = text.partition(_REFERENCED_FILES)
        if _OPENING(text):
            rest = "".join(self._unwrapped(text_of([part])) for part in parts)
            typed, referenced, files = rest.partition(_REFERENCED_FILES)
        elif "<hook_context>" in typed:
            typed, tag, context = typed.partition("<hook_context>")
            referenced, files = tag, context + referenced + files
        responds = any(part.function_response is not None for part in parts)
        images = not responds and any(part.is_image for part in parts)
        if typed.startswith(_STEERING):
            timeline.keep_running("gemini.user")
            timeline.ask(tagged(typed, "user_input") or typed, "gemini.steering").heuristic = True
        elif responds:
            if typed.strip():
                timeline.add(roles.CONTEXT, typed, "gemini.beside_result")
        elif typed.strip() or images:
            self._request(message, text_of(parts_of(message.display_content)) or typed, images)
        if referenced:
            category = "file" if referenced == _REFERENCED_FILES else None
            add_injected(timeline, (roles.CONTEXT, category), referenced + files)

    def _unwrapped(self, text: str) -> str:
        """Add the runtime's own text at the start of a part, and return what is left."""
        while _OPENING(text):
            end = wrapper.end() if (wrapper := _WRAPPER(text)) else len(text)
            self._injected(text[:end])
            text = text[end:]
        return text

    def _injected(self, text: str) -> None:
        timeline, opening = self.timeline, _OPENING(text)
        assert opening is not None
        marker = _INJECTED[opening[1]]
        if marker[0] == roles.CONTEXT:
            timeline.leave_ended_loop()
        add_injected(timeline, marker, text)
        if timeline.header.working_directory is None and (named := _DIRECTORY(text)):
            timeline.header.working_directory = (named[1] or named[2]).strip()

    def _request(self, message: Line, text: str, images: bool) -> None:
        timeline = self.timeline
        if not timeline.loop_count and message.id:
            timeline.add_family_key(message.id)
        timeline.open_loop("gemini.user")
        item = timeline.ask(text.strip(), "gemini.user", images, self.delegated)
        item.heuristic = True
        self.request, self.request_item = message.id, item.item_id

    def _reply(self, message: Line, text: str, generated: bool) -> None:
        timeline = self.timeline
        if not generated and self._add_if_synthetic(text):
            return
        loop = timeline.keep_running("gemini.reply")
        loop.model = message.model or loop.model
        for thought in message.thoughts or ():
            words = "\n".join(filter(None, (thought.subject, thought.description)))
            timeline.reason(words, "summary", "gemini.thought")
        if text.strip():
            timeline.say(text, "gemini.reply", None)
            timeline.end_loop(COMPLETED)  # Until the message is written again, with calls.

    def _late_text(self, message: Line) -> None:
        text = text_of(parts_of(message.content))
        if self.awaiting_text and message.id == self.awaiting_text and text.strip():
            self.awaiting_text = None
            self._reply(Line(model=message.model), text, generated=False)

    def _add_if_synthetic(self, text: str) -> bool:
        """Return whether the runtime wrote this reply itself."""
        timeline, loop = self.timeline, self.timeline.loop
        if text == _ACKNOWLEDGEMENT:
            if loop is not None and loop.items == 1 and not loop.model:  # An untagged summary.
                timeline.amend(self.request_item, role=roles.COMPACTION_SUMMARY)
                timeline.dissolve_loop()
                self.copying = True
        elif text.startswith(_BROKEN_OFF):
            timeline.end_running_loop(FAILED)  # A cancellation would have ended it already.
            timeline.add(roles.NOTICE, text, "marker", True)
        elif text.startswith(_BINARY_RECEIVED):
            timeline.add(roles.NOTICE, text, "marker", True)
        else:
            return False
        return True

    def _usage_and_calls(self, message: Line, parts: list[Part], side_files: SideFiles) -> None:
        """Tokens and calls, which any version of a message may add."""
        timeline = self.timeline
        if message.tokens is not None:
            usage = known_usage(message.tokens)
            searches = sum(call.is_web_search for call in message.tool_calls or ())
            timeline.count(message.id, message.model, usage, billing=Billing(web_searches=searches))
        for position, call in enumerate(message.tool_calls or ()):
            self.calls.update(timeline, call, call.id or f"{message.id}/{position}", side_files)
        for part in parts:
            if part.function_call is not None and part.function_call.id:
                self.calls.begin(timeline, part.function_call, part.function_call.id)

    def _notice(self, kind: str, text: str) -> None:
        timeline, loop = self.timeline, self.timeline.loop
        if text.startswith("Request cancelled") and loop is not None:
            timeline.end_loop(INTERRUPTED)
        elif kind == "error" and text.startswith("[API Error") and timeline.running:
            timeline.end_loop(FAILED)
        elif loop is not None and loop.outcome == COMPLETED:
            loop = None  # The notice belongs to the Session.
        if text:
            with timeline.using(loop=loop):
                timeline.add(roles.NOTICE, text, f"gemini.{kind}")
