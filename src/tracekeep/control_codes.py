"""Stored text is data: it never gets to drive a terminal or to reorder a page."""

import re

# Not compiled here, since every command imports this and most never need them.
_CONTROLS = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_COLOURS = r"\x1b\[[0-9;]*[mK]"
_MARKUP = r"[\\`*_\[\]<>&|~$]"
# What follows the escape character in any code for a terminal: a colour, or a move of the cursor.
TERMINAL_CODE = r"\[[0-9;?]*[A-Za-z]"


def escape_controls(text: str) -> str:
    """Spell out control characters, keeping newlines and tabs."""
    if text.isprintable():
        return text
    return re.sub(_CONTROLS, lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """The same, where the text must not be able to add lines of its own."""
    return escape_controls(text).replace("\n", "\\n")


def plain(text: str) -> str:
    """The same, for a document, where a terminal's colours are only noise."""
    return escape_controls(re.sub(_COLOURS, "", text) if "\x1b" in text else text)


def markdown_text(text: str) -> str:
    """On one line, with nothing that Markdown would take for markup inside a line."""
    return re.sub(_MARKUP, r"\\\g<0>", " ".join(plain(text).split()))
