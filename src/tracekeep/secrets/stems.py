"""A quick look for the names that deserve a closer one. Nearly all have no value in sight."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tracekeep.secrets.randomness import randomness, roughness

# The ends of the names that are too common for the scanner, whose every match is slow. The other
# names are rules. A plural counts only if it is given a list, and no name counts before a count.
_NO_COUNT = rb"""(?:s(?=["']? ?[:=]\s*[^\w\s]))?+(?!s?"?: ?\d{1,9}[,}]*+(?:[\s"]|$))"""
_COMMON = (
    rb"k(?:ey(?:_base)?|en(?<=token))" + _NO_COUNT,
    rb"p(?:ass(?:_?(?:wor[dt]|wd|phrase|code)s?)?|s{0,2}wd?|sk)(?!(?<=[\w+/-]{12})[\w+/-]{32})",
    rb"cre(?:t|d(?:ential)?)s?",
    rb"uth(?<=auth)(?:ori[sz]ation)?",
)
# `re` skips quickly to one first letter, but not to any of several.
_FINDERS = [re.compile(each).finditer for each in _COMMON]
_HAS_ANY, _SHORT = re.compile(b"|".join(_COMMON)).search, 64
_ASSIGNS = rb"""["'\]\ ]*+ \??[:=]++>? [\ \t]*+"""
# A weak value may follow, or the name may head a column.
_MAY_BE_GIVEN = re.compile(
    rb"""(?: (?<=wor[dt]) | (?<=sswd) | (?<=ase) | (?<=code) | (?<=[_.-]pass) | (?<=[_.-]pwd) )
      (?: %b \S{4} | \ ["'] | [^\n]{0,32}?[a-z][\d!@$]{2} | \ is\ \S{1,32}?\d )
    | %b (?: ["'][^\s"']{6} | [^\s.(\[]{0,24}?[a-z][\d!@$]{2} | [a-z]{16}
      | (?![a-z]+[.(\[]) (?=\S{8}) [a-z]{0,24}+[^\s,;)] )
    | (?-i:(?<=SECRET)|(?<=SECRET_KEY)) = | (?<=\ by) | [^\n]{0,16}?[0-9a-f-]{24}
    | (?: (?<=-token) | (?<=-secret) | (?<=-api-key) | (?<=-password) ) ["',\s]
    | ["',\s]*+ value["']?: | ["`*]*+ (?: \ +(?:\|\ |\xe2\x94) | [,;\t][\w"] )"""
    % (_ASSIGNS, _ASSIGNS),
    re.VERBOSE | re.IGNORECASE,
).match
_BEHIND, _AHEAD = 64, 160
# How rough and then how random a place must be. Passwords are shorter, and their names rarer.
_FOR_PASSWORDS, _FOR_OTHERS = (50, -3), (57, 5)
_MARKS = {
    each: bytes(level >= each[0] for level in range(256)) for each in (_FOR_PASSWORDS, _FOR_OTHERS)
}
_PASSWORD_ENDS = b"word", b"sswd", b"rase", b"_pwd", b"d by"
_HAS_HEX = re.compile(rb"[0-9a-f-]{16}").search
_AT_ONCE = 4096


class Stem(NamedTuple):
    end: int
    # Whether something that may be random is before it, and after it.
    has_chance_before: bool
    has_chance_after: bool


def stem_ends(text: bytes) -> list[int]:
    """Where each common name ends."""
    lower = text.lower()
    if len(text) < _SHORT and not _HAS_ANY(lower):
        return []
    ends = [match.end() for find in _FINDERS for match in find(lower)]
    return [end for end in ends if not text[end : end + 1].islower()]


def promising(text: bytes, ends: list[int]) -> Iterator[Stem]:
    """The surroundings of many are measured at once, since a step of Python for each is slow."""
    padded, width = b" " * _BEHIND + text + b" " * _AHEAD, _BEHIND + _AHEAD
    for first in range(0, len(ends), _AT_ONCE):
        some = ends[first : first + _AT_ONCE]
        around = b"".join([padded[end : end + width] for end in some])
        levels = roughness(around)
        marks = {limits: levels.translate(table) for limits, table in _MARKS.items()}
        for at, end in zip(range(_BEHIND, len(around), width), some, strict=True):
            is_password = around[at - 4 : at].lower() in _PASSWORD_ENDS
            limits = _FOR_PASSWORDS if is_password else _FOR_OTHERS
            before = after = False
            if marks[limits].find(1, at - _BEHIND + 8, at + _AHEAD) >= 0:
                before = _has_chance(around, marks[limits], at - _BEHIND + 8, at, limits[1])
                after = _has_chance(around, marks[limits], at, at + _AHEAD, limits[1])
            if before or after or _MAY_BE_GIVEN(text, end):
                yield Stem(end, before, after)


def _has_chance(text: bytes, marks: bytes, start: int, end: int, bits: int) -> bool:
    floor = start
    while (spot := marks.find(1, start, end)) >= 0:
        start = spot + 12
        for piece in text[max(spot - 10, floor) : min(spot + 16, end)].split():
            if len(piece := piece.strip(b'"')) > 7 and (
                randomness(piece) > bits or _HAS_HEX(piece)
            ):
                return True
    return False
