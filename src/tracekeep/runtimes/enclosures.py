"""Parts a prompt from the tagged text that an editor or a runtime put before and after it."""

import re
from collections.abc import Mapping

from tracekeep.runtimes.markers import Marker

_SPACE = re.compile(r"\s*").match


class Enclosures:
    def __init__(self, markers: Mapping[str, Marker]) -> None:
        """Each key is how a tag opens, such as `<note>` or `<file name=`."""
        self._markers = markers
        self._ends = {start: "</" + re.split("[ >]", start[1:])[0] + ">" for start in markers}
        self._opening = re.compile("|".join(map(re.escape, markers))).match

    def part(self, text: str) -> tuple[list[tuple[Marker, str]], str]:
        """Return the enclosures and the rest. A tag within a sentence is part of the sentence."""
        before, after = [], []
        start, end = _past_space(text, 0), len(text.rstrip())
        while opening := self._opening(text, start):
            closing = self._ends[opening[0]]
            if (stop := text.find(closing, start)) < 0:
                break
            stop += len(closing)
            before.append((self._markers[opening[0]], text[start:stop]))
            start = _past_space(text, stop)
        while last := self._last(text, start, end):
            marker, position = last
            after.append((marker, text[position + 1 : end]))
            end = position
            while end > start and text[end - 1].isspace():
                end -= 1
        return (before + after[::-1], text[start:end]) if before or after else ([], text)

    def _last(self, text: str, start: int, end: int) -> tuple[Marker, int] | None:
        """The enclosure that ends the text, and the place of the line break before it."""
        for opening, closing in self._ends.items():
            if text.endswith(closing, start, end):
                position = text.rfind(f"\n{opening}", start, end)
                if position >= 0 and text.find(closing, position) == end - len(closing):
                    return self._markers[opening], position
        return None


def _past_space(text: str, position: int) -> int:
    space = _SPACE(text, position)
    return space.end() if space else position
