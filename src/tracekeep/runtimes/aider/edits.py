"""The edits that a reply proposes, in each of Aider's edit formats."""

import re
from collections import defaultdict
from typing import Any

from tracekeep.model.edits import Replacement
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.edits.blocks import blocks_in

_is_fence = re.compile(r"```|</?(?:source|code|pre|codeblock|sourcecode)>").match
_DIFF = re.compile(r"^```diff\n(--- .*\n\+\+\+ .*\n(?:[-+ @\\].*\n|\n)*+)```", re.M)
_DIFF_FILE = re.compile(r"^(?=--- .*\n\+\+\+ )", re.M)


def _path_in(line: str) -> str:
    """Models dress a file's name as a heading or as code."""
    return line.strip().lstrip("#").strip(" :`*").replace("\\", "/")


def blocks_by_file(reply: str) -> dict[str, list[Replacement]]:
    """A block with no name before it is for the same file as the one before."""
    found, path = defaultdict(list), ""
    for before, block in blocks_in(reply):
        lines = (each for each in before.split("\n")[:-4:-1] if not _is_fence(each))
        names = (name for name in map(_path_in, lines) if name and ("." in name or " " not in name))
        name = next(names, path)
        path = path if name.endswith(".") else name
        found[path].append(block)
    return found


def block_edit(path: str, blocks: list[Replacement], is_new: bool) -> tuple[str, dict[str, Any]]:
    """The form and arguments of a call. To search for nothing is to append to the file."""
    if not is_new and not any(each.old.strip() for each in blocks):
        text = "".join(each.new for each in blocks)
        return forms.EDITOR, {"command": "append", "path": path, "text": text}
    pairs = [{"old_text": each.old, "new_text": each.new} for each in blocks]
    return forms.REPLACE, {"path": path, "edits": pairs}


def edit_of(path: str, reply: str, is_new: bool) -> tuple[str, dict[str, Any]]:
    """The same for a file that Aider says it has edited, whatever the format."""
    wanted = path.replace("\\", "/")
    if by_file := blocks_by_file(reply):
        name = wanted.rpartition("/")[2]
        blocks = by_file.get(wanted) or by_file.get(name) or by_file.get(f"./{wanted}")
        return block_edit(path, blocks, is_new) if blocks else (forms.REPLACE, {"path": path})
    if hunks := _hunks(wanted, reply):
        return forms.REPLACE, {"path": path, "edits": hunks}
    return forms.WRITE, {"path": path} | _whole_file(wanted, reply)


def _hunks(path: str, reply: str) -> list[dict[str, str]]:
    """Aider's diffs have no line numbers, so each hunk is a text and its replacement."""
    found = []
    for diff in (each for fenced in _DIFF.finditer(reply) for each in _DIFF_FILE.split(fenced[1])):
        named, _, body = diff.partition("\n+++ ")[2].partition("\n")
        if named.strip() in (path, f"b/{path}"):
            for hunk in filter(None, re.split(r"(?m)^@@.*\n", body)):
                lines = hunk.split("\n")[:-1]
                old, new = ("".join(f"{e[1:]}\n" for e in lines if e[:1] != s) for s in "+-")
                found.append({"old_text": old, "new_text": new})
    return found


def _whole_file(path: str, reply: str) -> dict[str, str]:
    """The last listing that stands under the file's name."""
    lines, found, names = reply.split("\n"), {}, (path, path.rpartition("/")[2])
    for at, line in enumerate(lines):
        if at and _is_fence(line) and _path_in(lines[at - 1]) in names:
            closing = "`" * (len(line) - len(line.lstrip("`"))) or f"</{line[1:]}"
            ends = (end for end in range(at + 1, len(lines)) if lines[end].startswith(closing))
            listing = lines[at + 1 : next(ends, len(lines))]
            found = {"content": "".join(f"{each}\n" for each in listing)}
    return found
