"""Where each Session lies in Aider's history, and what to call it, since Aider gives it no id."""

import re
from codecs import BOM_UTF8
from hashlib import sha256

# Aider writes a blank line before each header.
_HEADER = re.compile(rb"\n(\r?\n)?(?=# aider chat started at \d{4}-\d\d-\d\d \d\d:\d\d:\d\d\s)")
_PROMPT = re.compile(rb"^#### .*\n", re.M)


def sessions_in(text: bytes) -> list[tuple[str, int]]:
    """Each Session's key, and the offset at which it ends.

    The key is a hash of the time, the opening notices and the first line typed, so it is the same
    in any copy of the file. The last run therefore has none until something is typed in it.
    """
    starts = [0, *(found.start() + 1 for found in _HEADER.finditer(text))]
    sessions = []
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        prompt = _PROMPT.search(text, start, end)
        opening = text[start : prompt.end() if prompt else end].removeprefix(BOM_UTF8).split()
        if opening and (prompt or end < len(text)):
            sessions.append((sha256(b" ".join(opening)).hexdigest()[:16], end))
    return sessions
