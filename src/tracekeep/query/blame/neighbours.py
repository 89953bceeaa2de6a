"""Lines too short to be evidence, which take their neighbours' answer."""

from collections.abc import Iterator
from itertools import groupby

from tracekeep.query.blame.claims import NEIGHBOUR, Claim
from tracekeep.query.blame.text import Text
from tracekeep.query.blame.tracing import Traced

# Such as `}` and `end`.
_SHORT = 4


def with_neighbours(text: Text, traced: dict[int, Traced]) -> dict[int, Traced]:
    found = dict(traced)
    for lines in _runs([line for line in sorted(traced) if not text.keys[line]]):
        above, below = traced.get(lines[0] - 1), traced.get(lines[-1] + 1)
        blanks = [line for line in lines if text.is_blank(line)]
        # Git cannot tell which of two blank lines is the new one, but the edit says.
        if below and below.claim and (count := below.claim.margins.above):
            found |= dict.fromkeys(blanks[-count:], below)
        if above and above.claim:
            found |= dict.fromkeys(blanks[: above.claim.margins.below], above)
        # A formatter may have put a closing bracket on a line of its own.
        for line in range(lines[0], blanks[0] if blanks else lines[-1] + 1):
            if above and text.raw[line].lstrip().startswith(b")") and not found[line].claim:
                found[line] = _beside(above)
    short = [n for n in sorted(found) if not found[n].claim and len(text.keys[n]) <= _SHORT]
    for lines in _runs(short):
        sides = [found[line] for line in (lines[0] - 1, lines[-1] + 1) if line in found]
        sessions = {side.claim and side.claim.edit.session_id for side in sides}
        is_inside = lines[0] > 0 and lines[-1] + 1 < len(text.keys)
        is_enclosed = len(sides) == 2 or (is_inside and all(map(text.is_blank, lines)))
        if len(sessions) == 1 and None not in sessions and is_enclosed:
            found |= dict.fromkeys(lines, _beside(sides[0]))
    return found


def _beside(other: Traced) -> Traced:
    return Traced(other.commit, other.claim and Claim(other.claim.edit, NEIGHBOUR, is_strong=False))


def _runs(lines: list[int]) -> Iterator[list[int]]:
    for _, group in groupby(enumerate(lines), lambda entry: entry[1] - entry[0]):
        yield [line for _, line in group]
