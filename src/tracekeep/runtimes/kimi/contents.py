"""What Kimi Code's reads show of files."""

from typing import Any

from tracekeep.runtimes.contents import Contents, Line, Sight, member, numbered


class KimiContents(Contents):
    def whole_read(self, arguments: Any, output: str, line: Line) -> Sight | None:
        read = numbered(output, r"(\d+)\t(.*)")
        if read is None or not read.seems_whole(arguments):
            return None
        is_part = arguments.keys() - {"path"} or member(line(), "event", "result", "note")
        return None if is_part else read.sight()
