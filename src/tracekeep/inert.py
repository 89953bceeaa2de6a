"""Stored text is data: it never gets to drive a terminal or to reorder a page."""

import re

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def inert(text: str) -> str:
    """Spell out control characters, keeping newlines and tabs."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def plain(text: str) -> str:
    """The same, for a document, where a terminal's colours are only noise."""
    return inert(_COLOURS.sub("", text))
