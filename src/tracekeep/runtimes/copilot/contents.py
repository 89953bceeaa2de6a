"""What Copilot CLI's reads show of files."""

from typing import Any

from tracekeep.runtimes.contents import Contents, Line, Sight, numbered


class CopilotContents(Contents):
    def whole_read(self, arguments: Any, output: str, line: Line) -> Sight | None:
        read = numbered(output, r"(\d+)\.(?: |$)(.*)")
        return read.sight() if read and read.seems_whole(arguments) else None
