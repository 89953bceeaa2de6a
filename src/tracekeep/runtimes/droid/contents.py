"""What Factory Droid's reads show of files."""

from typing import Any

from tracekeep.runtimes.contents import Contents, Line, Sight, plain_read


class DroidContents(Contents):
    def whole_read(self, arguments: Any, output: str, line: Line) -> Sight | None:
        if "<system-reminder>" in output:  # This is how it says that it cut the file.
            return None
        return plain_read(arguments, output, shows_returns=False)
