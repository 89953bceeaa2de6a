"""Lines that a change only lays out anew or moves. They are as old as those that it removes."""

from collections.abc import Collection, Iterable

from tracekeep.query.blame.diffs import FileDiff
from tracekeep.query.blame.text import Text, aligned

# A shorter stretch that turns up in another place may well have been written again.
_LEAST_MOVED = 30


class Removed:
    """The lines that a change takes out of one file."""

    def __init__(self, diff: FileDiff) -> None:
        self.diff, self.text = diff, Text(diff.removed_text())


def removed_by(diffs: Iterable[FileDiff]) -> list[Removed]:
    return [Removed(diff) for diff in diffs if diff.old_path]


def carried(
    path: str, after: Text, wanted: Collection[int], removed: list[Removed]
) -> dict[int, tuple[str, int]]:
    """For each such line among the `wanted`, its file and line before the change."""
    found: dict[int, tuple[str, int]] = {}
    anchors = after.anchors_at(wanted, reach=1)
    for each in sorted(removed, key=lambda each: each.diff.path != path):
        is_same_file = each.diff.path == path
        pairs = _in_place(after, each) if is_same_file else {}
        for block in aligned(after, each.text, wanted, anchors):
            weight = sum(after.weight(line) for piece in block.pieces for line in piece.ours)
            for ours, theirs in block.pieces:
                longest = each.diff.removed[max(theirs, key=lambda line: len(each.text.keys[line]))]
                if weight >= _LEAST_MOVED or (is_same_file and _is_near(each, longest, ours[0])):
                    pairs |= {line: longest for line in ours if line not in pairs}
        for line in pairs.keys() & wanted - found.keys():
            found[line] = (each.diff.old_path or "", pairs[line])
    return found


def _in_place(after: Text, removed: Removed) -> dict[int, int]:
    """Hunks whose lines all keep their keys, however short."""
    pairs: dict[int, int] = {}
    done = 0
    for old, new in removed.diff.hunks:
        if removed.text.keys[done : done + len(old)] == after.keys[new.start : new.stop]:
            pairs.update(zip(new, old, strict=False))
        done += len(old)
    return pairs


def _is_near(removed: Removed, old_line: int, line: int) -> bool:
    return any(old_line in old and line in new for old, new in removed.diff.hunks)
