"""Edits that are written as a `<<<<<<< SEARCH` block and its replacement."""

import re
from collections.abc import Iterator

from tracekeep.model.edits import Replacement

# The opening line and the dividing one, as groups, and the closing line.
_MARKS = r"(<{5,9} SEARCH>?)|(={5,9})|>{5,9} REPLACE"


def blocks_in(text: str, marks: str = _MARKS) -> Iterator[tuple[str, Replacement]]:
    """Each whole block, after the text that stands between it and the one before."""
    opening: re.Match[str] | None = None
    divider: re.Match[str] | None = None
    done = 0
    for mark in re.finditer(rf"^(?:{marks})[ \t\r]*$\n?", text, re.M):
        if mark[1]:
            opening, divider = mark, None
        elif mark[2]:
            divider = divider or mark
        elif opening and divider:
            old, new = text[opening.end() : divider.start()], text[divider.end() : mark.start()]
            yield text[done : opening.start()], Replacement(old, new)
            opening, done = None, mark.end()
