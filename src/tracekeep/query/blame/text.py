"""Comparing code whatever a formatter did to it.

A line's *key* is the line without what formatters add and take away. Two texts agree where their
keys, run together, are equal from a line's start in both to a line's end in both. So a line that
was wrapped or joined still agrees, and one that lost or gained a word does not.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from itertools import accumulate, compress, pairwise, takewhile
from typing import NamedTuple

# Agreement is looked for where this many characters from a line's start are the same.
ANCHOR = 10
_LAYOUT = b" \t\r\f\v\"'`(),;\\"
_MOST_PLACES = 24
_COMMON_FROM = 3
# Keys of lines that anyone would write the same way.
_BOILERPLATE = re.compile(
    r"""(?:import|from[\w.]+import|\#include|using[A-Z]|use\w+::|package[\w.]+$|require|\#!/
    |\#pragma|usestrict$|if__name__==|iferr!=nil|return(?i:nil|null|None|err|true|false)+$
    |def__init__self:|funcmain|publicstaticvoidmain|set-e|<\?xml|<meta(?:charset|name=view)
    |\W*(?i:!DOCTYPE|Copyright|SPDX-|Licensedunder|-\*-|Codegenerated)|\W*$)""",
    re.VERBOSE,
).match


class Text:
    """`keys` has every line, and `filled` the numbers of those whose key is not empty."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.keys = content.removeprefix(b"\xef\xbb\xbf").translate(None, _LAYOUT).split(b"\n")
        if not content or content.endswith(b"\n"):
            self.keys.pop()
        self.filled = list(compress(range(len(self.keys)), self.keys))
        self.stream = b"".join(self.keys)

    @cached_property
    def starts(self) -> list[int]:
        """Where each filled line begins in the stream, and then where the last ends."""
        return [0, *accumulate(map(len, filter(None, self.keys)))]

    @cached_property
    def anchors(self) -> dict[bytes, list[int]]:
        found: dict[bytes, list[int]] = {}
        for position, start in enumerate(self.starts[:-1]):
            found.setdefault(self.stream[start : start + ANCHOR], []).append(position)
        return found

    @cached_property
    def _counts(self) -> Counter[bytes]:
        return Counter(self.keys)

    @cached_property
    def raw(self) -> list[bytes]:
        return self.content.split(b"\n")

    def is_blank(self, line: int) -> bool:
        return not self.raw[line].strip()

    def beside(self, line: int, step: int) -> list[int]:
        """The lines with no key that follow this one, or precede it, the nearest first."""
        lines = range(line + step, len(self.keys) if step > 0 else -1, step)
        return list(takewhile(lambda each: not self.keys[each], lines))

    def weight(self, line: int) -> int:
        """How much it says about who wrote it, in characters."""
        key = self.keys[line]
        return 0 if self._counts[key] >= _COMMON_FROM or self.is_boilerplate(line) else len(key)

    def is_boilerplate(self, line: int) -> bool:
        return bool(_BOILERPLATE(self.keys[line].decode(errors="replace")))

    def anchors_at(self, lines: Iterable[int], reach: int = 0) -> set[bytes]:
        """Those of the lines, and of the `reach` filled lines before each."""
        ends = {bisect_right(self.filled, line) for line in lines}
        near = {position for end in ends for position in range(max(end - 1 - reach, 0), end)}
        return {self.stream[self.starts[each] : self.starts[each] + ANCHOR] for each in near}

    def span(self, lines: list[int]) -> tuple[int, int]:
        """Where these consecutive filled lines begin and end in the stream."""
        first = bisect_right(self.filled, lines[0]) - 1
        return self.starts[first], self.starts[first + len(lines)]

    def lines_at(self, start: int, end: int) -> list[int]:
        """The filled lines that this part of the stream touches."""
        first, last = (bisect_right(self.starts, at) for at in (start, end - 1))
        return self.filled[first - 1 : last]


class Piece(NamedTuple):
    """The fewest whole lines of two texts that agree. Most often it is one line of each."""

    ours: range
    theirs: range


class Block(NamedTuple):
    """Consecutive pieces, and their keys run together."""

    pieces: list[Piece]
    stream: bytes


def blocks(ours: Text, theirs: Text, only: Container[bytes] | None = None) -> list[Block]:
    """All stretches in which the texts agree, or `only` those with one of these anchors."""
    found: list[Block] = []
    # By the distance between the two streams, up to where their agreement is known.
    reached: dict[int, int] = {}
    furthest = 0
    for position, start in enumerate(theirs.starts[:-1]):
        anchor = theirs.stream[start : start + ANCHOR]
        if only is not None and anchor not in only:
            continue
        places = ours.anchors.get(anchor, ())
        if len(places) > _MOST_PLACES:  # A rarer line of the block reaches back to this one.
            places = places[:1] if start >= furthest else ()
        key = theirs.keys[theirs.filled[position]]
        for place in places:
            shift = ours.starts[place] - start
            if reached.get(shift, 0) > start or not ours.stream.startswith(key, start + shift):
                continue
            before = list(_meetings(ours, theirs, place, position, -1))
            meetings = [*before[::-1], (place, position)]
            meetings += _meetings(ours, theirs, place, position, 1)
            if len(meetings) > 1:
                first, reached[shift] = (theirs.starts[meetings[n][1]] for n in (0, -1))
                furthest = max(furthest, reached[shift])
                pieces = [
                    Piece(_lines(ours, a, c), _lines(theirs, b, d))
                    for (a, b), (c, d) in pairwise(meetings)
                ]
                found.append(Block(pieces, theirs.stream[first : reached[shift]]))
    return found


def aligned(
    ours: Text, theirs: Text, prefer: Container[int] = (), only: Container[bytes] | None = None
) -> list[Block]:
    """Blocks in which no line stands twice. Of two as long, one with a `prefer`red line wins."""

    def rank(block: Block) -> tuple[int, bool]:
        return -len(block.stream), not any(piece.ours[0] in prefer for piece in block.pieces)

    found, ours_used, theirs_used = [], set[int](), set[int]()
    for block in sorted(blocks(ours, theirs, only), key=rank):
        free = [
            piece
            for piece in block.pieces
            if ours_used.isdisjoint(piece.ours) and theirs_used.isdisjoint(piece.theirs)
        ]
        for piece in free:
            ours_used.update(piece.ours)
            theirs_used.update(piece.theirs)
        if free:
            stream = b"".join(ours.keys[line] for piece in free for line in piece.ours)
            found.append(Block(free, stream))
    return found


def _lines(text: Text, first: int, end: int) -> range:
    return range(text.filled[first], text.filled[end - 1] + 1)


def _meetings(ours: Text, theirs: Text, i: int, j: int, step: int) -> Iterator[tuple[int, int]]:
    """Go forwards or backwards while the texts agree, and yield where both are between lines."""
    a, b = ours.starts, theirs.starts
    shift, done = a[i] - b[j], b[j]
    while True:
        lead = (a[i] - shift - b[j]) * step
        i, j = i + step * (lead <= 0), j + step * (lead >= 0)
        if not (0 <= i < len(a) and 0 <= j < len(b)):
            return
        near = min(a[i] - shift, b[j]) if step > 0 else max(a[i] - shift, b[j])
        low, high = (done, near) if step > 0 else (near, done)
        if ours.stream[low + shift : high + shift] != theirs.stream[low:high]:
            return
        done = near
        if a[i] - shift == b[j]:
            yield i, j
