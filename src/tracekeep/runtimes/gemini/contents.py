"""What Gemini CLI's reads and edits show of files."""

from typing import Any

from tracekeep.runtimes.base import listed
from tracekeep.runtimes.contents import (
    Contents,
    Line,
    Report,
    Sight,
    member,
    plain_read,
    shown_change,
)


class GeminiContents(Contents):
    def whole_read(self, arguments: Any, output: str, line: Line) -> Sight | None:
        return plain_read(arguments, output, shows_returns=False)

    def report(self, arguments: Any, line: Line) -> Report:
        record = line()
        calls = [
            each
            for message in (record, *listed(record, "messages"))
            for each in listed(message, "toolCalls")
            if member(each, "args") == arguments
        ]
        return shown_change(calls[0].get("resultDisplay")) if len(calls) == 1 else Report()
