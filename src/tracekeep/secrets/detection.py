"""Where the likely credentials are in a text."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tracekeep.inert import TERMINAL_CODE
from tracekeep.secrets.plausible import is_plausible

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

MARK = "[masked:{}]"
_MARKS = re.compile(rb"\[masked:[a-z0-9.-]+\]")
_OWN = "tracekeep."
_SHORTEST = 12
# Colour codes, and what Markdown puts before an underscore: neither is seen in the end.
# Each branch starts with a literal, which lets `re` skip ahead.
_COLOURS = re.compile(rf"\x1b{TERMINAL_CODE}|\\u001b{TERMINAL_CODE}|\\\\?(?=_)".encode())
# Traces are full of JSON inside text, where the letter of an escape hides a word's start.
_ESCAPES = re.compile(rb'\\(?:\\{0,3}[nrt"]|\\{0,2} )')
_ESCAPED = bytes.maketrans(b"\\nrt", b" \n\r\t")
_ESCAPED_COLOUR = re.compile(rb"\\(?:u001b|_)").search
# The catalogue hides the second halves of pairs; most are public ids, but these are not.
_SECRET_HALVES = ("secret", "secret-access-key", "security-token", "passphrase")


class Finding(NamedTuple):
    """`text[start:end]` is what the rule took for a credential."""

    rule: str
    start: int
    end: int


@cache
def _scanner(*, whole: bool) -> Scanner:
    """Without the catalogue and base64 it is eight times as fast."""
    from kingfisher_sdk import Rules, Scanner

    return Scanner(Rules([Path(__file__).with_name("rules.yaml")], builtins=whole), base64=whole)


def find(text: str) -> list[Finding]:
    """Likely credentials, in order and not overlapping. What is masked already is not one."""
    if len(text) < _SHORTEST:
        return []
    data = text.encode(errors="replace")
    findings = _merged([*_matches(data), *_across_colours(data)])
    return findings if len(data) == len(text) else _in_characters(findings, data)


def byte_spans(data: bytes, *, whole: bool = True) -> list[tuple[int, int]]:
    """A quick first look at undecoded JSON: where something may be, by byte.

    If not `whole`, by our own rules alone: those for values that their surroundings give away.
    """
    coloured = _is_coloured(data)
    places = (match.location for match in _scanner(whole=whole).scan(_readable(data, coloured)))
    spans = [(place["start_offset"], place["end_offset"]) for place in places]
    return spans + [match[:2] for match in _across_colours(data, whole)] if coloured else spans


def named_values(data: bytes) -> dict[str, str]:
    """What our own rules find, with the rule: also each value that a longer finding would cover."""
    plain = _COLOURS.sub(b"", data) if _is_coloured(data) else data
    matches = _matches(plain, whole=False)
    return {plain[start:end].decode(errors="replace"): rule for start, end, _, rule in matches}


def _is_coloured(data: bytes) -> bool:
    return b"\x1b" in data or bool(_ESCAPED_COLOUR(data))


def _readable(data: bytes, coloured: bool) -> bytes:
    """The same offsets, with spaces for what would hide a credential or pass for one."""
    # The scanner would take NULs for UTF-16, and drop a byte order mark.
    data = data.replace(b"\0", b" ")
    if b"\xef" in data:  # One byte is found many times as fast as three.
        data = data.replace(b"\xef\xbb\xbf", b"   ")
    if b"[" in data:
        data = _MARKS.sub(lambda mark: b"\n" * len(mark[0]), data)
        if coloured:
            data = _COLOURS.sub(lambda colour: b" " * len(colour[0]), data)
    if b"\\" in data:
        data = _ESCAPES.sub(lambda escape: escape[0].translate(_ESCAPED), data)
    return data


def _matches(data: bytes, whole: bool = True) -> list[tuple[int, int, bool, str]]:
    matches = []
    for match in _scanner(whole=whole).scan(_readable(data, _is_coloured(data))):
        place, own = match.location, match.rule_id.startswith(_OWN)
        start, end = place["start_offset"], place["end_offset"]
        rule = match.rule_id.partition(".")[2].rpartition("/")[2].rstrip(".0123456789")
        if own and not is_plausible(
            rule, match.secret, data[max(start - 2, 0) : start], data[end : end + 1]
        ):
            continue
        if match.visible or rule.endswith(_SECRET_HALVES):
            matches.append((start, end, own, rule))
    return matches


def _across_colours(data: bytes, whole: bool = True) -> list[tuple[int, int, bool, str]]:
    """`grep --color` puts its codes in the middle of a token."""
    if not _is_coloured(data):
        return []
    # Where each code was once all are gone, and how much had gone by then.
    places, gone = list[int](), [0]
    for colour in _COLOURS.finditer(data):
        places.append(colour.start() - gone[-1])
        gone.append(gone[-1] + len(colour[0]))
    return [
        (start + gone[bisect_right(places, start)], end + gone[bisect_left(places, end)], own, rule)
        for start, end, own, rule in _matches(_COLOURS.sub(b"", data), whole)
    ]


def _merged(matches: list[tuple[int, int, bool, str]]) -> list[Finding]:
    """Matches that overlap are one finding, named by the most specific rule."""
    groups: list[tuple[int, int, tuple[bool, bool, str]]] = []
    for start, end, own, rule in sorted(matches):
        name = (own, rule.startswith("assigned"), rule)
        if groups and start < groups[-1][1]:
            first, last, other = groups.pop()
            start, end, name = first, max(end, last), min(name, other)
        groups.append((start, end, name))
    return [Finding(name[2], start, end) for start, end, name in groups]


def _in_characters(findings: list[Finding], data: bytes) -> list[Finding]:
    converted, offset, characters = [], 0, 0
    for rule, start, end in findings:
        first = characters + _count_characters(data[offset:start])
        offset, characters = end, first + _count_characters(data[start:end])
        converted.append(Finding(rule, first, characters))
    return converted


def _count_characters(data: bytes) -> int:
    return len(data.translate(None, bytes(range(0x80, 0xC0))))
