"""Finding in a text the places that were found in another spelling of it."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from itertools import accumulate

from tracekeep.index.scripts import may_change, pieces

_STRETCH = 256


class Respelled:
    """`respell` must treat each letter, with its marks, on its own."""

    def __init__(self, original: str, respell: Callable[[str], str]) -> None:
        self._respell = respell
        self._stretches = list(pieces(original, _STRETCH)) if may_change(original) else [original]
        respelled = list(map(respell, self._stretches))
        self.text = "".join(respelled)
        # Whether each character of a stretch is still in its place.
        self._is_aligned = [
            len(new) == len(old) and (not may_change(old) or new == old.lower())
            for old, new in zip(self._stretches, respelled, strict=True)
        ]
        self._letter_ends: dict[int, tuple[list[int], list[int]]] = {}
        self._starts = _offsets(respelled)
        self._original_starts = _offsets(self._stretches)

    def original_span(self, start: int, end: int) -> tuple[int, int]:
        """From the start of its first letter to the end of its last."""
        return self._letter_at(start)[0], self._letter_at(end - 1)[1]

    def _letter_at(self, at: int) -> tuple[int, int]:
        number = bisect_right(self._starts, at) - 1
        start, within = self._original_starts[number], at - self._starts[number]
        if self._is_aligned[number]:
            return start + within, start + within + 1
        if number not in self._letter_ends:
            letters = list(pieces(self._stretches[number], 1))
            self._letter_ends[number] = _offsets(letters), _offsets(map(self._respell, letters))
        old, new = self._letter_ends[number]
        letter = min(bisect_right(new, within), len(old) - 1)
        return start + old[letter - 1], start + old[letter]


def _offsets(texts: Iterable[str]) -> list[int]:
    return [0, *accumulate(map(len, texts))]
