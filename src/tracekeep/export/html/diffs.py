"""An edit as lines of a diff, recognised by the call's arguments and not by the tool's name."""

from difflib import unified_diff
from itertools import islice
from typing import Any

# How tools name the text before and after an edit: `old` and `new`, with one of these endings.
_ENDINGS = ("_string", "Text", "String", "_str")
# Matching lines takes quadratic time at worst.
_MOST_MATCHED_LINES = 1000
_KINDS = {"+": "added", "-": "removed", "@": "hunk", "*": "hunk"}


def diff_of(text: str | None, arguments: Any) -> list[tuple[str, str]]:
    """(added, removed, hunk or same; the line) for each line. Empty if the call is no edit."""
    if text and text.startswith("*** Begin Patch"):
        lines = text.splitlines()
    else:
        edits = arguments.get("edits", [arguments]) if isinstance(arguments, dict) else None
        lines = [line for edit in edits for line in _lines(edit)] if isinstance(edits, list) else []
    return [(_KINDS.get(line[:1], "same"), line) for line in lines]


def _lines(edit: Any) -> list[str]:
    for ending in _ENDINGS if isinstance(edit, dict) else ():
        names = f"old{ending}", f"new{ending}"
        if all(isinstance(edit.get(name), str) for name in names):
            before, after = (edit[name].splitlines() for name in names)
            if len(before) + len(after) > _MOST_MATCHED_LINES:
                return ["@@", *(f"-{line}" for line in before), *(f"+{line}" for line in after)]
            # Past the header, whose line numbers would be those of the excerpt.
            lines = list(islice(unified_diff(before, after, n=len(before), lineterm=""), 3, None))
            return ["@@", *lines] if lines else []
    return []
