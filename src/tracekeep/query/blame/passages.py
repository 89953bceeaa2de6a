"""What an edit says that a file held before it and after it."""

from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from functools import cached_property
from itertools import takewhile
from operator import eq

from tracekeep.model.edits import Edit
from tracekeep.query.blame.text import Text


class Passage:
    """Consecutive lines, before and after. Some may be there only to say where the rest go."""

    def __init__(self, old: str, new: str, *, is_cut: bool = False, repeats: bool = False) -> None:
        self.old, self.new = (Text(each.encode(errors="replace")) for each in (old, new))
        # Whether it may begin and end inside a line, and whether it applies wherever it fits.
        self.is_cut, self.repeats = is_cut, repeats

    @cached_property
    def added(self) -> set[int]:
        return set(range(len(self.new.keys))) - {new for _, new in self._kept}

    @cached_property
    def removed(self) -> set[int]:
        return set(range(len(self.old.keys))) - {old for old, _ in self._kept}

    @cached_property
    def _kept(self) -> list[tuple[int, int]]:
        """A line that was only laid out anew is kept."""
        old, new = self.old.keys, self.new.keys
        # The ends first, so that an inserted blank line stays on the side where it was written.
        head = _shared(old, new)
        tail = _shared(old[head:][::-1], new[head:][::-1])
        middles = old[head : len(old) - tail], new[head : len(new) - tail]
        same = SequenceMatcher(None, *middles).get_matching_blocks() if all(middles) else []
        runs = [(0, 0, head), *((a + head, b + head, count) for a, b, count in same)]
        runs.append((len(old) - tail, len(new) - tail, tail))
        return [(a + n, b + n) for a, b, count in runs for n in range(count)]


def _shared(old: list[bytes], new: list[bytes]) -> int:
    return sum(takewhile(bool, map(eq, old, new)))


def passages_of(edit: Edit, shown: Callable[[str], str] = str) -> Iterator[Passage]:
    """`shown` masks a text."""
    if edit.text or edit.old_text:
        yield Passage(shown(edit.old_text or ""), shown(edit.text or ""))
    for hunk in edit.hunks:
        old, new = ("".join(f"{line}\n" for line in side) for side in (hunk.old, hunk.new))
        yield Passage(shown(old), shown(new))
    for each in edit.replacements:
        yield Passage(shown(each.old), shown(each.new), is_cut=True, repeats=each.everywhere)
