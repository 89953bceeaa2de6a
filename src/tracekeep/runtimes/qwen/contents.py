"""What Qwen Code's reads and edits show of files."""

from typing import Any

from tracekeep.runtimes.contents import (
    Contents,
    Line,
    Report,
    Sight,
    member,
    plain_read,
    shown_change,
)


class QwenContents(Contents):
    def whole_read(self, arguments: Any, output: str, line: Line) -> Sight | None:
        # It shows the user a note only about a read that gives something else than all the text.
        if member(line(), "toolCallResult", "resultDisplay") != "":
            return None
        return plain_read(arguments, output, shows_returns=False)

    def report(self, arguments: Any, line: Line) -> Report:
        return shown_change(member(line(), "toolCallResult", "resultDisplay"))
