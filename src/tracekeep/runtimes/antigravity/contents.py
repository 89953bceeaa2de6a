"""What Antigravity's reads show of files."""

from typing import Any

from tracekeep.runtimes.contents import Contents, Line, Sight, numbered


class AntigravityContents(Contents):
    def whole_read(self, arguments: Any, output: str, line: Line) -> Sight | None:
        read = numbered(output, r"(\d+):(?: |$)(.*)", after_heading=True)
        return read.sight() if read and "shows the entire, complete" in read.rest[:300] else None
