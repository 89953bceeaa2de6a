"""The whole content of a file, where a tool's result or a runtime's backup shows it."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tracekeep.model.text import wordset
from tracekeep.model.times import epoch_ms

READING_TOOLS = wordset("Read read read_file ReadFile view view_file")
BACKUP_FOLDER = "/file-history/"
BACKUP_MARK = b'"backupFileName"'

_RANGES = wordset("""
    offset limit start_line end_line view_range StartLine EndLine pages head tail
""")
# Where the runtimes that number lines cut a read, some without a word.
_MOST_LINES = _LONGEST_LINE = 2000
_NUMBERED = {
    "claude": re.compile(r" *(\d+)[→\t](.*)").fullmatch,
    "opencode": re.compile(r"(?:<content>)?(\d+)[:|](?: |$)(.*)").fullmatch,
    "copilot": re.compile(r"(\d+)\.(?: |$)(.*)").fullmatch,
    "antigravity": re.compile(r"(\d+):(?: |$)(.*)").fullmatch,
}
_says_whole = re.compile(r"\(End of file - total \d+ lines\)|shows the entire, complete").search
_says_cut = re.compile(r"truncat|partial|offset|more lines|too (?:large|long)", re.I).search
_is_no_content = re.compile(
    r"\s*(?:IMPORTANT: The file content has been truncated|\[File content truncated"
    r"|Read image file|Binary content|Cannot display content|<tool_output_masked>"
    r"|Output too large|Tool output was too large|\[Line \d+ is |\[Old tool result)"
).match
_ends_in_notice = re.compile(r"\n\n(?:\[|\.\.\. \()[^\n]*(?:offset|truncated)[^\n]*\s*\Z").search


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


def _member(value: Any, *names: str) -> Any:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _claudes_result(line: Any) -> Any:
    """A line with several results does not say whose details it has."""
    results = [_member(each, "type") for each in _listed(_member(line, "message", "content"))]
    if results.count("tool_result") > 1:
        return None
    return _member(line, "toolUseResult") or _member(line, "tool_use_result")


def whole_read(runtime: str, arguments: Any, output: str, line: Any) -> Sight | None:
    """None unless the read is known to show all of the file. `line` is the output's Record."""
    stated = _member(_claudes_result(line), "file")
    if isinstance(text := _member(stated, "content"), str):
        counts = {stated.get("numLines"), stated.get("totalLines"), text.count("\n") + 1}
        is_whole = stated.get("startLine") in (0, 1) and len(counts) == 1
        is_whole = is_whole and not stated.get("truncatedByTokenCap")
        return Sight(text, shows_returns=False) if is_whole else None
    has_range = any(_member(arguments, name) is not None for name in _RANGES)
    if runtime in _NUMBERED:
        return _without_numbers(runtime, output, has_range)
    if runtime not in ("pi", "gemini") or has_range or not output:
        return None
    if _is_no_content(output) or _ends_in_notice(output[-500:]):
        return None
    return Sight(output, shows_returns=runtime == "pi")


def _without_numbers(runtime: str, output: str, has_range: bool) -> Sight | None:
    lines: list[str] = []
    rows, end = output.split("\n"), 0
    for position, row in enumerate(rows):
        found = _NUMBERED[runtime](row)
        if found and found[1].lstrip("0") == str(len(lines) + 1):
            lines.append(found[2])
            end = position + 1
        elif found or lines or runtime in ("claude", "copilot"):
            break
    rest = "\n".join(rows[end:])
    if not lines or max(map(len, lines)) >= _LONGEST_LINE or "<type>directory" in output[:1000]:
        return None
    if runtime in ("opencode", "antigravity"):
        is_whole = bool(_says_whole(rest[:300]))
    else:
        is_note = not rest.strip() or rest.lstrip().startswith(("<system-reminder>", "[result-id"))
        is_whole = is_note and not (has_range or _says_cut(rest) or len(lines) >= _MOST_LINES)
    if not is_whole:
        return None
    text = "\n".join(lines)
    if runtime == "claude" or (not lines[-1] and runtime != "opencode"):
        return Sight(text, shows_returns=False)
    is_split = "<file>" in output[:10] and not lines[-1]  # OpenCode's older form.
    return Sight(text if is_split else f"{text}\n", shows_returns=False, shows_end=is_split)


def report_in(line: Any, arguments: Any) -> Report:
    """From the Record of an edit's output."""
    if isinstance(result := _claudes_result(line), dict):
        return _claudes_report(result)
    calls = [
        each
        for message in (line, *_listed(_member(line, "messages")))
        for each in _listed(_member(message, "toolCalls"))
        if _member(each, "args") == arguments
    ]
    shown = _member(calls[0], "resultDisplay") if len(calls) == 1 else None
    old, new = _member(shown, "originalContent"), _member(shown, "newContent")
    if not isinstance(new, str):
        return Report()
    before = Sight(old, shows_returns=False) if old and isinstance(old, str) else None
    return Report(Sight(None) if _member(shown, "isNewFile") else before, Sight(new, False))


def _claudes_report(result: dict[str, Any]) -> Report:
    if result.get("type") == "create":
        return Report(Sight(None))
    # It is null or empty where a large file's content was left out.
    old = result.get("originalFile") or result.get("originalFileContents")
    lines: list[tuple[int, str]] = []
    for hunk in _listed(result.get("structuredPatch")):
        if isinstance(start := _member(hunk, "newStart"), int):
            kept = [each for each in map(str, _listed(hunk.get("lines"))) if each[:1] in " +"]
            lines += enumerate((each[1:] for each in kept), start)
    return Report(Sight(old, False) if old and isinstance(old, str) else None, None, tuple(lines))


def backups_in(line: Any) -> Iterator[Backup]:
    """The copies that a line of Claude Code's names. Paths may be from the Session's folder."""
    tracked = _member(line, "snapshot", "trackedFileBackups")
    if not isinstance(tracked, dict):
        tracked = {str(_member(line, "trackingPath")): _member(line, "backup")}
    for path, backup in tracked.items():
        name, made_at = _member(backup, "backupFileName"), epoch_ms(_member(backup, "backupTime"))
        if isinstance(name, str) and made_at:
            yield Backup(path, name, made_at)
