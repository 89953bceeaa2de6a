"""Replacing likely credentials by a mark that names their kind, and changing nothing else."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from tracekeep.secrets.detection import MARK, Finding, find

_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"', re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]").search
_IS_TEXT = re.compile(r'\n[ \t]*+\S|"[^"]*+"|\\\Z').search
# Strings that are read together: an array of them, or a member's name and its value.
_GROUP = re.compile(
    r"\[\s*S(?:\s*,\s*S)++\s*\]|S(?:\s*:\s*S)?".replace("S", _STRING.pattern), re.DOTALL
)


def mask(text: str) -> str:
    """The text with `[masked:RULE]` for each likely credential."""
    return mask_found(text, find(text))


def mask_known(text: str, marks: Mapping[str, str]) -> str:
    """Put its mark for each of these values, also where JSON has escaped it. JSON stays valid."""
    for value, mark in marks.items():
        once = json.dumps(value, ensure_ascii=False)[1:-1]
        for form in dict.fromkeys((json.dumps(once)[1:-1], json.dumps(value)[1:-1], once, value)):
            text = text.replace(form, mark)
    return text


def mask_value(value: Any) -> Any:
    """A decoded JSON value, with its strings masked."""
    return json.loads(mask_json(json.dumps(value)))


def mask_json(text: str) -> str:
    """JSON, or a part of it, with its strings masked as they read when decoded.

    It stays valid, and all but those strings stays as it was written.
    """
    pieces, done = [], 0
    for string, value, findings in _findings_in_json(text):
        escape = string[0].isascii() or bool(_SURROGATE(value))
        masked = json.dumps(mask_found(value, findings), ensure_ascii=escape)
        pieces += [text[done : string.start()], masked]
        done = string.end()
    return "".join(pieces) + text[done:]


def mask_record(content: bytes, known: Mapping[str, str] | None = None) -> bytes:
    """A raw Record, which is JSON unless it is damaged or a side file."""
    text = mask_known(mask_json(content.decode(errors="surrogateescape")), known or {})
    return (text if _is_json(content) else mask(text)).encode(errors="surrogateescape")


def find_in_record(content: bytes) -> Iterator[tuple[str, Finding]]:
    """What `mask_record` masks, each with the decoded text that it is in."""
    text = content.decode(errors="replace")
    if not _is_json(content):
        yield from ((text, finding) for finding in find(text))
        return
    for _, value, findings in _findings_in_json(text):
        yield from ((value, finding) for finding in findings)


def _is_json(content: bytes) -> bool:
    try:
        msgspec.json.decode(content, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True


def _findings_in_json(text: str) -> Iterator[tuple[re.Match[str], str, list[Finding]]]:
    # A name may be further off than the key, as in `{"name": "DB_PASSWORD", "value": "…"}`.
    named_apart = {start - 1: rule for rule, start, _ in find(text)}
    for group in _GROUP.finditer(text):
        strings = list(_STRING.finditer(text, *group.span()))
        values = [_decoded(string[0]) for string in strings]
        # Only its name says that a password is one, and a patch has a key as an array of lines.
        glue, end = ("\n", "") if text[group.start()] == "[" else (': "', '"')
        if end and _IS_TEXT(values[-1]):  # Its own quotes and lines must read as they do alone.
            glue, end = ":\n", ""
        findings = find(glue.join(values) + end)[::-1]
        offset = 0
        for string, value in zip(strings, values, strict=True):
            within = []
            while findings and findings[-1].start < offset + len(value):
                rule, start, stop = findings[-1]
                if value and stop > offset:
                    within.append(
                        Finding(rule, max(start - offset, 0), min(stop - offset, len(value)))
                    )
                if stop > offset + len(value):
                    break
                findings.pop()
            if not within and value and string.start() in named_apart:
                within = [Finding(named_apart[string.start()], 0, len(value))]
            if within:
                yield string, value, within
            offset += len(value) + len(glue)


def _decoded(string: str) -> str:
    if "\\" in string:
        try:
            return str(json.loads(string, strict=False))
        except ValueError:
            pass
    return string[1:-1]


def mask_found(text: str, findings: Iterable[Finding]) -> str:
    pieces, done = [], 0
    for rule, start, end in findings:
        pieces += [text[done:start], MARK.format(rule)]
        done = end
    return "".join(pieces) + text[done:]
