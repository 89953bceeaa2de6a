"""Stored text as HTML, and edits as diffs. Nothing else turns it into markup."""

import html
import re
from difflib import unified_diff
from functools import cache
from itertools import islice
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from tracekeep import wording
from tracekeep.control_codes import plain
from tracekeep.export.html.code import language_of, pieces
from tracekeep.model import roles
from tracekeep.query.reading.transcript import Item

_MASKS = re.compile(r"\[masked:[a-z0-9.-]+\]")
_WEB_LINK = re.compile("https?://", re.IGNORECASE).match
# As Codex links to a file: a path, which may have a drive before it and a line after it.
_FILE_LINK = re.compile(r"(?!//)(?=.*[./%])(?:file://|[A-Za-z]:)?[^:]*(?::[\d-]+)*").fullmatch
# A page may have many, and colouring takes milliseconds for each thousand characters.
_LONGEST_COLOURED_FENCE = 4000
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


def coloured(code: str, language: str) -> Markup:
    # A mask is highlighted as a whole, which it could not be in pieces.
    found = pieces(plain(code), "" if "[masked:" in code else language)
    spans = (
        f'<i class="{kind}">{escaped(text)}</i>' if kind else escaped(text) for kind, text in found
    )
    return Markup("".join(spans))


def _fenced(code: str, language: str) -> str:
    return str(coloured(code, language)) if len(code) <= _LONGEST_COLOURED_FENCE else escaped(code)


@cache
def _markdown() -> MarkdownIt:
    options = {"breaks": True, "highlight": lambda code, language, _: _fenced(code, language)}
    parser = MarkdownIt("js-default", options).disable(["image", "reference"])
    parser.validateLink = lambda url: bool(_WEB_LINK(url) or _FILE_LINK(url))  # type: ignore[method-assign]
    parser.core.ruler.push("link_targets", lambda state: _retarget(state.tokens))
    return parser


def _retarget(blocks: list[Token]) -> None:
    """A link to a file leads nowhere, and shows the path when it is pointed at."""
    tag = "a"
    for token in (token for block in blocks for token in block.children or ()):
        if token.type == "link_open":
            url = str(token.attrs["href"])
            if _WEB_LINK(url):
                tag, token.attrs = "a", {"rel": "noopener noreferrer nofollow", **token.attrs}
            else:
                tag, token.attrs = "span", {"class": "file", "title": plain(unquote(url))}
        if token.type in ("link_open", "link_close"):
            token.tag = tag


def prose(text: str) -> Markup:
    """Markdown without its HTML and images, and with links only to the web."""
    if len(text) > wording.LONGEST_PROSE:
        return Markup(f"<pre>{escaped(text)}</pre>")
    # A content security policy allows no style attribute, which is how a column is aligned.
    return Markup(_markdown().render(plain(text)).replace(' style="text-align:', ' align="'))


def badges(item: Item, served: bool) -> Markup:
    """An Item's badges and Records: only numbers and our own words, and too many for a template."""
    parts = [
        f'<span class="badge{" failed" if note == "failed" else ""}">{note}</span>'
        for note in wording.notes(item, shows_images=served)
    ]
    parts.append('<span class="records">')
    for record in item.record_ids[:_RECORDS_SHOWN]:
        evidence = f'"/items/{item.item_id}#r{record}" title="Evidence"'
        target = evidence if served else f'"#i{item.item_id}"'
        parts.append(f'<a class="record" href={target}>#{record}</a>')
    return Markup("".join(parts) + "</span>")


def code_of(item: Item, arguments: Any) -> tuple[str, str] | None:
    """A command, or the content of a file that is written whole, with its language."""
    if item.role == roles.SHELL_CALL:
        return item.text or "", "bash"
    if isinstance(arguments, dict) and isinstance(content := arguments.get("content"), str):
        others = [value for name, value in arguments.items() if name != "content"]
        if len(others) == 1 and isinstance(others[0], str) and content:
            return content, language_of(others[0])
    return None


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
