"""Replacing likely credentials by a mark that names their kind, and changing nothing else."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from tracekeep.secrets.detection import MARK, Finding, find
from tracekeep.secrets.plain import MARK_PATTERN

# Where a text's secrets are, in order and not overlapping.
Finder = Callable[[str], list[Finding]]
# A JSON string, what it decodes to, and the secrets in that.
_Holder = tuple[re.Match[str], str, list[Finding]]

MARKS = re.compile(MARK_PATTERN)
_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"', re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]").search
_IS_TEXT = re.compile(r'\n[ \t]*+\S|"[^"]*+"|\\\Z').search
# Strings that are read together: an array of them, or a member's name and its value.
_GROUP = re.compile(
    r"\[\s*S(?:\s*,\s*S)++\s*\]|S(?:\s*:\s*S)?".replace("S", _STRING.pattern), re.DOTALL
)
_PART_NAME = re.compile(r'"(?:text|thinking|partial_json)"\s*:\s*')


def mask(text: str, finder: Finder = find) -> str:
    """The text with `[masked:RULE]` for each likely credential."""
    return _with_marks(text, finder(text))


def mask_value(value: Any) -> Any:
    """A decoded JSON value, with its strings masked."""
    return json.loads(mask_json(json.dumps(value)))


def mask_json(text: str, finder: Finder = find) -> str:
    """JSON, or a part of it, with its strings masked as they read when decoded.

    It stays valid, and all but those strings stays as it was written.
    """
    return _rewritten(text, _in_json(text, finder))


def mask_parts(text: str, finder: Finder, before: str = "", after: str = "") -> str:
    """JSON that holds a message in parts, masked as they read when joined.

    `before` and `after` are the parts on the neighbouring lines of a stream.
    """
    strings = (_STRING.match(text, name.end()) for name in _PART_NAME.finditer(text))
    return _rewritten(text, _in_strings(list(filter(None, strings)), finder, before, "", after))


def mask_record(content: bytes, finder: Finder = find) -> bytes:
    """A raw Record, which is JSON unless it is damaged or a side file."""
    text = mask_json(content.decode(errors="surrogateescape"), finder)
    return (text if _is_json(content) else mask(text, finder)).encode(errors="surrogateescape")


def find_in_record(content: bytes) -> Iterator[tuple[str, Finding]]:
    """What `mask_record` masks, each with the decoded text that it is in."""
    text = content.decode(errors="replace")
    if not _is_json(content):
        yield from ((text, finding) for finding in find(text))
        return
    for _, value, findings in _in_json(text, find):
        yield from ((value, finding) for finding in findings)


def _is_json(content: bytes) -> bool:
    try:
        msgspec.json.decode(content, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True


def _in_json(text: str, finder: Finder) -> Iterator[_Holder]:
    # A name may be further off than the key, as in `{"name": "DB_PASSWORD", "value": "…"}`.
    named_apart = {start - 1: rule for rule, start, _ in find(text)}
    for group in _GROUP.finditer(text):
        strings = list(_STRING.finditer(text, *group.span()))
        # Only its name says that a password is one, and a patch has a key as an array of lines.
        if text[group.start()] == "[":
            glue, end = "\n", ""
        elif _IS_TEXT(_decoded(strings[-1][0])):  # Its quotes and lines read as they do alone.
            glue, end = ":\n", ""
        else:
            glue, end = ': "', '"'
        for string, value, within in _in_strings(strings, finder, "", glue, end):
            if not within and value and string.start() in named_apart:
                within = [Finding(named_apart[string.start()], 0, len(value))]
            yield string, value, within


def _in_strings(
    strings: list[re.Match[str]], finder: Finder, before: str, glue: str, after: str
) -> Iterator[_Holder]:
    """Search the strings as one text, and give each its share of what is found."""
    values = [_decoded(string[0]) for string in strings]
    findings = finder(before + glue.join(values) + after)[::-1]
    offset = len(before)
    for string, value in zip(strings, values, strict=True):
        within = []
        while findings and findings[-1].start < offset + len(value):
            rule, start, stop = findings[-1]
            if value and stop > offset:
                within.append(Finding(rule, max(start - offset, 0), min(stop - offset, len(value))))
            if stop > offset + len(value):
                break
            findings.pop()
        yield string, value, within
        offset += len(value) + len(glue)


def _decoded(string: str) -> str:
    if "\\" in string:
        try:
            return str(json.loads(string, strict=False))
        except ValueError:
            pass
    return string[1:-1]


def _rewritten(text: str, holders: Iterable[_Holder]) -> str:
    pieces, done = [], 0
    for string, value, findings in holders:
        if not findings:
            continue
        escape = string[0].isascii() or bool(_SURROGATE(value))
        masked = json.dumps(_with_marks(value, findings), ensure_ascii=escape)
        pieces += [text[done : string.start()], masked]
        done = string.end()
    return "".join(pieces) + text[done:]


def _with_marks(text: str, findings: Iterable[Finding]) -> str:
    pieces, done = [], 0
    for rule, start, end in findings:
        pieces += [text[done:start], MARK.format(rule)]
        done = end
    return "".join(pieces) + text[done:]
