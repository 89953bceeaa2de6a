"""What OpenCode's reads show of files."""

import re
from typing import Any

from tracekeep.runtimes.contents import Contents, Line, Sight, numbered

_says_whole = re.compile(r"\(End of file - total \d+ lines\)").search


class OpenCodeContents(Contents):
    def whole_read(self, arguments: Any, output: str, line: Line) -> Sight | None:
        read = numbered(output, r"(?:<content>)?(\d+)[:|](?: |$)(.*)", after_heading=True)
        if not read or "<type>directory" in output[:1000] or not _says_whole(read.rest[:300]):
            return None
        if "<file>" in output[:10]:  # Only this older form shows the newline at the end.
            return read.sight()
        return Sight("\n".join(read.lines) + "\n", shows_returns=False, shows_end=False)
