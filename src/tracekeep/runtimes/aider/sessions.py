"""Where each Session lies in Aider's history, and what to call it, since Aider gives it no id."""

import re
from hashlib import sha256

# Aider writes a blank line before each header.
_HEADER = re.compile(rb"\n(\r?\n)?(?=# aider chat started at \d{4}-\d\d-\d\d \d\d:\d\d:\d\d\s)")
_PROMPT = re.compile(rb"^#### .*\n", re.M)


def sessions_in(text: bytes) -> list[tuple[str, int]]:
    """Each Session's key, and the offset at which it ends.

    A run in which nothing was typed goes with the next one. The key is a hash of the time, the
    opening notices and the first line typed, so it is the same in any copy of the file.
    """
    starts = [0, *(found.start() + 1 for found in _HEADER.finditer(text))]
    sessions = []
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        if prompt := _PROMPT.search(text, start, end):
            opening = text[start : prompt.end()].removeprefix(b"\xef\xbb\xbf")
            sessions.append((sha256(b" ".join(opening.split())).hexdigest()[:16], end))
    return sessions
