"""Reads a Cursor agent transcript, which has prompts, prose and calls, and little else."""

import re
from typing import Any

from msgspec import Struct

from tracekeep.model import roles
from tracekeep.model.facts import BRANCH, COMPLETED, FAILED, INTERRUPTED, Parent
from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.calls import Tools, readable, string_at
from tracekeep.runtimes.cursor import project_name
from tracekeep.runtimes.cursor.prompts import split_prompt
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.markers import tagged
from tracekeep.runtimes.reader import Reader, SideFiles
from tracekeep.runtimes.sides import WORKING_DIRECTORY

_EDITORS = {
    "Write": forms.WRITE,
    "StrReplace": forms.REPLACE,
    "MultiStrReplace": forms.REPLACE,
    "Edit": forms.REPLACE,
    "ApplyPatch": forms.PATCH,
    "EditNotebook": forms.NOTEBOOK,
    "Delete": forms.REMOVE,
}
_TOOLS = Tools(
    {"Shell": "command"}, {"Task": "prompt", "Subagent": "prompt"}, "working_directory", _EDITORS
)
_OUTCOMES = {"success": COMPLETED, "aborted": INTERRUPTED, "error": FAILED}
# Cursor writes this in place of reasoning.
_WITHHELD = "[REDACTED]"
_PATH_ARGUMENTS = ("path", "file_path", "working_directory", "target_directory")
_FOLDER_ENDS = re.compile(r"(?<=[^/\\])(?:[/\\]|\Z)").finditer
_is_absolute = re.compile(r"/|[A-Za-z]:[/\\]").match
_LONGEST_PATH = 1000
_WORKSPACE = re.compile(r"^Workspace Path: (.+)", re.M).search
_BRANCH = re.compile(r"^(?:## (?!HEAD |No commits)|On branch )(\S+?)(?:\.\.\.|\s|$)", re.M).search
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
        typed, notice, around = split_prompt("\n".join(each.text for each in blocks if each.text))
        if written := tagged(around, "timestamp"):
            timeline.set_time(_time(written))
            timeline.own_line(timeline.at)
            around = around.replace(f"<timestamp>{written}</timestamp>", "")
        images = "<image_files>" in around or any(block.type == "image" for block in blocks)
        if typed or images:
            timeline.open_loop("cursor.user")
            timeline.ask(typed, "cursor.user", images, bool(self.parent)).heuristic = True
        elif notice:
            timeline.open_loop("cursor.notification", heuristic=True)
            timeline.add(roles.NOTICE, notice, "marker", True)
        else:
            timeline.leave_ended_loop()
        if around.strip():
            timeline.add(roles.CONTEXT, around.strip(), "marker", True)
        if workspace := _WORKSPACE(tagged(around, "user_info") or ""):
            self._work_in(workspace[1].strip())
        if branch := _BRANCH(tagged(around, "git_status") or ""):
            timeline.state(BRANCH, branch[1])

    def _work_in(self, directory: str) -> None:
        if self.timeline.header.working_directory is None and _is_absolute(directory):
            self.timeline.header.working_directory = directory
            self.timeline.state(WORKING_DIRECTORY, directory)

    def _look_for_directory(self, arguments: Any) -> None:
        """A project folder's name lacks its path's punctuation, which a call's path can supply."""
        names = {name.lower() for name in self.timeline.project_folders}
        for argument in _PATH_ARGUMENTS:
            path = string_at(arguments, argument) or ""
            folders = (
                path[: end.start()] for end in _FOLDER_ENDS(path) if end.start() < _LONGEST_PATH
            )
            fitting = [each for each in folders if project_name(each).lower() in names]
            if len(fitting) == 1:
                self._work_in(fitting[0])

    def _assistant(self, blocks: list[Block]) -> None:
        timeline = self.timeline
        timeline.keep_running("cursor.assistant")
        for block in blocks:
            if block.type == "tool_use":
                timeline.use_tool(None, block.name, block.input, "cursor.tool_use", _TOOLS)
                if timeline.header.working_directory is None:
                    self._look_for_directory(block.input)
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
