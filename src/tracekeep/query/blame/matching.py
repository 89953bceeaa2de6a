"""Finding one edit in a version of a file."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tracekeep.query.blame.passages import Passage
from tracekeep.query.blame.text import ANCHOR, Block, Piece, Text, aligned, blocks

_MOST_REPEATS = 1000


class Margins(NamedTuple):
    """How many blank lines the edit wrote above a line, and below it."""

    above: int = 0
    below: int = 0


Lines = dict[int, Margins]


class Match(NamedTuple):
    """Lines of the file that the edit changed, in one stretch that it agrees with."""

    lines: Lines
    # Of the whole stretch, with the lines that the edit only names around its change.
    weight: int
    stream: bytes


class Sought:
    """Lines of a file, and a quick test that rules out most edits."""

    def __init__(self, file: Text, lines: set[int]) -> None:
        self._file, self.lines = file, lines
        self.keys = {file.keys[line] for line in lines} - {b""}
        self._long_keys = [key for key in self.keys if len(key) >= ANCHOR]
        self._anchors = file.anchors_at(lines, reach=2)

    def may_be_in(self, passage: Passage) -> bool:
        if passage.is_cut and passage.new.stream in self._file.stream:
            return True
        if self._anchors.isdisjoint(passage.new.anchors):
            return False
        added = [passage.new.keys[line] for line in sorted(passage.added)]
        stream = b"".join(added)
        return not self.keys.isdisjoint(added) or any(key in stream for key in self._long_keys)


def matches(
    file: Text, passage: Text, changed: set[int], wanted: Collection[int], *, repeats: bool = False
) -> Iterator[Match]:
    """`changed` are lines of the passage."""
    found = blocks(file, passage) if repeats else aligned(file, passage, wanted)
    for block in found:
        if lines := _changed_lines(file, passage, changed, block):
            weight = sum(file.weight(line) for piece in block.pieces for line in piece.ours)
            yield Match(lines, weight, block.stream)


def _changed_lines(file: Text, passage: Text, changed: set[int], block: Block) -> Lines:
    lines: Lines = {}
    for ours, theirs in block.pieces:
        if not changed.isdisjoint(theirs):
            lines |= with_margins(file, ours, passage, theirs, changed)
    return lines


def with_margins(
    file: Text, ours: Sequence[int], passage: Text, theirs: Sequence[int], changed: set[int]
) -> Lines:
    """The lines, and the lone brackets and quotes that the edit wrote beside them."""
    lines, blanks = list(ours), []
    for step, end in ((-1, 0), (1, -1)):
        written = [line for line in passage.beside(theirs[end], step) if line in changed]
        blanks.append(sum(map(passage.is_blank, written)))
        marks = [line for line in file.beside(ours[end], step) if not file.is_blank(line)]
        lines += marks[: len(written) - blanks[-1]]
    above, below = blanks
    found = dict.fromkeys(lines, Margins())
    found[ours[0]] = Margins(above, 0)
    found[ours[-1]] = Margins(found[ours[-1]].above, below)
    return found


def replacements(file: Text, passage: Passage) -> Iterator[tuple[Lines, bytes]]:
    """Wherever the new text stands, even inside a line: its lines, and their keys once undone."""
    old, new, end = passage.old.stream, passage.new, 0
    for _ in range(_MOST_REPEATS):
        if new.stream in (b"", old) or (start := file.stream.find(new.stream, end)) < 0:
            return
        end, lines = start + len(new.stream), Lines()
        for line in passage.added.intersection(new.filled):
            ours = file.lines_at(*(start + at for at in new.span([line])))
            lines |= with_margins(file, ours, new, [line], passage.added)
        first, last = file.span(file.lines_at(start, end))
        yield lines, file.stream[first:start] + old + file.stream[end:last]


def repeated(text: Text, earlier: Text) -> set[int]:
    """The lines of a text that an earlier one has too."""
    pieces = [piece for block in aligned(text, earlier) for piece in block.pieces]
    found, used = {line for piece in pieces for line in piece.ours}, set[int]()
    # Stands after the last line and before the first, for the blank lines at both ends.
    ends = Piece(range(len(text.keys), -2, -1), range(len(earlier.keys), -2, -1))
    for step, end in ((1, -1), (-1, 0)):
        for ours, theirs in (*pieces, ends):
            free = [line for line in earlier.beside(theirs[end], step) if line not in used]
            for here, there in zip(text.beside(ours[end], step), free, strict=False):
                found.add(here)
                used.add(there)
    return found
