"""Feeding Records to a runtime's reader, and noting those that are not simply read."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from traceback import walk_tb
from typing import Any

import apsw
import msgspec

from tracekeep.errors import StoreError
from tracekeep.model.times import epoch_ms
from tracekeep.runtimes import calls, decoding
from tracekeep.runtimes.faults import cause_of, module_of
from tracekeep.runtimes.reader import Reader, SideFiles

# What can be said of a Record besides "ok".
UNKNOWN = "unknown"
RECOVERED = "recovered"
MALFORMED = "malformed"
PARTIAL = "partial"
OVERSIZED = "oversized"
TOO_DEEP = "too_deep"
ERASED = "erased"
DAMAGED = "damaged"
READER_FAULT = "reader_fault"
OTHER_SESSION = "other_session"

# A status, with the kind of an unknown line or the cause of a fault.
Oddity = tuple[str, str | None]

# These say nothing of the Record or of its reader, and the Session is tried again.
_ENVIRONMENT_ERRORS = (MemoryError, StoreError, apsw.Error)
# The modules that recurse as deep as JSON is nested, and how deep any other's calls go.
_WALKING_JSON = (calls.__name__, decoding.__name__)
_MOST_NESTED_CALLS = 100


def attempt(action: Callable[[], None]) -> Oddity | None:
    """Have a reader do something other than read a line."""
    try:
        action()
    except Exception as error:
        return _oddity_of(error)
    return None


def finish(reader: Reader) -> Iterator[Oddity | None]:
    """Call each function that a reader's `finish` yields. That method itself can fail too."""
    try:
        yield from map(attempt, reader.finish() or ())
    except Exception as error:
        yield _oddity_of(error)


def read_line(reader: Reader, fields: dict[str, Any], side_files: SideFiles) -> Oddity | None:
    """Read a line that is decoded already, and whose time is set."""
    try:
        try:
            line, odd = msgspec.convert(fields, reader.line_type), False
        except msgspec.ValidationError:
            line, odd = decoding.convert(fields, reader.line_type)
        found = None if line is None else _unknown(reader.read(line, side_files))
        if odd:
            _doubt_counts(reader, fields)
    except Exception as error:
        return _oddity_of(error)
    return found or ((PARTIAL, None) if odd else None)


def _doubt_counts(reader: Reader, fields: dict[str, Any]) -> None:
    """A call that was counted without one of its counts may have cost more."""
    timeline = reader.timeline
    if decoding.has_bad_count(fields):
        for call in reversed(timeline.facts.model_calls.values()):
            if call.record_id != timeline.record_id:
                break
            call.billing = msgspec.structs.replace(call.billing, lower_bound=True)


def _unknown(kind: str | None) -> Oddity | None:
    return None if kind is None else (UNKNOWN, kind[:100])


def _oddity_of(error: Exception) -> Oddity:
    """Blame the Record if a part does not decode or is nested too deep, else the reader."""
    if isinstance(error, _ENVIRONMENT_ERRORS):
        raise error
    if isinstance(error, msgspec.DecodeError):
        return PARTIAL, None
    if isinstance(error, RecursionError):
        modules = (module_of(frame) for frame, _ in walk_tb(error.__traceback__))
        if sum(module not in _WALKING_JSON for module in modules) < _MOST_NESTED_CALLS:
            return TOO_DEEP, None
    return READER_FAULT, cause_of(error)


class Feeder:
    def __init__(self, reader: Reader, side_files: SideFiles, *, in_history: bool) -> None:
        self._reader, self._timeline, self._side_files = reader, reader.timeline, side_files
        self._decode: Callable[[memoryview], Any] = bytes
        if reader.line_type is not bytes:
            self._decode = msgspec.json.Decoder(reader.line_type).decode
        self._has_time = hasattr(reader.line_type, "timestamp")
        self._stride = 1 if in_history else 0

    def feed(self, record_id: int, content: memoryview) -> Oddity | None:
        """Read one Record. Afterwards the timeline holds its time."""
        timeline = self._timeline
        timeline.record_id, timeline.at = record_id, None
        try:
            try:
                line = self._decode(content)
            except (msgspec.DecodeError, UnicodeDecodeError):
                return self._salvage(content)
        except Exception as error:  # A line type can have code of its own.
            return _oddity_of(error)
        return self._read(line)

    def time_of(self, content: memoryview) -> int | None:
        """The time of a Record that is not read, because an equal one was."""
        try:
            return epoch_ms(self._decode(content).timestamp)
        except _ENVIRONMENT_ERRORS:
            raise
        except Exception:  # The equal Record is the one that gets a status.
            return None

    def _read(self, line: Any) -> Oddity | None:
        timeline = self._timeline
        timeline.step += self._stride
        try:
            if self._has_time and line.timestamp is not None:
                timeline.set_time(line.timestamp)
            kind = self._reader.read(line, self._side_files)
            return None if kind is None else _unknown(kind)
        except Exception as error:
            return _oddity_of(error)

    def _salvage(self, content: memoryview) -> Oddity | None:
        if (entries := decoding.whole_list(content)) is not None:
            with suppress(msgspec.ValidationError):  # Few readers take a list.
                return self._read(self._decode(memoryview(entries)))
        objects, damaged = decoding.recover(content)
        if not objects:
            return (MALFORMED, None) if damaged else None
        found: list[Oddity | None] = [(RECOVERED, None)] if damaged else []
        times: list[int | None] = []
        for value in objects:
            line, odd = decoding.convert(value, self._reader.line_type)
            self._timeline.at = None
            found += [None if line is None else self._read(line), (PARTIAL, None) if odd else None]
            if odd:
                _doubt_counts(self._reader, value)
            times.append(self._timeline.at)
        self._timeline.at = next(filter(None, times), None)
        # A Record has one status, and no other may hide a fault.
        return min(filter(None, found), key=lambda each: each[0] != READER_FAULT, default=None)
