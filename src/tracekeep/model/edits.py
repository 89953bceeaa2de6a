"""What a call does to a file, with as much of the content as the call holds."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

# The kinds of edit.
CREATE = "create"
CHANGE = "change"
DELETE = "delete"
MOVE = "move"
# The rule of an `rm -r`. It is an edit only of the files that are known to lie in its folder.
FOLDER_REMOVAL = "folder_removal"

# An exact comparison takes a step for each line of one side, on a number with a bit for each of
# the other.
_MOST_LINES_COMPARED = 5000


class Replacement(Struct, gc=False):
    old: str
    new: str
    everywhere: bool = False


class Hunk(Struct, gc=False):
    # Each begins with " ", "+" or "-", and has no newline.
    lines: list[str] = []
    # Lines to find first, in order, in a patch that has no line numbers.
    anchors: list[str] = []
    # Its first old line, from 1. If it has no old lines, the line after which the new ones go.
    start: int | None = None
    at_end: bool = False
    # Whether the file ends here without a newline, before and after.
    old_unended: bool = False
    new_unended: bool = False

    @property
    def old(self) -> list[str]:
        return [line[1:] for line in self.lines if line[0] != "+"]

    @property
    def new(self) -> list[str]:
        return [line[1:] for line in self.lines if line[0] != "-"]

    def reversed(self) -> "Hunk":
        """The hunk that takes this one back, at about the same line."""
        lines = [{"+": "-", "-": "+"}.get(line[0], " ") + line[1:] for line in self.lines]
        return replace(
            self, lines=lines, old_unended=self.new_unended, new_unended=self.old_unended
        )


class Edit(Struct, gc=False):
    path: str
    kind: str = CHANGE
    new_path: str | None = None
    # The whole new content, or what is added at the end if it `appends`.
    text: str | None = None
    appends: bool = False
    # Applied in order.
    replacements: list[Replacement] = []
    hunks: list[Hunk] = []
    # Whether this is all that happened to the file, to the letter.
    exact: bool = True
    # The content of a file that is deleted, if the call holds it.
    old_text: str | None = None
    # Whether its call goes on to run something that may change the file unseen.
    is_followed: bool = False

    def changed_lines(self) -> tuple[list[str], list[str]]:
        """The lines that it is known to add and to remove, without those that it only repeats."""
        added, removed = lines_of(self.text or ""), lines_of(self.old_text or "")
        for hunk in self.hunks:
            added += [line[1:] for line in hunk.lines if line[0] == "+"]
            removed += [line[1:] for line in hunk.lines if line[0] == "-"]
        for each in self.replacements:
            new, old = _difference(lines_of(each.new), lines_of(each.old))
            added += new
            removed += old
        return added, removed


def lines_of(text: str) -> list[str]:
    """As git counts them: only a newline ends a line."""
    return text.removesuffix("\n").split("\n") if text else []


def _difference(new: list[str], old: list[str]) -> tuple[list[str], list[str]]:
    """The lines of each side that are not in a longest subsequence of both."""
    if set(new).isdisjoint(old):
        return new, old
    if max(len(new), len(old)) > _MOST_LINES_COMPARED:
        return [*(Counter(new) - Counter(old)).elements()], [
            *(Counter(old) - Counter(new)).elements()
        ]
    # Hyyrö's bit-parallel method: `difflib` is many times slower, and its result is not minimal.
    places: dict[str, int] = {}
    for position, line in enumerate(old):
        places[line] = places.get(line, 0) | 1 << position
    rows = [row := (1 << len(old)) - 1]
    for line in new:
        if matched := row & places.get(line, 0):
            row = ((row + matched) | (row - matched)) & rows[0]
        rows.append(row)
    added, removed, in_new, in_old = [], [], len(new), len(old)
    while in_new and in_old:
        if new[in_new - 1] == old[in_old - 1]:
            in_new, in_old = in_new - 1, in_old - 1
        elif rows[in_new] >> (in_old - 1) & 1:
            in_old -= 1
            removed.append(old[in_old])
        else:
            in_new -= 1
            added.append(new[in_new])
    return new[:in_new] + added[::-1], old[:in_old] + removed[::-1]
