"""Reads a chat of Cursor's editor, from the latest version of each of its rows."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

import msgspec

from tracekeep.model import roles
from tracekeep.model.facts import (
    BRANCH,
    COMPLETED,
    FAILED,
    INTERRUPTED,
    TITLE,
    Billing,
    Parent,
    Usage,
)
from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.calls import readable, string_at
from tracekeep.runtimes.content import unquoted
from tracekeep.runtimes.contents import member
from tracekeep.runtimes.cursor_ide.lines import Line, Message, Value
from tracekeep.runtimes.cursor_ide.tables import CHAT, MESSAGE
from tracekeep.runtimes.cursor_ide.tools import SHOWN_EDIT, TOOLS, add_call
from tracekeep.runtimes.reader import Reader, SideFiles
from tracekeep.runtimes.vscode import path_of

_OUTCOMES: dict[str | None, str] = {"completed": COMPLETED, "aborted": INTERRUPTED}
_USER = (1, "user")
# A smaller number is the time since the editor started.
_EARLIEST_MS = 10**12


class Entry(NamedTuple):
    message: Message
    record_id: int
    is_taken_back: bool = False


class CursorIdeReader(Reader):
    line_type = Line
    folds = True

    # By key. A row that was deleted stays: the chat says which messages it has now.
    chats: dict[str, tuple[Value, int]] = msgspec.field(default_factory=dict)
    messages: dict[str, Entry] = msgspec.field(default_factory=dict)

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        timeline, value = self.timeline, line.row.value if line.row else None
        timeline.identify("cursor-ide.key")
        if isinstance(value, str):
            raise msgspec.ValidationError("the row's value is not JSON")
        if value is None or line.id.startswith("messageRequestContext:"):
            return None
        if line.id.startswith(MESSAGE):
            self.messages[line.id.split(":", 2)[-1]] = Entry(value, timeline.record_id)
        else:
            self.chats[line.id] = value, timeline.record_id
        return None

    def finish(self) -> Iterator[Callable[[], None]]:
        timeline = self.timeline
        timeline.step = 0
        # The chat's own row prevails over what lists it.
        keys = sorted(self.chats, key=lambda key: (key.startswith(CHAT), key))
        chats = [self.chats[key] for key in keys]
        for chat, record_id in chats:
            yield partial(self._header, chat, record_id)
        chat, record_id = next((each for each in chats[::-1] if _listed(each[0])), (Value(), 0))
        entries = self._in_order(chat, record_id)
        for is_taken_back, run in groupby(entries, lambda each: each.is_taken_back):
            with timeline.taking_back(is_taken_back):
                for entry in run:
                    yield partial(self._message, entry)
                if is_taken_back:
                    self._end_if_answered()
        if timeline.running and (outcome := _OUTCOMES.get(chat.status)):
            timeline.end_loop(outcome if timeline.answer or outcome != COMPLETED else None)
        elif chat.status != "generating":
            self._end_if_answered()

    def _header(self, chat: Value, record_id: int) -> None:
        timeline, header = self.timeline, self.timeline.header
        timeline.record_id = record_id
        timeline.set_time(chat.created_at or chat.last_send_time)
        timeline.own_line(epoch_ms(chat.created_at))
        timeline.state(TITLE, chat.name or chat.chat_title or None)
        timeline.state(BRANCH, chat.created_on_branch or None)
        folder = path_of(member(chat.workspace_identifier, "uri"))
        header.working_directory = folder or header.working_directory
        parent = string_at(chat.subagent_info, "parentComposerId")
        if parent and parent != timeline.key:
            header.delegated_from = Parent(parent, record_id, "cursor-ide.subagent_info")
        for child in chat.subagent_composer_ids or ():
            timeline.launched(child, None, "cursor-ide.subagent_composer_ids")

    def _in_order(self, chat: Value, record_id: int) -> list[Entry]:
        """The chat's messages, with those that it no longer lists before the request that
        took their place."""
        rest, standing = dict(self.messages), []
        for each in _listed(chat):
            if entry := rest.pop(each.bubble_id or "", None):
                standing.append(entry)
            elif not chat.full_conversation_headers_only:
                standing.append(Entry(each, record_id))
        others = sorted(rest.values(), key=lambda each: _time(each.message) or 0)
        if not standing:
            return others
        others = [each._replace(is_taken_back=True) for each in reversed(others)]
        ordered = []
        for entry in standing:
            at = _time(entry.message) if entry.message.type in _USER else None
            while at and others and (_time(others[-1].message) or at) < at:
                ordered.append(others.pop())
            ordered.append(entry)
        return ordered + others[::-1]

    def _message(self, entry: Entry) -> None:
        timeline, message = self.timeline, entry.message
        if message.type in _USER or (entry.is_taken_back and timeline.answer):
            self._end_if_answered()
        timeline.step += 1
        timeline.record_id = entry.record_id
        timeline.set_time(_time(message))
        if native_id := message.bubble_id or message.id:
            timeline.add_history_entry(native_id)
            if not timeline.item_count:
                timeline.add_family_key(native_id)
        if message.type in _USER:
            self._user(message, native_id)
        else:
            self._agent(message)

    def _end_if_answered(self) -> None:
        """Only the last Loop's outcome is written."""
        if self.timeline.answer is not None:
            self.timeline.end_running_loop(COMPLETED)

    def _user(self, message: Message, native_id: str | None) -> None:
        timeline, header = self.timeline, self.timeline.header
        folder = next(filter(None, map(path_of, message.workspace_uris or ())), None)
        header.working_directory = header.working_directory or folder
        timeline.open_loop("cursor-ide.user", native_id).model = _model(message)
        if message.is_simulated_msg:
            timeline.add(roles.NOTICE, message.text, "cursor-ide.simulated")
            return
        images = bool(message.images or (message.context and message.context.selected_images))
        timeline.ask(message.text or "", "cursor-ide.user", images, bool(header.delegated_from))

    def _agent(self, message: Message) -> None:
        timeline, tool, tokens = self.timeline, message.tool_former_data, message.token_count
        loop = timeline.loop or timeline.open_loop("cursor-ide.agent")
        loop.model = _model(message) or loop.model
        if message.thinking or message.text or (tool and tool.name):
            timeline.keep_running("cursor-ide.agent")
        if message.thinking:
            timeline.reason(string_at(message.thinking, "text"), "summary", "cursor-ide.thinking")
        if message.text and not message.text.isspace():
            timeline.say(message.text, "cursor-ide.text", None)
        if tool and tool.name:
            add_call(timeline, tool)
        else:
            self._applied_code(message)
        if summary := string_at(unquoted(message.conversation_summary), "summary"):
            timeline.add(roles.COMPACTION_SUMMARY, summary, "cursor-ide.summary")
        if tokens:
            # Of all the responses in a Loop, at most the last has counts.
            usage = Usage(tokens.input_tokens, tokens.output_tokens)
            timeline.count(None, loop.model, usage, billing=Billing(lower_bound=True))
        if error := message.error_details:
            timeline.add(
                roles.NOTICE, string_at(error, "message") or readable(error), "cursor-ide.error"
            )
            timeline.end_loop(FAILED)

    def _applied_code(self, message: Message) -> None:
        """Before it had tools, the editor offered each block of code that named a file."""
        for block in message.code_blocks or ():
            if path := path_of(member(block, "uri")):
                arguments = {"path": path, "code_edit": string_at(block, "content")}
                with self.timeline.using(answer=None):
                    self.timeline.use_tool(None, SHOWN_EDIT, arguments, "cursor-ide.code", TOOLS)


def _listed(chat: Value) -> list[Message]:
    if chat.bubbles:  # A tab ends in the box that the next request is typed into.
        return chat.bubbles[: -1 if chat.bubbles[-1].type in _USER else None]
    return chat.full_conversation_headers_only or chat.conversation or []


def _time(message: Message) -> int | None:
    sent = epoch_ms(member(message.timing_info, "clientRpcSendTime"))
    return epoch_ms(message.created_at) or (sent if sent and sent > _EARLIEST_MS else None)


def _model(message: Message) -> str | None:
    name = string_at(message.model_info, "modelName") or message.model_type
    return None if name == "default" else name or None
