"""The lines that two texts share. `difflib` can take cubic time, and its result is not minimal."""

from collections import Counter
from collections.abc import Hashable, Sequence

# The comparison keeps a bit for each pair of lines.
_MOST_PAIRS = 5000**2

Lines = Sequence[Hashable]


def common_lines(old: Lines, new: Lines) -> list[tuple[int, int]]:
    """Their places in both, in order. They are as many as can be, unless both texts are long."""
    if set(old).isdisjoint(new):
        return []
    if len(old) * len(new) <= _MOST_PAIRS:
        return _longest(old, new)
    in_old, in_new = _middle(old, new)
    later = common_lines(old[in_old:], new[in_new:])
    return common_lines(old[:in_old], new[:in_new]) + [(a + in_old, b + in_new) for a, b in later]


def _middle(old: Lines, new: Lines) -> tuple[int, int]:
    """Where to cut both: if possible, at a line that each has once."""
    old_counts, new_counts = Counter(old), Counter(new)
    for at in range(len(new) // 2, len(new) * 3 // 4):
        if old_counts[new[at]] == new_counts[new[at]] == 1:
            return old.index(new[at]), at
    return len(old) // 2, len(new) // 2


def _longest(old: Lines, new: Lines) -> list[tuple[int, int]]:
    """Hyyrö's bit-parallel method."""
    places: dict[Hashable, int] = {}
    wanted = set(new)
    for position, line in enumerate(old):
        if line in wanted:
            places[line] = places.get(line, 0) | 1 << position
    rows = [row := (1 << len(old)) - 1]
    for line in new:
        if matched := row & places.get(line, 0):
            row = ((row + matched) | (row - matched)) & rows[0]
        rows.append(row)
    pairs, in_old, in_new = [], len(old), len(new)
    while in_old and in_new:
        if new[in_new - 1] == old[in_old - 1]:
            in_old, in_new = in_old - 1, in_new - 1
            pairs.append((in_old, in_new))
        elif rows[in_new] >> (in_old - 1) & 1:
            in_old -= 1
        else:
            in_new -= 1
    return pairs[::-1]
