"""Telling apart the three voices in Aider's history.

What a person typed follows `#### `, and Aider's notices follow `> `. Both end in two spaces,
unless an editor has trimmed them. The model's reply is as it came, and may have such lines too.
"""

import re
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

HEADER, PROMPT, NOTICE, REPLY = range(4)
_HEADER = "# aider chat started at "
# The notices that are known to follow a reply.
_follows_reply = re.compile(
    r"> ?(?:$|Tokens: |\d+ prompt tokens|Applied edit to |Commit |\^C|The LLM did not conform)"
).match


class Passage(Struct, gc=False):
    kind: int
    lines: list[str]
    # The Records of its lines.
    record_ids: list[int]

    @property
    def text(self) -> str:
        return "\n".join(self.lines).strip()


def _awaits_reply(passage: Passage) -> bool:
    return passage.kind == PROMPT and not passage.text.startswith(("/", "!", "<blank>"))


def passages(lines: list[str], record_ids: list[int]) -> Iterator[Passage]:
    opening = islice((line for line in lines if line.startswith(("> ", "#### "))), 3)
    is_trimmed = not any(line.endswith("  ") for line in opening)
    current, blanks, is_open = Passage(HEADER, [], []), 0, False
    for line, record_id in zip(lines, record_ids, strict=True):
        in_reply, has_mark = current.kind == REPLY, is_trimmed or line.endswith("  ")
        kind, text = REPLY, line
        if line.startswith(_HEADER):
            kind, text = HEADER, line[len(_HEADER) :]
        elif line.startswith("####") and line[4:5] in " " and (blanks > 1 or not in_reply):
            # A heading that opens a reply has one blank line before it, and so has a prompt.
            if line.endswith("  ") or not blanks or (is_trimmed and not _awaits_reply(current)):
                kind, text = PROMPT, line[5:].removesuffix("  ")
        elif line.startswith(">") and line[1:2] in " ":
            is_known = blanks and (_follows_reply(line) or (has_mark and not is_trimmed))
            if is_known or current.kind == HEADER or not (in_reply or blanks):
                kind, text, is_open = NOTICE, line[2:].rstrip(), not has_mark
        if kind == REPLY and current.kind == NOTICE and (is_open or (line and not blanks)):
            # Of a notice of several lines, only the first has `>` and only the last two spaces.
            current.lines[-1] += f"\n{line.rstrip()}"
            current.record_ids.append(record_id)
            is_open, blanks = not has_mark and is_open, 0
            continue
        if line or in_reply:
            if kind != current.kind or kind == HEADER or (blanks and not in_reply):
                if current.lines:
                    yield current
                current = Passage(kind, [], [])
            current.lines.append(text)
            current.record_ids.append(record_id)
        blanks = 0 if line else blanks + 1
    if current.lines:
        yield current
