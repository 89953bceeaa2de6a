"""Reading patches: Codex's `*** Begin Patch`, and unified diffs."""

import codecs
import re

from tracekeep.model.edits import CHANGE, CREATE, DELETE, MOVE, Edit, Hunk, lines_of

BEGIN_PATCH = "*** Begin Patch"
_HEADER = re.compile(r"\s*\*\*\* (Add File|Update File|Delete File|Move to): *(\S.*?)\s*$").match
_KINDS = {"Add File": CREATE, "Update File": CHANGE, "Delete File": DELETE}
_RANGES = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@").match
_GIT_HEADER = re.compile(r'diff --git ("(?:\\.|[^"\\])*"|\S+) (.+)').match
_NO_FILE = "/dev/null"


def patched(patch: str) -> list[Edit]:
    """The edits of a patch of either kind."""
    return codex_patch(patch) if BEGIN_PATCH in patch[:200] else unified_diff(patch)


def codex_patch(patch: str) -> list[Edit]:
    edits: list[Edit] = []
    bodies: list[list[str]] = []
    for line in lines_of(patch.replace("\r\n", "\n")):
        # Within a change, a line that begins with a space is context, whatever follows.
        is_marker = "*** " in line and not (line[0] == " " and edits and edits[-1].kind != CREATE)
        if is_marker and line.strip() == "*** End Patch":
            break
        if is_marker and (header := _HEADER(line)):
            if header[1] in _KINDS:
                edits.append(Edit(header[2], _KINDS[header[1]]))
                bodies.append([])
            elif edits:
                edits[-1].kind, edits[-1].new_path = MOVE, header[2]
        elif bodies:
            bodies[-1].append(line)
    for edit, body in zip(edits, bodies, strict=True):
        if edit.kind == CREATE:
            edit.text = "".join([f"{line[1:]}\n" for line in body if line.startswith("+")])
        elif edit.kind != DELETE:
            edit.hunks = _codex_hunks(body)
    return edits


def _codex_hunks(body: list[str]) -> list[Hunk]:
    hunks = [hunk := Hunk()]
    for line in body:
        if line.startswith("@@"):
            if hunk.lines:
                hunks.append(hunk := Hunk())
            if line[3:].strip():
                hunk.anchors.append(line[3:])
        elif line.startswith("*** End of File"):
            hunk.at_end = True
        elif line[:1] in " +-" and (line or hunk.lines):
            hunk.lines.append(line or " ")
    return [each for each in hunks if each.lines]


def unified_diff(diff: str, strip: int | None = None) -> list[Edit]:
    """Paths lose `strip` leading folders, or by default git's `a/` and `b/`."""
    lines, position = lines_of(diff), 0
    edits: list[Edit] = []
    # The edit that a `diff --git` line began, until its first hunk.
    begun: Edit | None = None
    while position < len(lines):
        line, position = lines[position].removesuffix("\r"), position + 1
        if header := _GIT_HEADER(line):
            edits.append(begun := Edit(_path(_old_of_two(header), strip)))
        elif line.startswith("--- ") and "".join(lines[position : position + 1])[:4] == "+++ ":
            old, new = _path(line[4:], strip), _path(lines[position][4:], strip)
            if begun is None:
                edits.append(begun := Edit(new))
            if begun.kind != MOVE:
                begun.path = old if new == _NO_FILE else new
                begun.kind = (
                    CREATE if old == _NO_FILE else DELETE if new == _NO_FILE else begun.kind
                )
            position, begun = position + 1, None
        elif line.startswith("@@") and edits:
            hunk, position = hunk_at(lines, position - 1)
            edits[-1].hunks.append(hunk)
        elif begun is not None:
            _read_git_line(begun, line)
    return [_whole(edit) for edit in edits if edit.path]


def hunks_of(diff: str) -> list[Hunk]:
    """The hunks of one file's diff, which need have no header."""
    lines, position, hunks = lines_of(diff), 0, []
    while position < len(lines):
        if lines[position].startswith("@@"):
            hunk, position = hunk_at(lines, position)
            hunks.append(hunk)
        else:
            position += 1
    return hunks


def hunk_at(lines: list[str], position: int) -> tuple[Hunk, int]:
    """The hunk whose `@@` line is there, and where it ends. Models often miscount its lines."""
    ranges = _RANGES(lines[position])
    hunk = Hunk(start=int(ranges[1]) if ranges else None)
    old, new = (int(ranges[2] or 1), int(ranges[3] or 1)) if ranges else (0, 0)
    for position in range(position + 1, len(lines) + 1):  # noqa: B020
        if position == len(lines):
            break
        line = lines[position]
        mark, is_counted = line[:1], old > 0 or new > 0
        if mark == "\\" and hunk.lines:
            hunk.old_unended |= hunk.lines[-1][0] != "+"
            hunk.new_unended |= hunk.lines[-1][0] != "-"
            continue
        if mark not in " +-" or (not is_counted and line in ("", "-- ")):
            break
        if line.startswith("--- ") and _opens_a_file(
            lines[position + 1 : position + 3], is_counted
        ):
            break
        hunk.lines.append(line or " ")
        old, new = old - (mark != "+"), new - (mark != "-")
    return hunk, position


def _opens_a_file(following: list[str], is_counted: bool) -> bool:
    marks = [line[:3] for line in following]
    return marks[:1] == ["+++"] and (not is_counted or marks[1:] == ["@@ "])


def _read_git_line(edit: Edit, line: str) -> None:
    if line.startswith("new file mode"):
        edit.kind = CREATE
    elif line.startswith("deleted file mode"):
        edit.kind = DELETE
    elif line.startswith("rename from "):
        edit.path = _path(line.removeprefix("rename from "), 0)
    elif line.startswith("rename to "):
        edit.kind, edit.new_path = MOVE, _path(line.removeprefix("rename to "), 0)
    elif line.startswith("copy to "):
        edit.kind, edit.path, edit.exact = CREATE, _path(line.removeprefix("copy to "), 0), False
    elif line.startswith(("Binary files", "GIT binary patch")):
        edit.exact = False


def _old_of_two(header: re.Match[str]) -> str:
    """Git does not quote spaces, but names the same file twice unless later lines say more."""
    both = f"{header[1]} {header[2]}"
    return header[1] if both.startswith('"') else both[: len(both) // 2]


def _path(written: str, strip: int | None) -> str:
    path = written.partition("\t")[0].rstrip()
    if len(path) > 1 and path[0] == path[-1] == '"':
        path = _unescaped(path[1:-1])
    if path == _NO_FILE:
        return path
    if strip is None:
        return path[2:] if path.startswith(("a/", "b/")) else path
    return path.split("/", strip)[-1]


def _unescaped(path: str) -> str:
    escape = re.compile(rb'\\(?:[0-3][0-7]{2}|[abtnvfr"\\])')
    raw = escape.sub(lambda found: codecs.escape_decode(found[0])[0], path.encode())
    return raw.decode(errors="replace")


def _whole(edit: Edit) -> Edit:
    """A new or deleted file's hunk is all of its text."""
    if edit.exact and edit.kind == CREATE:
        edit.text = "".join([_joined(hunk.new, hunk.new_unended) for hunk in edit.hunks])
        edit.hunks = []
    elif edit.hunks and edit.kind == DELETE:
        edit.old_text = "".join([_joined(hunk.old, hunk.old_unended) for hunk in edit.hunks])
        edit.hunks = []
    return edit


def _joined(lines: list[str], is_unended: bool) -> str:
    return "\n".join(lines) + ("" if is_unended or not lines else "\n")
