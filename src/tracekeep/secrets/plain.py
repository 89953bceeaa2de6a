"""A text as it is seen in the end: without JSON's escapes, at any depth, and without colours."""

import re
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import accumulate

from tracekeep.control_codes import TERMINAL_CODE

# As `cat -n`, `grep -n` and the runtimes' tools begin a line.
LINE_NUMBER = rb"(?:[ ]*+(?:[\w./-]{1,99}:)?\d{1,6}+(?:[:\t]|\xe2\x86\x92|[|-](?=\s)))"
# Markdown puts a backslash before an underscore.
_ESCAPES = re.compile(rb'(\\\\*+(?:[nrt"/_]|u[0-9a-fA-F]{4})?)')
_COLOURS = re.compile(rf"(\x1b{TERMINAL_CODE})".encode())
MARK_PATTERN = r"\[masked:[a-z0-9.-]+\]"
_MARKS = re.compile(MARK_PATTERN.encode())
_SPACES = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}


class _Replacement:
    """A text with a pattern's matches replaced, which can tell where each byte came from."""

    def __init__(
        self, data: bytes, pattern: re.Pattern[bytes], replace: Callable[[bytes], bytes]
    ) -> None:
        self._old = pattern.split(data)
        self._new = self._old.copy()
        self._new[1::2] = map(replace, self._old[1::2])
        self.text = b"".join(self._new)

    @cached_property
    def _starts(self) -> list[list[int]]:
        return [list(accumulate(map(len, parts), initial=0)) for parts in (self._old, self._new)]

    def source(self, start: int, end: int) -> tuple[int, int]:
        return self._of_byte(start)[0], self._of_byte(end - 1)[1]

    def _of_byte(self, offset: int) -> tuple[int, int]:
        old, new = self._starts
        part = bisect_right(new, offset) - 1
        first, last, within = old[part], old[part + 1], offset - new[part]
        if part % 2 == 0:
            return first + within, first + within + 1
        if len(self._new[part]) == 2 and self._new[part].startswith(b"\\"):
            # The text's own backslashes come first, and are the largest power of two.
            middle = first + (1 << (last - first - 1).bit_length() - 1)
            return (middle, last) if within else (first, middle)
        return first, last


class Plain:
    """`text` is the same for a string and for JSON that holds it, so both are judged alike."""

    def __init__(self, data: bytes, colour: bytes = b"") -> None:
        """`colour` is what takes the place of each colour code."""
        self._data, self._steps = data, list[_Replacement]()
        if b"\\" in data:
            self._steps.append(_Replacement(data, _ESCAPES, _unescaped))
            data = self._steps[-1].text
        self.is_coloured = b"\x1b" in data
        if self.is_coloured:
            self._steps.append(_Replacement(data, _COLOURS, lambda _: colour))
            data = self._steps[-1].text
        # The scanner would take NULs for UTF-16, and drop a byte order mark.
        data = data.replace(b"\0", b" ")
        if b"\xef" in data:  # One byte is found many times as fast as three.
            data = data.replace(b"\xef\xbb\xbf", b"   ")
        # A form feed stands where something is masked already.
        self.text = _MARKS.sub(lambda mark: b"\f" * len(mark[0]), data) if b"[" in data else data

    def source(self, start: int, end: int) -> tuple[int, int]:
        """Where `text[start:end]` is in the data."""
        for step in reversed(self._steps):
            start, end = step.source(start, end)
        return start, end

    def was_escape(self, offset: int) -> bool:
        return self._data.startswith(b"\\", self.source(offset, offset + 1)[0])


@lru_cache(maxsize=8192)
def _unescaped(escape: bytes) -> bytes:
    """Each wrapping doubles the backslashes, so their count tells if the text had one too."""
    rest = escape.lstrip(b"\\")
    count = len(escape) - len(rest)
    if rest.startswith(b"u"):
        return chr(int(rest[1:], 16)).encode(errors="replace")
    if rest == b'"':
        return b'\\"' if count & (count + 1) else rest
    if rest in _SPACES:
        return b"\\" + _SPACES[rest] if count & (count - 1) else _SPACES[rest]
    return rest or b"\\"
