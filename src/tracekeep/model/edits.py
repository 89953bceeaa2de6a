"""What a call does to a file, with as much of the content as the call holds."""

from msgspec import Struct
from msgspec.structs import replace

from tracekeep.model.common_lines import common_lines

# The kinds of edit.
CREATE = "create"
CHANGE = "change"
DELETE = "delete"
MOVE = "move"
# The rule of an `rm -r`. It is an edit only of the files that are known to lie in its folder.
FOLDER_REMOVAL = "folder_removal"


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

    def line_counts(self) -> tuple[int, int]:
        """How many lines it is known to add and to remove, without those that it only repeats."""
        added, removed = len(lines_of(self.text or "")), len(lines_of(self.old_text or ""))
        for hunk in self.hunks:
            signs = [line[0] for line in hunk.lines]
            added, removed = added + signs.count("+"), removed + signs.count("-")
        for each in self.replacements:
            old, new = lines_of(each.old), lines_of(each.new)
            kept = len(common_lines(old, new))
            added, removed = added + len(new) - kept, removed + len(old) - kept
        return added, removed


def lines_of(text: str) -> list[str]:
    """As git counts them: only a newline ends a line."""
    return text.removesuffix("\n").split("\n") if text else []
