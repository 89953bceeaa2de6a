"""What Claude Code's reads, edits and backups show of files."""

from collections.abc import Iterator
from typing import Any

from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import listed
from tracekeep.runtimes.contents import Backup, Contents, Line, Report, Sight, member, numbered


class ClaudeContents(Contents):
    deletes_newlines = True
    backup_folder = "/file-history/"
    backup_mark = b'"backupFileName"'

    def whole_read(self, arguments: Any, output: str, line: Line) -> Sight | None:
        stated = member(_result(line()), "file")
        if isinstance(text := member(stated, "content"), str):
            counts = {stated.get("numLines"), stated.get("totalLines"), text.count("\n") + 1}
            is_whole = stated.get("startLine") in (0, 1) and len(counts) == 1
            is_whole = is_whole and not stated.get("truncatedByTokenCap")
            return Sight(text, shows_returns=False) if is_whole else None
        read = numbered(output, r" *(\d+)[→\t](.*)")
        if read and read.seems_whole(arguments):
            return Sight("\n".join(read.lines), shows_returns=False)
        return None

    def report(self, arguments: Any, line: Line) -> Report:
        if not isinstance(result := _result(line()), dict):
            return Report()
        if result.get("type") == "create":
            return Report(Sight(None))
        # It is null or empty where a large file's content was left out.
        old = result.get("originalFile") or result.get("originalFileContents")
        lines: list[tuple[int, str]] = []
        for hunk in listed(result, "structuredPatch"):
            if isinstance(start := member(hunk, "newStart"), int):
                kept = [each for each in map(str, listed(hunk, "lines")) if each[:1] in " +"]
                lines += enumerate((each[1:] for each in kept), start)
        before = Sight(old, False) if old and isinstance(old, str) else None
        return Report(before, None, tuple(lines))

    def backups(self, line: Any) -> Iterator[Backup]:
        tracked = member(line, "snapshot", "trackedFileBackups")
        if not isinstance(tracked, dict):
            tracked = {str(member(line, "trackingPath")): member(line, "backup")}
        for path, backup in tracked.items():
            name, made_at = member(backup, "backupFileName"), epoch_ms(member(backup, "backupTime"))
            if isinstance(name, str) and made_at:
                yield Backup(path, name, made_at)


def _result(line: Any) -> Any:
    """A line with several results does not say whose details it has."""
    results = [member(each, "type") for each in listed(member(line, "message"), "content")]
    if results.count("tool_result") > 1:
        return None
    return member(line, "toolUseResult") or member(line, "tool_use_result")
