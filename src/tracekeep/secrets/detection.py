"""Where the likely credentials are in a text."""

from __future__ import annotations

import threading
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tracekeep.secrets.names import Kind, Name
from tracekeep.secrets.nearby import named
from tracekeep.secrets.placed import judged
from tracekeep.secrets.plain import Plain
from tracekeep.secrets.stems import stem_ends

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

MARK = "[masked:{}]"
_OWN = "tracekeep."
_SHORTEST, _LONGEST_REMEMBERED = 10, 256
# The catalogue hides the second halves of pairs; most are public ids, but these are not.
_SECRET_HALVES = ("secret", "secret-access-key", "security-token", "passphrase")

# Its start and end, whether the rule is our own, and the rule.
_Match = tuple[int, int, bool, str]


class Finding(NamedTuple):
    """`text[start:end]` is what the rule took for a credential."""

    rule: str
    start: int
    end: int


_loading = {whole: threading.Lock() for whole in (False, True)}


@cache
def _scanner(*, whole: bool) -> Scanner:
    """The rules can take seconds to compile, so a thread waits for one that has begun to."""
    with _loading[whole]:
        return _loaded(whole)


@cache
def _loaded(whole: bool) -> Scanner:
    """Without the catalogue and base64 it is eight times as fast."""
    from kingfisher_sdk import Rules, Scanner

    return Scanner(Rules([Path(__file__).with_name("rules.yaml")], builtins=whole), base64=whole)


def find(text: str) -> list[Finding]:
    """Likely credentials, in order and not overlapping. What is masked already is not one."""
    if len(text) < _SHORTEST:
        return []
    return list(_find_again(text)) if len(text) <= _LONGEST_REMEMBERED else _find(text)


def _find(text: str) -> list[Finding]:
    data = text.encode(errors="replace")
    if not (matches := _matches(data)):
        return []
    findings = _merged(matches)
    return findings if len(data) == len(text) else _in_characters(findings, data)


# A scan of a short text costs as much as one of a page, and each Record repeats ids and paths.
_find_again = lru_cache(maxsize=4096)(_find)


def byte_spans(data: bytes, *, whole: bool = True) -> list[tuple[int, int]]:
    """A quick first look at undecoded JSON: where something may be, by byte.

    If not `whole`, by our own rules alone: those for values that their surroundings give away.
    """
    return [match[:2] for match in _matches(data, whole)]


def named_values(data: bytes) -> dict[str, str]:
    """What our own rules find, with the rule: also each value that a longer finding would cover."""
    matches = _matches(data, whole=False)
    return {data[start:end].decode(errors="replace"): rule for start, end, _, rule in matches}


def _matches(data: bytes, whole: bool = True) -> list[_Match]:
    plain = Plain(data)
    matches, rare_ends = _scanned(plain, whole)
    if ends := rare_ends + stem_ends(plain.text):
        for name, value in named(plain, ends):
            span = plain.source(value.start, value.end)
            matches.append((*span, True, _rule_of(plain.text, name)))
    # `grep --color` puts its codes in the middle of a token, and others in place of a space.
    return matches + _scanned(Plain(data, b" "), whole)[0] if plain.is_coloured else matches


def _scanned(plain: Plain, whole: bool) -> tuple[list[_Match], list[int]]:
    """What the rules find, and where the rarer names of credentials end."""
    matches: list[_Match] = []
    name_ends = []
    for match in _scanner(whole=whole).scan(plain.text):
        place, own = match.location, match.rule_id.startswith(_OWN)
        start, end = place["start_offset"], place["end_offset"]
        rule = match.rule_id.partition(".")[2].rpartition("/")[2].rstrip(".0123456789")
        if own and rule == "name":
            name_ends.append(end)
        elif own:
            spans = (plain.source(each.start, each.end) for each in judged(plain, rule, start, end))
            matches += [(*span, True, rule.removesuffix(".at")) for span in spans]
        elif match.visible or rule.endswith(_SECRET_HALVES):
            matches.append((*plain.source(start, end), False, rule))
    return matches, name_ends


def _rule_of(text: bytes, name: Name) -> str:
    if name.spelled.startswith(b"--") and not text.startswith(b"=", name.end):
        return "command-password"
    return "assigned-password" if name.kind is Kind.PASSWORD else "assigned-secret"


def _merged(matches: list[_Match]) -> list[Finding]:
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
