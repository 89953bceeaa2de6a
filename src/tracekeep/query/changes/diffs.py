"""Diffs in git's format."""

import re
from collections.abc import Iterator, Sequence

from tracekeep.model.common_lines import common_lines
from tracekeep.model.edits import Hunk

# A line with its newline, or a number that stands for a line that no trace shows.
Line = str | int
_CONTEXT = 3
_MOST_UNSEEN_LINES = 1_000_000
_UNUSUAL = re.compile(r'["\\\x00-\x1f\x7f]')


def split(text: str | None) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text or "")


def _quoted(path: str) -> str:
    escaped = _UNUSUAL.sub(lambda found: f"\\{ord(found[0]):03o}", path)
    return path if escaped == path and path == path.strip() else f'"{escaped}"'


def file_diff(old: str | None, new: str | None, hunks: str) -> str:
    """A path is None where there is no such file."""
    first, second = _quoted(f"a/{old or new}"), _quoted(f"b/{new or old}")
    lines = [f"diff --git {first} {second}"]
    if old is None or new is None:
        lines.append(f"{'deleted' if old else 'new'} file mode 100644")
    elif old != new:
        lines += [f"rename from {_quoted(old)}", f"rename to {_quoted(new)}"]
    elif not hunks:
        return ""
    if hunks:
        for mark, name in (("---", old and first), ("+++", new and second)):
            lines.append(f"{mark} {name or '/dev/null'}" + "\t" * (" " in (name or "")))
    return "\n".join(lines) + "\n" + hunks


def _marked(old: Sequence[Line], new: Sequence[Line]) -> list[tuple[str, Line]]:
    shorter = min(len(old), len(new))
    head = next((at for at in range(shorter) if old[at] != new[at]), shorter)
    tail = next((at for at in range(shorter - head) if old[~at] != new[~at]), shorter - head)
    left, right = old[head : len(old) - tail], new[head : len(new) - tail]
    marked = [(" ", line) for line in old[:head]]
    old_at = new_at = 0
    for in_old, in_new in [*common_lines(left, right), (len(left), len(right))]:
        marked += [("-", line) for line in left[old_at:in_old]]
        marked += [("+", line) for line in right[new_at:in_new]]
        marked += [(" ", line) for line in left[in_old : in_old + 1]]
        old_at, new_at = in_old + 1, in_new + 1
    return marked + [(" ", line) for line in old[len(old) - tail :]]


def _stretches(marked: list[tuple[str, Line]]) -> Iterator[list[int]]:
    """The changed lines with the known lines around them."""
    stretch: list[int] = []
    for at in (at for at, (mark, _) in enumerate(marked) if mark != " "):
        start, end = at, at + 1
        while start > max(at - _CONTEXT, 0) and isinstance(marked[start - 1][1], str):
            start -= 1
        while end < min(at + 1 + _CONTEXT, len(marked)) and isinstance(marked[end][1], str):
            end += 1
        if stretch and start > stretch[1]:
            yield stretch
            stretch = []
        stretch = [stretch[0] if stretch else start, end]
    if stretch:
        yield stretch


def hunks_between(old: Sequence[Line], new: Sequence[Line]) -> str | None:
    """None if they would have to show a line that is not known."""
    marked, pieces, done, old_at, new_at = _marked(old, new), [], 0, 0, 0
    for start, end in _stretches(marked):
        old_at, new_at, part = old_at + start - done, new_at + start - done, marked[start:end]
        olds, news = (sum(mark != other for mark, _ in part) for other in "+-")
        pieces.append(f"@@ -{old_at + bool(olds)},{olds} +{new_at + bool(news)},{news} @@\n")
        for mark, line in part:
            if isinstance(line, int):
                return None
            is_ended = line.endswith("\n")
            pieces.append(mark + line + ("" if is_ended else "\n\\ No newline at end of file\n"))
        done, old_at, new_at = end, old_at + olds, new_at + news
    return "".join(pieces)


def fragment(old: str, new: str) -> str:
    """A change whose place in its file is not known."""
    lines = (split(text and text.removesuffix("\n") + "\n") for text in (old, new))
    return "".join(f"{mark}{line}" for mark, line in _marked(*lines))


def composed(patches: list[list[Hunk]]) -> str | None:
    """The net hunks of patches with line numbers, to a file of which they show the only parts."""
    old: list[Line] = []
    new: list[Line] = []
    for hunk in (hunk for hunks in patches for hunk in reversed(hunks)):
        if hunk.start is None or not hunk.old or not 0 < hunk.start < _MOST_UNSEEN_LINES:
            return None
        start, end = hunk.start - 1, hunk.start - 1 + len(hunk.old)
        unseen = range(len(old), len(old) + end - len(new))
        old += unseen
        new += unseen
        for have, line in zip(new[start:end], _ended(hunk.old, hunk.old_unended), strict=True):
            if isinstance(have, int):
                old[have] = line
            elif have != line:
                return None
        new[start:end] = _ended(hunk.new, hunk.new_unended)
    return hunks_between(old, new)


def _ended(lines: list[str], unended: bool) -> list[str]:
    return split("".join(f"{line}\n" for line in lines)[: -1 if unended else None])
