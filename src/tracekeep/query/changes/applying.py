"""Making an edit to a text, and taking it back. Each gives None where the edit does not fit."""

from collections.abc import Callable

from tracekeep.model.edits import Edit, Hunk, Replacement, lines_of
from tracekeep.runtimes.registry import contents_of

# A patch without line numbers is tried with each of these in turn, as Codex does.
_COMPARISONS: tuple[Callable[[str], str], ...] = (str, str.rstrip, str.strip)


def has_crlf(text: str) -> bool:
    return 0 < text.count("\r\n") == text.count("\n")


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def with_crlf(text: str) -> str:
    return with_lf(text).replace("\n", "\r\n")


def is_whole(edit: Edit) -> bool:
    return edit.text is not None and not edit.appends


def is_opaque(edit: Edit) -> bool:
    """Whether the call does not tell what it made of the content."""
    is_cell = any(not each.old for each in edit.replacements) or edit.path.endswith(".ipynb")
    return (
        not edit.exact and edit.text is None and (is_cell or not (edit.hunks or edit.replacements))
    )


def applied(edit: Edit, text: str | None, runtime: str) -> str | None:
    if is_whole(edit):
        return edit.text
    if text is None or is_opaque(edit):
        return None
    if edit.text is not None:
        return text + edit.text
    for each in edit.replacements:
        if not each.new and not each.old.endswith("\n") and contents_of(runtime).deletes_newlines:
            is_line = f"{each.old}\n" in with_lf(text)
            each = Replacement(each.old + "\n" * is_line, "", each.everywhere)
        if (text := _replaced(text, each)) is None:
            return None
    return _patched(text, edit.hunks) if edit.hunks else text


def may_leave(edit: Edit, after: str) -> bool:
    """Whether the text has what the edit put there."""
    if not edit.exact:
        return True
    new = [each.new for each in edit.replacements[-1:]]
    new += [line[1:] for hunk in edit.hunks for line in hunk.lines if line[0] == "+"]
    after = with_lf(after)
    return after.endswith(with_lf(edit.text or "")) and all(with_lf(each) in after for each in new)


def undone(edit: Edit, after: str, runtime: str) -> str | None:
    """A text that the edit would turn into this one, if there is only one likely text."""
    if is_whole(edit) or is_opaque(edit) or any(each.everywhere for each in edit.replacements):
        return None
    text: str | None = after.removesuffix(edit.text or "")
    for each in reversed(edit.replacements):
        text = text and _replaced(text, Replacement(each.new, each.old))
    if edit.hunks and text is not None:
        if not all(hunk.new for hunk in edit.hunks):
            return None
        text = _patched(text, [hunk.reversed() for hunk in edit.hunks], only_place=True)
    return text if applied(edit, text, runtime) == after else None


def _replaced(text: str, replacement: Replacement) -> str | None:
    old, new = replacement.old, replacement.new
    if has_crlf(text):  # Edit tools keep a file's line endings.
        old, new = with_crlf(old), with_crlf(new)
    count = text.count(old) if old else 0
    return text.replace(old, new) if count == 1 or (count and replacement.everywhere) else None


def _patched(text: str, hunks: list[Hunk], only_place: bool = False) -> str | None:
    lines, result, done = lines_of(text), [], 0
    is_ended = not text or text.endswith("\n")
    for hunk in hunks:
        at = _place(lines, hunk, done, only_place)
        if at is None:
            return None
        result += lines[done:at] + hunk.new
        done = at + len(hunk.old)
        if hunk.start is None or hunk.old_unended or hunk.new_unended:
            is_ended = not hunk.new_unended
    result += lines[done:]
    return "\n".join(result) + "\n" * (is_ended and bool(result))


def _place(lines: list[str], hunk: Hunk, first: int, only_place: bool) -> int | None:
    old = hunk.old
    if not old:
        at = len(lines) if hunk.start is None else hunk.start
        return at if first <= at <= len(lines) else None
    for anchor in hunk.anchors:
        if not (found := _places(lines, [anchor], first, _COMPARISONS)):
            return None
        first = found[0] + 1
    found = _places(lines, old, first, _COMPARISONS if hunk.start is None else (str,))
    if not found or (only_place and len(found) > 1):
        return None
    if (start := hunk.start) is not None:
        return min(found, key=lambda at: abs(at + 1 - start))
    return found[-1 if hunk.at_end else 0]


def _places(
    lines: list[str], wanted: list[str], first: int, ways: tuple[Callable[[str], str], ...]
) -> list[int]:
    for seen_as in ways:
        have, want = list(map(seen_as, lines)), list(map(seen_as, wanted))
        starts = (at for at in range(first, len(have)) if have[at] == want[0])
        if found := [at for at in starts if have[at : at + len(want)] == want]:
            return found
    return []
