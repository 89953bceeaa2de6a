"""Stored text as HTML, and edits as diffs. Nothing else turns it into markup."""

import html
import re
from difflib import unified_diff
from functools import cache
from itertools import islice
from typing import Any

from markdown_it import MarkdownIt
from markupsafe import Markup

from tracekeep import wording
from tracekeep.control_codes import plain
from tracekeep.query.reading.transcript import Item

_MASKS = re.compile(r"\[masked:[a-z0-9.-]+\]")
_WEB_LINK = re.compile("https?://", re.IGNORECASE).match
_RECORDS_SHOWN = 3
# How tools name the text before and after an edit: `old` and `new`, with one of these endings.
_ENDINGS = ("_string", "Text", "String", "_str")
# Matching lines takes quadratic time at worst.
_MOST_MATCHED_LINES = 1000
_KINDS = {"+": "added", "-": "removed", "@": "hunk", "*": "hunk"}


def escaped(text: str) -> str:
    """With its control characters spelled out, and what was masked highlighted."""
    safe = html.escape(plain(text))
    return _MASKS.sub(r"<mark>\g<0></mark>", safe) if "[masked:" in safe else safe


def verbatim(text: str) -> Markup:
    return Markup(escaped(text))


@cache
def _markdown() -> MarkdownIt:
    parser = MarkdownIt("js-default", {"breaks": True}).disable(["image", "reference"])
    parser.validateLink = lambda url: bool(_WEB_LINK(url))  # type: ignore[method-assign]
    return parser


def prose(text: str) -> Markup:
    """Markdown without its HTML and images, and with links only to the web."""
    if len(text) > wording.LONGEST_PROSE:
        return Markup(f"<pre>{escaped(text)}</pre>")
    # A content security policy allows no style attribute, which is how a column is aligned.
    page = _markdown().render(plain(text)).replace(' style="text-align:', ' align="')
    return Markup(page.replace("<a href=", '<a rel="noopener noreferrer nofollow" href='))


def badges(item: Item, served: bool) -> Markup:
    """An Item's badges and Records: only numbers and our own words, and too many for a template."""
    pieces = [
        f'<span class="badge{" failed" if note == "failed" else ""}">{note}</span>'
        for note in wording.notes(item, shows_images=served)
    ]
    pieces.append('<span class="records">')
    for record in item.record_ids[:_RECORDS_SHOWN]:
        evidence = f'"/items/{item.item_id}#r{record}" title="Evidence"'
        target = evidence if served else f'"#i{item.item_id}"'
        pieces.append(f'<a class="record" href={target}>#{record}</a>')
    return Markup("".join(pieces) + "</span>")


def diff_of(text: str | None, arguments: Any) -> list[tuple[str, str]]:
    """Each line with its kind. Empty if the arguments are no edit's, whatever the tool's name."""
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
