"""Where a text matches, and the part of it that best shows that."""

import re
import unicodedata
from functools import lru_cache
from itertools import islice

from tracekeep.index.text import spaced
from tracekeep.query.search.terms import Term

# A match's start and end, and the number of its term.
Span = tuple[int, int, int]

_MOST_MATCHES = 50
_WORD = re.compile(r"[^\W_]+").findall
_ESCAPE_ENDS = re.compile(r"(?:\\[nrt]|\[[0-9;]*m)$").search
_SPACE = re.compile(r"\s+").sub


@lru_cache(4096)
def _plain(character: str) -> str:
    base, *accents = list(unicodedata.normalize("NFD", character))
    return (base if all(map(unicodedata.combining, accents)) else character).lower()[0]


def folded(text: str) -> str:
    """In lower case and without accents, each character in its place."""
    if text.isascii():
        return text.lower()
    return re.sub(r"[^\0-\x7f]", lambda found: _plain(found[0]), text).lower()


@lru_cache(256)
def _pattern(term: Term) -> re.Pattern[str]:
    words = _WORD(spaced(folded(unicodedata.normalize("NFC", term.text)))) or [term.text]
    return re.compile(r"[\W_]*".join(map(re.escape, words)))


def _is_edge(text: str, at: int) -> bool:
    """Whether a word, or a part of an identifier, may begin or end here."""
    pair = text[max(at - 1, 0) : at + 1]
    if _ESCAPE_ENDS(text, max(at - 12, 0), at):
        return True
    if len(pair) < 2 or not pair.isalnum() or not pair.isascii():
        return True
    hump = pair[1].isupper() and (pair[0].islower() or text[at + 1 : at + 2].islower())
    return hump or pair[0].isdigit() != pair[1].isdigit()


def places(text: str, terms: list[Term]) -> list[Span]:
    """The first matches of each term, in order."""
    plain, found = folded(text), list[Span]()
    for number, term in enumerate(terms):
        spans = (
            (*each.span(), number)
            for each in _pattern(term).finditer(plain)
            if _is_edge(text, each.start()) and (term.prefix or _is_edge(text, each.end()))
        )
        found += islice(spans, _MOST_MATCHES)
    return sorted(found)


def snippet(text: str, found: list[Span], length: int) -> tuple[str, list[tuple[int, int]]]:
    """At most `length` characters on one line, where most terms meet, and the matches in them."""
    start = 0
    if len(text) > length and found:
        lead = length // 4

        def terms_near(first: int) -> int:
            end = found[first][0] + length - lead
            return len({term for _, stop, term in found[first : first + 20] if stop <= end})

        best = found[max(range(len(found)), key=terms_near)][0]
        start = max(min(best - lead, len(text) - length + 1), 0)
        if start and (space := text.find(" ", start, best)) >= 0:
            start = space + 1
    window, dots = text[start : start + 2 * length], "…" if start else ""
    excerpt = dots + " ".join(window.split())
    if len(excerpt) > length or start + len(window) < len(text):
        excerpt = excerpt[: max(length - 1, 0)] + "…"[: max(length, 0)]

    def shown_at(at: int) -> int:
        return min(len(dots + _SPACE(" ", window[: at - start]).lstrip()), len(excerpt))

    matches: list[tuple[int, int]] = []
    for first, stop, _ in found:
        if start <= first < start + len(window):
            begin, end = max(shown_at(first), matches[-1][1] if matches else 0), shown_at(stop)
            if begin < end:
                matches.append((begin, end))
    return excerpt, matches
