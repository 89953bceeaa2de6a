"""Feeding Records to a runtime's reader, and noting those that are not simply read."""

from collections.abc import Callable
from typing import Any

import msgspec

from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.decoding import convert, recover
from tracekeep.runtimes.reader import Reader, SideFiles

# What can be said of a Record besides "ok".
UNKNOWN = "unknown"
RECOVERED = "recovered"
MALFORMED = "malformed"
PARTIAL = "partial"
OVERSIZED = "oversized"
TOO_DEEP = "too_deep"
ERASED = "erased"

Oddity = tuple[str, str | None]
# What a reader may raise on a line whose fields do not hold what they should.
_MISREAD = (AttributeError, LookupError, TypeError, ValueError, OverflowError, AssertionError)


def attempt(step: Callable[[], None]) -> Oddity | None:
    """Take one of a folding reader's last steps."""
    try:
        step()
    except RecursionError:
        return TOO_DEEP, None
    except _MISREAD:
        return PARTIAL, None
    return None


def read_line(reader: Reader, line: Any, side_files: SideFiles) -> Oddity | None:
    try:
        unknown = reader.read(line, side_files)
    except _MISREAD:
        return PARTIAL, None
    return None if unknown is None else (UNKNOWN, unknown[:100])


class Feeder:
    def __init__(self, reader: Reader, side_files: SideFiles, *, in_history: bool) -> None:
        self._reader = reader
        self._timeline = reader.timeline
        self._side_files = side_files
        self._decode = msgspec.json.Decoder(reader.line_type).decode
        self._stride = int(in_history)

    def feed(self, record_id: int, content: memoryview) -> Oddity | None:
        """Read one Record. Afterwards the timeline holds its time."""
        timeline = self._timeline
        timeline.record_id, timeline.at = record_id, None
        try:
            try:
                line = self._decode(content)
            except (msgspec.DecodeError, UnicodeDecodeError):
                return self._salvage(content)
            return self._read(line)
        except RecursionError:
            return TOO_DEEP, None

    def time_of(self, content: memoryview) -> int | None:
        """The time of a Record that is not read."""
        try:
            return epoch_ms(self._decode(content).timestamp)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return None

    def _read(self, line: Any) -> Oddity | None:
        timeline = self._timeline
        timeline.step += self._stride
        if line.timestamp is not None:
            timeline.set_time(line.timestamp)
        return read_line(self._reader, line, self._side_files)

    def _salvage(self, content: memoryview) -> Oddity | None:
        objects, damaged = recover(content)
        if not objects:
            return (MALFORMED, None) if damaged else None
        oddity: Oddity | None = None
        times: list[int | None] = []
        for value in objects:
            line, odd = convert(value, self._reader.line_type)
            self._timeline.at = None
            found = None if line is None else self._read(line)
            oddity = oddity or found or ((PARTIAL, None) if odd else None)
            times.append(self._timeline.at)
        self._timeline.at = next(filter(None, times), None)
        return (RECOVERED, None) if damaged else oddity
