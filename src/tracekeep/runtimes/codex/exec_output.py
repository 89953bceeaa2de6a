"""Reads what `codex exec --json` printed."""

import math
import shlex
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from msgspec import Struct, field

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, FAILED, Billing, ExitCode
from tracekeep.model.text import wordset
from tracekeep.runtimes import shell
from tracekeep.runtimes.calls import json_list, readable, string_at
from tracekeep.runtimes.codex.lines import FAILED_BY_STATUS, Tokens
from tracekeep.runtimes.codex.output_text import is_refusal
from tracekeep.runtimes.codex.usage import is_search
from tracekeep.runtimes.content import text_and_images
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.reader import NO_USAGE, UNKNOWN_USAGE, Reader, SideFiles, usage_since

_RULE = "codex.exec"
_EVENTS = wordset("""
    thread.started turn.started turn.completed turn.failed error item.started item.updated
    item.completed
""")
_CALLS = ("command_execution", "file_change", "mcp_tool_call", "web_search", "collab_tool_call")
_TEXTS = ("agent_message", "reasoning", "error", "todo_list")


class Entry(Struct, gc=False):
    id: str = ""
    type: str = ""
    text: str | None = None
    phase: str | None = None
    message: str | None = None
    status: str | None = None
    command: str | None = None
    aggregated_output: str | None = None
    exit_code: ExitCode | None = None
    changes: list[Any] | None = None
    server: str | None = None
    tool: str | None = None
    arguments: Any = None
    query: str | None = None
    action: Any = None
    prompt: str | None = None
    receiver_thread_ids: list[str] | None = None
    result: Any = None
    error: Any = None
    items: Any = None


class Event(Struct, gc=False):
    type: str = ""
    timestamp: str | float | None = None
    thread_id: str | None = None
    item: Entry | None = None
    usage: Tokens | None = None
    message: str | None = None
    error: Any = None


class _Turn(Struct):
    events: list[tuple[int, Event]] = []
    # The Session's input tokens by its end.
    total: float = math.inf


class ExecReader(Reader):
    """Events have no times. Turns are put in order by their running totals."""

    line_type = Event
    folds = True

    turns: list[_Turn] = field(default_factory=list)
    new_file: bool = True
    searches: int = 0

    def begin_source(self, name: str, kind: str) -> None:
        self.new_file = True

    def read(self, line: Event, side_files: SideFiles) -> str | None:
        if line.type not in _EVENTS:
            return line.type
        if line.item is not None and line.item.type not in (*_CALLS, *_TEXTS):
            return f"item/{line.item.type}"
        if line.type == "thread.started":
            self.timeline.identify("codex.thread_started")
            self.new_file = True
        if self.new_file:
            self.turns.append(_Turn())
        elif line.type == "turn.started":
            self.turns.append(_Turn(total=self.turns[-1].total))
        self.new_file = False
        self.turns[-1].events.append((self.timeline.record_id, line))
        if line.usage is not None:
            self.turns[-1].total = line.usage.input_tokens or 0
        return None

    def finish(self) -> Iterator[Callable[[], None]]:
        timeline = self.timeline
        for turn in sorted(self.turns, key=lambda turn: turn.total):
            timeline.leave_ended_loop()
            timeline.tool_calls.clear()  # Each invocation numbers its items from 0.
            for record_id, event in turn.events:
                timeline.step, timeline.record_id = timeline.step + 1, record_id
                yield partial(self._event, event)

    def _event(self, event: Event) -> None:
        timeline, kind = self.timeline, event.type
        if kind == "turn.started":
            timeline.open_loop(_RULE)
        elif kind == "turn.completed":
            if event.usage is not None and (total := event.usage.usage()):
                before = timeline.header.totals.get("", NO_USAGE)
                billing = Billing(web_searches=self.searches, is_total=True)
                timeline.count(None, None, usage_since(total, before), billing=billing)
                self.searches = 0
                timeline.header.totals[""] = total
            elif event.usage is not None:
                timeline.count(None, None, UNKNOWN_USAGE)
            timeline.end_loop(COMPLETED)
        elif kind == "turn.failed":
            timeline.end_loop(FAILED)
        elif kind == "error":
            timeline.add(roles.NOTICE, event.message, _RULE)
        elif event.item is not None and event.item.type in _CALLS:
            self._call(event.item, kind == "item.completed")
        elif event.item is not None and kind == "item.completed":
            self._text(event.item)

    def _text(self, entry: Entry) -> None:
        timeline = self.timeline
        if entry.type == "agent_message" and entry.text:
            timeline.keep_running(_RULE)
            timeline.say(entry.text, _RULE, entry.phase == "final_answer" if entry.phase else None)
        elif entry.type == "reasoning":
            timeline.reason(entry.text, "summary", _RULE)
        elif entry.type == "error":
            timeline.add(roles.NOTICE, entry.message, _RULE)
        elif entry.items:
            timeline.add(roles.STATE, readable(entry.items), _RULE)

    def _call(self, entry: Entry, done: bool) -> None:
        timeline = self.timeline
        if call_id := timeline.call_item(entry.id):
            timeline.add_record_to(call_id)
        elif done or entry.type != "web_search":  # A search's query comes with its end.
            call_id = self._begin(entry)
        if not done or entry.type == "web_search":
            self.searches += done and (is_search(entry.action) if entry.action else True)
            return
        if entry.tool == "spawn_agent":
            for child in entry.receiver_thread_ids or ():
                timeline.launched(child, call_id, _RULE)
        result = entry.result.get("content") if isinstance(entry.result, dict) else entry.result
        text = entry.aggregated_output or string_at(entry.error, "message") or result
        item = timeline.output(entry.id, text_and_images(text)[0], _RULE)
        item.failed = FAILED_BY_STATUS.get(entry.status or "")
        if is_refusal(item.text or "") and item.failed and entry.exit_code in (None, -1):
            timeline.refuse(item, None, _RULE)
        else:
            item.exit_code = entry.exit_code

    def _begin(self, entry: Entry) -> int:
        name, arguments, fragments = entry.type, entry.arguments, None
        if entry.command:
            arguments, fragments = {"command": entry.command}, shell.parse(_script(entry.command))
        elif entry.tool:
            name = f"{entry.server}.{entry.tool}" if entry.server else entry.tool
        task = entry.prompt if entry.tool == "spawn_agent" else None
        arguments = arguments or entry.changes or entry.query or entry.prompt
        form = forms.PATCH if entry.changes else None
        item = self.timeline.call(
            entry.id, name, arguments, _RULE, fragments=fragments, task=task, form=form
        )
        if entry.changes:
            item.files = json_list([*filter(None, (string_at(c, "path") for c in entry.changes))])
        return item.item_id


def _script(command: str) -> str:
    """What the model wrote, without the shell that the runtime wrapped it in."""
    try:
        return shell.script_of(shlex.split(command)) or command
    except ValueError:
        return command
