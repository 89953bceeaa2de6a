"""Telling the lines of a second Session in a trace, as when two files were joined."""

from typing import Any

from msgspec import Struct

from tracekeep.runtimes.base import Runtime
from tracekeep.runtimes.decoding import objects_in

TWO_SESSIONS = (
    "it holds a second Session from line {line}, which is archived but not indexed."
    " Save that Session's lines in a file of their own, and sync it"
)


class Strangers(Struct):
    """Follows one Source. Until a stranger appears, only lines that may open a Session count."""

    # The Sessions whose lines belong here: the first that opened, and any that it replays.
    own: set[str] = set()
    # The position of the latest line that opened one of those.
    opened_at: int = 0
    has_appeared: bool = False
    # Whether the latest line that named a Session named a stranger.
    is_speaking: bool = False

    def wrote(self, runtime: Runtime, key: str, record: bytes, position: int) -> bool:
        """Whether the Record is a stranger's. One that names nobody goes with the one before it."""
        # A stranger that replays its ancestors can repeat any header, so none ends its lines.
        if self.is_speaking and runtime.replays_headers:
            return True
        for line in objects_in(record)[:1]:
            self._follow(runtime, key, line, position)
        self.has_appeared |= self.is_speaking
        return self.is_speaking

    def _follow(self, runtime: Runtime, key: str, line: dict[str, Any], position: int) -> None:
        if named := runtime.sessions_named(line, key):
            is_replayed = runtime.replays_headers and position == self.opened_at + 1
            is_own = not self.own or is_replayed or named[0] == key or named[0] in self.own
            self.is_speaking = not is_own
            if is_own:
                self.own.update(named)
                self.opened_at = position


def openings(runtime: Runtime, content: bytes | bytearray) -> list[int]:
    """The offsets at which the runtime's `opening_marks` stand, the last first."""
    found = []
    for mark in runtime.opening_marks:
        offset = -1
        while (offset := content.find(mark, offset + 1)) >= 0:
            found.append(offset)
    return sorted(found, reverse=True)
