"""What reading any kind of proof takes: its header, its lines, and faults by line. No I/O."""

import json
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import Struct

from tracekeep.ledger.records import limits
from tracekeep.ledger.records.ids import id_text
from tracekeep.ledger.signing.leaf import Leaf
from tracekeep.ledger.verifying.lines import End, Line
from tracekeep.ledger.verifying.report import Fault, FaultKind

UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_MOST_FAULTS = 100
_MOST_GAPS_NAMED = 20
_MOST_TYPES_NAMED = 10

Header = TypeVar("Header", bound=Line)


class Stop(Exception):
    """Ends the check early, once a fault makes the remaining lines meaningless."""


class _Typed(Struct):
    type: str


class _Versioned(_Typed):
    """The part of a header that every version of every format keeps."""

    version: int


def type_of(line: bytes) -> str | None:
    with suppress(*UNREADABLE):
        return msgspec.json.decode(line.removeprefix(BOM_UTF8), type=_Typed).type
    return None


def is_blank(line: bytes) -> bool:
    return not line.removeprefix(BOM_UTF8).strip()


class ProofReader:
    """Adds to `faults`. `number` is the line that a fault is put down to, if any."""

    def __init__(self, lines: Iterable[bytes], faults: list[Fault]) -> None:
        self.number: int | None = None
        self.ended = False
        self._faults = faults
        self._lines = self._filled(lines)
        self._unknown_types: Counter[str] = Counter()
        self._header_type = ""
        self._gaps: list[Fault] = []
        self._more_gaps = 0

    def fault(self, kind: FaultKind, message: str, position: int = -1, leaf: bytes = b"") -> None:
        record_id = id_text(Leaf.parse(leaf).record_id) if leaf else None
        place = position if position >= 0 else None
        self._faults.append(Fault(kind, message, place, record_id, self.number))
        if len(self._faults) >= _MOST_FAULTS:
            raise Stop

    def missing(
        self, message: str, position: int | None = None, record_id: str | None = None
    ) -> None:
        """Note something in scope that is neither shown nor erased under a notice."""
        if len(self._gaps) < _MOST_GAPS_NAMED:
            self._gaps.append(Fault("incomplete", message, position, record_id))
        else:
            self._more_gaps += 1

    def judge_missing(self, *, partial: bool) -> list[Fault]:
        """Return what is missing. It fails the proof, unless a `partial` one is accepted."""
        gaps = self._gaps.copy()
        if self._more_gaps:
            gaps.append(Fault("incomplete", f"and {self._more_gaps:,} more"))
        if not partial:
            self._faults += gaps
        return gaps

    def fatal(self, kind: FaultKind, message: str) -> Stop:
        self.fault(kind, message)
        return Stop()

    def header(self, expected: type[Header], version: int) -> Header:
        """`version` is the latest that can be read."""
        line = next((line for line in self._lines if not is_blank(line)), b"")
        line, self._header_type = line.removeprefix(BOM_UTF8), _tag(expected)
        try:
            first = msgspec.json.decode(line, type=_Versioned)
            _refuse_repeats(line)
            if first.type != self._header_type:
                message = f"this is a {first.type!r:.40}, where a {self._header_type!r} is needed"
                raise self.fatal("malformed", message)
            if not 1 <= first.version <= version:
                raise self.fatal(
                    "unverifiable" if first.version > version else "malformed",
                    f"the proof has format {first.version} and this release reads {version}; "
                    "upgrade tracekeep",
                )
            return msgspec.json.decode(line, type=expected)
        except UNREADABLE as error:
            raise self.fatal(
                "malformed",
                f"not a tracekeep proof, which is UTF-8 with one JSON object a line: {error}",
            ) from None

    def body(self, union: Any) -> Iterator[Any]:
        """Yield the lines of the types in `union`, up to the last. Other types are counted."""
        decode, known = _decoder(union).decode, {self._header_type, *map(_tag, get_args(union))}
        encode_into, canonical = msgspec.json.Encoder().encode_into, bytearray()
        for text in self._lines:
            try:
                line = decode(text)
                encode_into(line, canonical)
                if not text.startswith(canonical):  # A line that we would write repeats no key.
                    _refuse_repeats(text)
            except UNREADABLE as error:
                self._unread(text, error, known)
                continue
            if type(line) is End:
                self.ended = True
                if next(self._lines, None):
                    self.fault("inserted", "the file goes on after its last line")
                return
            yield line

    def not_checked(self) -> Iterator[str]:
        for kind, count in self._unknown_types.most_common(_MOST_TYPES_NAMED):
            yield f"{count} lines of type {kind!r}, which this release does not know."
        if (more := len(self._unknown_types) - _MOST_TYPES_NAMED) > 0:
            yield f"Lines of {more} more unknown types."

    def _unread(self, text: bytes, error: Exception, known: set[str]) -> None:
        try:
            if (kind := type_of(text)) is not None and kind not in known:
                _refuse_repeats(text)
                self._unknown_types[kind[:40]] += 1
                return
        except UNREADABLE as repeat:
            error = repeat
        self.fault("malformed", f"the line cannot be read: {error}")

    def _filled(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        longest = limits.PROOF_LINE_BYTES
        for self.number, line in enumerate(lines, 1):
            if len(line) >= longest:
                message = f"the line is longer than the limit of {longest:,} bytes"
                raise self.fatal("malformed", message)
            if line and not line.isspace():
                yield line


def _refuse_repeats(line: bytes) -> None:
    """Parsers differ on which of two values counts, so a reader could see an unchecked one."""
    try:
        json.loads(line.decode(), object_pairs_hook=_refuse_repeated_key, parse_int=str)
    except json.JSONDecodeError as error:
        raise msgspec.DecodeError(error.msg) from None


def _refuse_repeated_key(members: list[tuple[str, Any]]) -> None:
    if len(dict(members)) < len(members):
        ((key, _),) = Counter(key for key, _ in members).most_common(1)
        raise msgspec.DecodeError(f"it repeats the key {key!r:.40}")


@cache
def _decoder(union: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(union)


def _tag(line: type[Struct]) -> str:
    return str(line.__struct_config__.tag)
