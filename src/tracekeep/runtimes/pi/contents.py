"""What Pi's reads show of files."""

from typing import Any

from tracekeep.runtimes.contents import Contents, Line, Sight, plain_read


class PiContents(Contents):
    def whole_read(self, arguments: Any, output: str, line: Line) -> Sight | None:
        return plain_read(arguments, output, shows_returns=True)
