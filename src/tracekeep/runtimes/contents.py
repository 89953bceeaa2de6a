"""The whole content of a file, where a tool's result or a runtime's backup shows it."""

import re
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

from tracekeep.model.text import wordset
from tracekeep.runtimes.edits.arguments import path_in

_RANGES = wordset("""
    offset limit start_line end_line view_range StartLine EndLine pages head tail
""")
# Where the runtimes that number lines cut a read, some without a word.
_MOST_LINES = _LONGEST_LINE = 2000
_says_cut = re.compile(r"truncat|partial|offset|more lines|too (?:large|long)", re.I).search
_is_no_content = re.compile(
    r"\s*(?:IMPORTANT: The file content has been truncated|\[File content truncated"
    r"|Read image file|Binary content|Cannot display content|<tool_output_masked>"
    r"|Output too large|Tool output was too large|\[Line \d+ is |\[Old tool result)"
).match
_ends_in_notice = re.compile(r"\n\n(?:\[|\.\.\. \()[^\n]*(?:offset|truncated)[^\n]*\s*\Z").search


# Decodes the Record of a tool's output. That takes time, so it is done only when called.
Line = Callable[[], Any]


class Sight(NamedTuple):
    """A whole file as a runtime saw it."""

    # None if there was no such file.
    text: str | None
    # Whether the runtime would have shown a carriage return, and a newline at the end.
    shows_returns: bool = True
    shows_end: bool = True


class Report(NamedTuple):
    """What the result of an edit holds besides its text."""

    before: Sight | None = None
    after: Sight | None = None
    # Lines of the edited file, by their number from 1. Their indentation may differ.
    lines: tuple[tuple[int, str], ...] = ()


class Backup(NamedTuple):
    path: str
    name: str
    made_at: int


class Contents:
    """What a runtime's traces show of files. By default they show nothing."""

    # Whether an edit that deletes a text also takes away the newline after it.
    deletes_newlines: ClassVar[bool] = False
    # In the path of each copy that it makes of a file, and in each Record that names one.
    backup_folder: ClassVar[str | None] = None
    backup_mark: ClassVar[bytes] = b""

    def path_read(self, arguments: Any) -> str | None:
        return path_in(arguments)

    def whole_read(self, arguments: Any, output: str, line: Line) -> Sight | None:
        """None unless a call of a reading tool is known to show all of the file."""
        return None

    def report(self, arguments: Any, line: Line) -> Report:
        """What the Record of an edit's output holds."""
        return Report()

    def backups(self, line: Any) -> Iterator[Backup]:
        """The copies that a line names. Paths may be from the Session's folder."""
        return iter(())


class Numbered(NamedTuple):
    """The lines of an output that are numbered from 1, and what follows them."""

    lines: list[str]
    rest: str

    def seems_whole(self, arguments: Any) -> bool:
        """For a runtime that does not say when a read is whole."""
        rest = self.rest.lstrip()
        is_note = not rest or rest.startswith(("<system-reminder>", "[result-id"))
        is_cut = has_range(arguments) or _says_cut(rest) or len(self.lines) >= _MOST_LINES
        return is_note and not is_cut

    def sight(self) -> Sight:
        """An empty last line shows that the file ends in a newline. Without one, that is open."""
        text, shows_end = "\n".join(self.lines), not self.lines[-1]
        return Sight(text if shows_end else f"{text}\n", False, shows_end)


def numbered(output: str, pattern: str, *, after_heading: bool = False) -> Numbered | None:
    """`pattern` matches a row, with groups for its number and its text."""
    lines: list[str] = []
    match, rows, end = re.compile(pattern).fullmatch, output.split("\n"), 0
    for position, row in enumerate(rows):
        found = match(row)
        if found and found[1].lstrip("0") == str(len(lines) + 1):
            lines.append(found[2])
            end = position + 1
        elif found or lines or not after_heading:
            break
    if not lines or max(map(len, lines)) >= _LONGEST_LINE:
        return None
    return Numbered(lines, "\n".join(rows[end:]))


def plain_read(arguments: Any, output: str, *, shows_returns: bool) -> Sight | None:
    """For a runtime that gives a file's text as it is, and a notice if it gives less."""
    if has_range(arguments) or not output:
        return None
    if _is_no_content(output) or _ends_in_notice(output[-500:]):
        return None
    return Sight(output, shows_returns)


def has_range(arguments: Any) -> bool:
    return any(member(arguments, name) is not None for name in _RANGES)


def shown_change(shown: Any) -> Report:
    """From the `resultDisplay` of Gemini CLI, and of the runtimes that descend from it."""
    old, new = member(shown, "originalContent"), member(shown, "newContent")
    if not isinstance(new, str):
        return Report()
    before = Sight(old, shows_returns=False) if old and isinstance(old, str) else None
    return Report(Sight(None) if member(shown, "isNewFile") else before, Sight(new, False))


def member(value: Any, *names: str) -> Any:
    """The value that the names lead to, through nested objects, or None."""
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value
