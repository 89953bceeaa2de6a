"""What Cline's tools show of files, and do to them."""

from typing import Any

from tracekeep.model.edits import Edit, Hunk, Replacement
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.content import whole_number
from tracekeep.runtimes.contents import Contents, Line, Sight, numbered
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.edits.arguments import stated_edits
from tracekeep.runtimes.edits.blocks import blocks_in
from tracekeep.runtimes.edits.patches import patched

_MARKS = r"([-<]{3,} SEARCH>?)|(={3,})|[+>]{3,} REPLACE>?"


class ClineContents(Contents):
    def whole_read(self, arguments: Any, output: str, line: Line) -> Sight | None:
        read = numbered(output, r" *(\d+) \| (.*)")
        return read.sight() if read and read.seems_whole(arguments) else None


def blocks(arguments: Any) -> list[Edit]:
    """The extension shows pairs of texts, a patch or the whole new file in the same way."""
    path, text = string_at(arguments, "path"), string_at(arguments, "content")
    if not path or text is None:
        return [Edit(path, exact=False)] if path else []
    if text.startswith("*** Begin Patch"):
        return patched(text)
    if pairs := [pair for _, pair in blocks_in(text, _MARKS)]:
        return [Edit(path, replacements=pairs)]
    return [Edit(path, replacements=[Replacement("", text)], exact=False)]


def editor(arguments: Any) -> list[Edit]:
    """It inserts before a line, replaces a text, or else creates the file."""
    path, new = string_at(arguments, "path"), string_at(arguments, "new_text")
    if not path or new is None:
        return []
    if before := whole_number(arguments.get("insert_line")):
        return [
            Edit(path, hunks=[Hunk([f"+{each}" for each in new.split("\n")], start=before - 1)])
        ]
    old = string_at(arguments, "old_text") or ""
    return stated_edits(forms.REPLACE, {"path": path, "old_text": old, "new_text": new})
