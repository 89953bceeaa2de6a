"""Reads a Cursor agent transcript, which has prompts, prose and calls, and little else."""

import re
from typing import Any

from msgspec import Struct

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, FAILED, INTERRUPTED, Parent
from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.calls import Tools, readable
from tracekeep.runtimes.markers import tagged
from tracekeep.runtimes.reader import Reader, SideFiles

_TOOLS = Tools({"Shell": "command"}, {"Task": "prompt", "Subagent": "prompt"}, "working_directory")
_OUTCOMES = {"success": COMPLETED, "aborted": INTERRUPTED, "error": FAILED}
# Cursor writes this in place of reasoning.
_WITHHELD = "[REDACTED]"
_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"
_TIME = re.compile(
    r"\w+, ([A-Z][a-z]{2})\w* (\d\d?), (\d{4}), (\d\d?):(\d\d)\s([AP])M"
    r" \(UTC(?:([+-])(\d\d?)(?::(\d\d))?)?\)"
).match


class Block(Struct, gc=False):
    type: str = ""
    text: str | None = None
    name: str | None = None
    input: Any = None


class Message(Struct, gc=False):
    content: list[Block] = []


class Line(Struct, gc=False):
    timestamp: str | float | None = None
    role: str | None = None
    message: Message | None = None
    type: str | None = None
    status: str | None = None
    error: Any = None


class CursorReader(Reader):
    line_type = Line

    # The Session in whose folder a subagent's file is.
    parent: str = ""

    def begin_source(self, name: str, kind: str) -> None:
        self.parent = name.rpartition("/")[0]

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        timeline, header = self.timeline, self.timeline.header
        timeline.identify("cursor.file_name")
        if self.parent not in ("", timeline.key) and header.delegated_from is None:
            header.delegated_from = Parent(self.parent, timeline.record_id, "cursor.folder")
        if line.type == "turn_ended":
            self._end(line)
        elif line.role == "user" and line.message is not None:
            self._user(line.message.content)
        elif line.role == "assistant" and line.message is not None:
            self._assistant(line.message.content)
        else:
            return line.type or line.role or "a line of no type"
        return None

    def _user(self, blocks: list[Block]) -> None:
        timeline = self.timeline
        text = "\n".join(block.text for block in blocks if block.text)
        before, _, rest = text.partition("<user_query>")
        query, wrapped, after = rest.rpartition("</user_query>")
        around = before + after if wrapped else ""
        if written := tagged(around, "timestamp"):
            timeline.set_time(_time(written))
            timeline.own_line(timeline.at)
            around = around.replace(f"<timestamp>{written}</timestamp>", "")
        timeline.open_loop("cursor.user")
        images = "<image_files>" in around or any(block.type == "image" for block in blocks)
        typed = query.strip() if wrapped else text
        timeline.ask(typed, "cursor.user", images, bool(self.parent)).heuristic = True
        if around.strip():
            timeline.add(roles.CONTEXT, around.strip(), "marker", True)

    def _assistant(self, blocks: list[Block]) -> None:
        timeline = self.timeline
        timeline.keep_running("cursor.assistant")
        for block in blocks:
            if block.type == "tool_use":
                timeline.use_tool(None, block.name, block.input, "cursor.tool_use", _TOOLS)
            elif text := (block.text or "").strip():
                if text.endswith(_WITHHELD):
                    timeline.reason(None, "full", "cursor.redacted")
                if prose := text.removesuffix(_WITHHELD).rstrip():
                    timeline.say(prose, "cursor.text", None)

    def _end(self, line: Line) -> None:
        error = readable(line.error) if line.error else ""
        if error:
            self.timeline.add(roles.NOTICE, error, "cursor.turn_ended")
        aborted = error.startswith("User aborted")
        self.timeline.end_loop(INTERRUPTED if aborted else _OUTCOMES.get(line.status or ""))


def _time(written: str) -> int | None:
    """Read `Sunday, Aug 2, 2026, 3:51 AM (UTC-7)`, whatever this machine's language is."""
    found = _TIME(written)
    if found is None or found[1] not in _MONTHS:
        return None
    month, day, year, hour, minute, half, sign, hours, minutes = found.groups("")
    date = f"{year}-{_MONTHS.index(month) // 3 + 1:02}-{day:0>2}"
    clock = f"{int(hour) % 12 + (12 if half == 'P' else 0):02}:{minute}"
    return epoch_ms(f"{date}T{clock}{sign or '+'}{hours:0>2}:{minutes:0>2}")
