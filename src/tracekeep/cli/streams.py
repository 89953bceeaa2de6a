"""Standard output and error that can take any text, whatever the platform's encoding."""

import sys
from io import TextIOWrapper


def accept_any_text() -> None:
    """A pipe or file gets UTF-8, which loses nothing. A terminal gets what it can show."""
    for stream in (sys.stdout, sys.stderr):
        if not isinstance(stream, TextIOWrapper):  # It is closed, or an embedding program's.
            continue
        if stream.isatty():
            stream.reconfigure(errors="replace")
        else:
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
