"""Where a text matches, and the part of it that best shows that."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from tracekeep.index.scripts import is_mark, spaced, unmarked
from tracekeep.query.search.respelling import Respelled
from tracekeep.query.search.terms import Term

# A match's start and end, and the number of its term.
Span = tuple[int, int, int]

_MOST_MATCHES = 50
_ESCAPE_ENDS = re.compile(r"(?:\\[nrt]|\[[0-9;]*m)$").search
_SPACE = re.compile(r"\s+").sub


@lru_cache(4096)
def _plain(letter: str) -> str:
    return unicodedata.normalize("NFD", letter)[0]


def folded(text: str) -> str:
    """As the index has it: in lower case, and without accents or optional marks."""
    if text.isascii():
        return text.lower()
    text = re.sub("[\xc0-\u024f\u1e00-\u1eff]", lambda found: _plain(found[0]), unmarked(text))
    return text.lower().replace("\u03c2", "\u03c3")


def _is_in_words(character: str) -> bool:
    return character.isalnum() or is_mark(character)


def words_of(text: str) -> list[str]:
    return "".join(each if _is_in_words(each) else " " for each in spaced(folded(text))).split()


@lru_cache(1024)
def _words(term: Term) -> list[str]:
    return words_of(term.text) or [term.text]


def _occurrences(plain: str, term: Term) -> Iterator[tuple[int, int]]:
    first, *rest = words = _words(term)
    if rest:
        pattern = r"[\W_]*".join(map(re.escape, words))
        yield from (each.span() for each in re.finditer(pattern, plain))
        return
    end = 0
    while (start := plain.find(first, end)) >= 0:  # Quicker than compiling a pattern for each form.
        yield start, (end := start + len(first))


def _is_edge(text: str, at: int) -> bool:
    """Whether a word, or a part of an identifier, may begin or end here."""
    pair = text[max(at - 1, 0) : at + 1]
    if len(pair) < 2 or not (_is_in_words(pair[0]) and _is_in_words(pair[1])):
        return True
    if _ESCAPE_ENDS(text, max(at - 12, 0), at):
        return True
    if not pair.isascii():
        return spaced(pair) != unmarked(pair) or "\ufe00" <= pair[0] <= "\ufe0f"
    hump = pair[1].isupper() and (pair[0].islower() or text[at + 1 : at + 2].islower())
    return hump or pair[0].isdigit() != pair[1].isdigit()


def places(text: str, groups: list[list[Term]]) -> list[Span]:
    """The first matches of each term, in order. The terms of a group have the same number."""
    plain, found = Respelled(text, folded), list[Span]()
    for number, group in enumerate(groups):
        for term in (each for each in group if _words(each)[0] in plain.text):
            matches = (plain.original_span(*each) for each in _occurrences(plain.text, term))
            spans = (
                (start, end, number)
                for start, end in matches
                if _is_edge(text, start) and (term.prefix or _is_edge(text, end))
            )
            found += islice(spans, _MOST_MATCHES)
    return sorted(found, key=lambda span: (span[0], -span[1]))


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
