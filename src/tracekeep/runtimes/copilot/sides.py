"""What Copilot's `workspace.yaml` states. It is one flat mapping of scalars."""

import json
import re
from collections.abc import Iterator

from tracekeep.model.facts import BRANCH, NAME, REPOSITORY, TITLE
from tracekeep.runtimes.sides import WORKING_DIRECTORY, Statement

# A key at the margin, and its value with the indented or empty lines that continue it.
_ENTRIES = re.compile(r"^(\w+):(.*(?:\n(?:[ \t].*|$))*)", re.M).findall
_KINDS = {"cwd": WORKING_DIRECTORY, "git_root": REPOSITORY, "branch": BRANCH, "summary": TITLE}
# YAML has these escapes, which JSON lacks, besides those that the two share.
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|U(00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})|(.))")
_LETTERS = dict(zip("0aveN_LP ", "\0\a\v\x1b\x85\xa0\u2028\u2029 ", strict=True))


def workspace(record: bytes) -> Iterator[Statement]:
    text = record.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    fields = {name: _scalar(written) for name, written in _ENTRIES(text)}
    kinds = _KINDS | {"name": TITLE if fields.get("user_named") == "false" else NAME}
    for name, kind in kinds.items():
        yield Statement(kind, fields.get(name) or None, time=fields.get("updated_at"))


def _scalar(written: str) -> str | None:
    lines = [line.strip() for line in written.strip().split("\n")]
    if lines[0].startswith(("|", ">")):
        return ("\n" if lines[0][0] == "|" else " ").join(lines[1:])
    text = " ".join(filter(None, lines))
    if text.startswith("'"):
        return text[1 : text.rfind("'")].replace("''", "'")
    if text.startswith('"'):
        try:
            return str(json.JSONDecoder(strict=False).raw_decode(_ESCAPE.sub(_as_json, text))[0])
        except ValueError:
            return None
    text = text.partition(" #")[0].rstrip()
    return None if text in ("null", "~") else text


def _as_json(escape: re.Match[str]) -> str:
    code = escape[1] or escape[2]
    character = chr(int(code, 16)) if code else _LETTERS.get(escape[3])
    return escape[0] if character is None else json.dumps(character)[1:-1]
