"""Stored text is data: it never gets to drive a terminal or to reorder a page."""

import re

# Not compiled here, since every command imports this and most never need them.
_CONTROLS = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
# What follows the escape character in a code that sets a colour or moves the cursor.
COLOUR = r"\[[0-9;?]*[A-Za-z]"


def inert(text: str) -> str:
    """Spell out control characters, keeping newlines and tabs."""
    if text.isprintable():
        return text
    return re.sub(_CONTROLS, lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def plain(text: str) -> str:
    """The same, for a document, where a terminal's colours are only noise."""
    return inert(re.sub(f"\x1b{COLOUR}", "", text) if "\x1b" in text else text)
