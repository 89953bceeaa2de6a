"""The part of a text that best shows why it matched."""

import re
from functools import lru_cache
from itertools import islice

from tracekeep.index.text import CJK, spaced

_MOST_MATCHES = 200
_WORD = re.compile(r"[^\W_]+").findall
_IS_CJK = re.compile(f"[{CJK}]").match


@lru_cache(32)
def _pattern(terms: tuple[str, ...]) -> re.Pattern[str]:
    patterns = []
    for term in terms:
        words = _WORD(spaced(term)) or [term]
        edge = "" if _IS_CJK(words[0]) else "(?<![a-z0-9])"
        patterns.append("(" + edge + r"[\W_]*".join(map(re.escape, words)) + ")")
    return re.compile("|".join(patterns), re.I)


def matches(text: str, terms: list[str]) -> list[re.Match[str]]:
    return list(islice(_pattern(tuple(terms)).finditer(text), _MOST_MATCHES))


def snippet(text: str, terms: list[str], length: int) -> str:
    """At most `length` characters on one line, around the place where most terms meet."""
    start = 0
    if len(text) > length and (found := matches(text, terms)):
        lead = length // 4

        def terms_near(first: int) -> int:
            end = found[first].start() + length - lead
            return len({each.lastindex for each in found[first : first + 20] if each.end() <= end})

        best = found[max(range(len(found)), key=terms_near)]
        start = max(min(best.start() - lead, len(text) - length + 1), 0)
        if start and (space := text.find(" ", start, best.start())) >= 0:
            start = space + 1
    window = text[start : start + 2 * length]
    excerpt = "…" * bool(start) + " ".join(window.split())
    if len(excerpt) > length or start + len(window) < len(text):
        return excerpt[: max(length - 1, 0)] + "…"[: max(length, 0)]
    return excerpt
