"""What Hermes's reads show of files."""

from typing import Any

from tracekeep.runtimes.content import unquoted
from tracekeep.runtimes.contents import Contents, Line, Sight, member, numbered


class HermesContents(Contents):
    def whole_read(self, arguments: Any, output: str, line: Line) -> Sight | None:
        read = numbered(output, r" *(\d+)\|(.*)")
        if read is None or not read.seems_whole(arguments):
            return None
        # It also masks what looks like a secret, so the size must agree.
        sight, result = read.sight(), unquoted(member(line(), "row", "content"))
        return sight if len((sight.text or "").encode()) == member(result, "file_size") else None
