"""Replacing likely credentials by a mark that names their kind, and changing nothing else."""

import json
import re
from collections.abc import Iterable
from typing import Any

from tracekeep.secrets.detection import MARK, Finding, find

_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
# A string, with the name that it is given if it is an object's member.
_MEMBER = re.compile(rf"({_STRING})(?:\s*:\s*({_STRING}))?", re.DOTALL)


def mask(text: str) -> str:
    """The text with `[masked:RULE]` for each likely credential."""
    return _replaced(text, find(text))


def mask_value(value: Any, name: str = "") -> Any:
    """A decoded JSON value, with every string in it masked."""
    if isinstance(value, str):
        return _replaced(value, find_in_member(name, value))
    if isinstance(value, dict):
        return {mask(key): mask_value(member, key) for key, member in value.items()}
    if isinstance(value, list):
        return [mask_value(member, name) for member in value]
    return value


def mask_json(text: str) -> str:
    """JSON, or a part of it, with its strings masked as they read when decoded.

    It stays valid, and all but those strings stays as it was written.
    """
    pieces, done = [], 0
    for match in _MEMBER.finditer(text):
        name = ""
        for group in (1, 2) if match[2] else (1,):
            value = _decoded(match[group])
            if findings := find_in_member(name, value):
                masked = json.dumps(_replaced(value, findings), ensure_ascii=match[group].isascii())
                pieces += [text[done : match.start(group)], masked]
                done = match.end(group)
            name = value
    return "".join(pieces) + text[done:]


def find_in_member(name: str, value: str) -> list[Finding]:
    """In `{"password": "…"}`, only the name says that the value is secret."""
    if not name:
        return find(value)
    lead = f'{name[-64:]}: "'
    return [
        Finding(rule, max(start - len(lead), 0), min(end - len(lead), len(value)))
        for rule, start, end in find(f'{lead}{value}"')
        if end > len(lead)
    ]


def _decoded(string: str) -> str:
    if "\\" in string:
        try:
            return str(json.loads(string, strict=False))
        except ValueError:
            pass
    return string[1:-1]


def _replaced(text: str, findings: Iterable[Finding]) -> str:
    pieces, done = [], 0
    for rule, start, end in findings:
        pieces += [text[done:start], MARK.format(rule)]
        done = end
    return "".join(pieces) + text[done:]
