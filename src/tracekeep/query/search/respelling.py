"""Finding in a text the places that were found in another spelling of it."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

from tracekeep.index.scripts import pieces

_STRETCH = 256


class Respelled:
    """`respell` must treat each letter, with its marks, on its own."""

    def __init__(self, original: str, respell: Callable[[str], str]) -> None:
        self._respell = respell
        self._stretches = [original] if original.isascii() else list(pieces(original, _STRETCH))
        respelled = list(map(respell, self._stretches))
        self.text = "".join(respelled)
        self._starts = [0, *accumulate(map(len, respelled))]
        self._original_starts = [0, *accumulate(map(len, self._stretches))]

    def original_span(self, start: int, end: int) -> tuple[int, int]:
        """From the start of its first letter to the end of its last."""
        return self._letter_at(start)[0], self._letter_at(end - 1)[1]

    def _letter_at(self, at: int) -> tuple[int, int]:
        number = bisect_right(self._starts, at) - 1
        stretch, start = self._stretches[number], self._original_starts[number]
        left = at - self._starts[number]
        if stretch.isascii():
            return start + left, start + left + 1
        for letter in pieces(stretch, 1):
            left -= len(self._respell(letter))
            if left < 0:
                return start, start + len(letter)
            start += len(letter)
        return start, start
