"""A search query's terms. Punctuation is never syntax."""

import re
from typing import NamedTuple

from tracekeep.errors import InvalidInputError
from tracekeep.index.scripts import is_mark, spaced, unmarked
from tracekeep.index.text import parts_of

_TERM = re.compile(r'"([^"]*)"(\*?)(?!\S)|(\S+)')
_HAS_WORD = re.compile(r"[^\W_]").search
_SIGNS = re.compile(r"[!-/:-@\[-`{-~]+").findall
# Pasted SQL and error messages have these, and nobody who pastes one means an operator.
_IS_IDIOM = re.compile(
    r"(?:NOT (?:NULL|EXISTS|EXIST|FOUND|IN|LIKE|BETWEEN|EDIT|SET|ALLOWED|SUPPORTED|IMPLEMENTED)"
    r"|OR (?:REPLACE|IGNORE|ALTER))\b"
).match
_MOST_TERMS = 200
# How many words each term of a cluster may take up.
_NEAR = 3
# The index follows a list for each word of a phrase, and no time limit covers that.
_LONGEST_QUERY = 10_000


class Term(NamedTuple):
    """Words that must stand side by side."""

    text: str
    # Whether the last word may go on.
    prefix: bool = False
    quoted: bool = False

    def parts(self) -> list[str]:
        """Its parts, if it is one identifier."""
        whole = self.text.isascii() and self.text.isalnum()
        return [part.decode() for part in parts_of(self.text.encode())] if whole else []

    def is_plain(self) -> bool:
        return all(each.isalnum() or each == " " or is_mark(each) for each in unmarked(self.text))

    def phrase(self) -> str:
        words = spaced(self.text).replace('"', " ")
        return f'"{words}"*' if self.prefix else f'"{words}"'

    def expression(self) -> str:
        if parts := self.parts():  # `userName` is in `getUserName`.
            return f"({self.phrase()} OR parts: {Term(' '.join(parts), self.prefix).phrase()})"
        return self.phrase()


class Query(NamedTuple):
    # One term of each group must match, and none of the excluded.
    groups: list[list[Term]]
    excluded: list[Term]
    # Whether it has OR, NOT or a prefix. Then only exact matches will do.
    has_operators: bool = False

    def wanted(self) -> list[Term]:
        return [term for group in self.groups for term in group]

    def each_alone(self) -> list[list[Term]]:
        return [[term] for term in self.wanted()]

    def has_punctuation(self) -> bool:
        return not all(term.is_plain() for term in self.wanted())

    def is_spelled_in(self, text: str) -> bool:
        """Whether a text that has the words has their punctuation too."""
        return self.spelling().is_in(text.encode(errors="replace"))

    def spelling(self) -> "Spelling":
        return Spelling([group for group in self.groups if not any(map(Term.is_plain, group))])

    def expression(self) -> str:
        """As the full-text index takes it."""
        wanted = " AND ".join(map(any_of, self.groups))
        return f"({wanted}) NOT {any_of(self.excluded)}" if self.excluded else wanted

    def as_phrase(self) -> str:
        """The expression for all of its words, side by side."""
        if self.has_operators or len(self.groups) == 1:
            return self.expression()
        return Term(" ".join(term.text for term in self.wanted())).expression()

    def as_cluster(self) -> str:
        """The expression for all of its terms within a line or so of each other, in any order."""
        if self.has_operators or len(self.groups) == 1:
            return self.expression()
        phrases = " ".join(term.phrase() for term in self.wanted())
        return f"NEAR({phrases}, {_NEAR * len(self.groups)})"

    def required(self) -> str:
        """The expression that even a close match must meet. Empty if there is none."""
        if self.has_operators:
            return self.expression()
        return Query([group for group in self.groups if group[0].quoted], []).expression()


class Spelling:
    """Terms with their punctuation, to be looked for in many texts. One of each group will do."""

    def __init__(self, groups: list[list[Term]]) -> None:
        self._groups = [[unmarked(term.text).lower() for term in group] for group in groups]
        alone = (group[0] for group in self._groups if len(group) == 1)
        self._signs = max((run for term in alone for run in _SIGNS(term)), key=len, default="")

    def is_in(self, encoded: bytes) -> bool:
        if self._signs.encode() not in encoded:  # Most texts, and at a fraction of the cost.
            return False
        text = unmarked(encoded.decode()).lower()
        return all(any(term in text for term in group) for group in self._groups)


def any_of(terms: list[Term]) -> str:
    return f"({' OR '.join(term.expression() for term in terms)})"


def parse(query: str, *, ranked: bool = False) -> Query:
    """`OR` and `NOT` are operators only in capitals, unquoted and between two terms.

    In a `ranked` search, they are plain words in idioms such as `NOT NULL`.
    """
    if len(query) > _LONGEST_QUERY:
        raise InvalidInputError(
            f"the query has {len(query):,} characters, and {_LONGEST_QUERY:,} is the most. "
            "Search for a part of it, or for it as a substring."
        )
    query = query.encode(errors="replace").decode().replace("\0", " ")
    found = [each for each in _TERM.findall(query) if _HAS_WORD(each[0] or each[2])]
    if not query.strip():
        raise InvalidInputError("the query is empty")
    if not found:
        raise InvalidInputError(
            f"the query {query!r:.200} has no letter or digit. Search for it as a substring."
        )
    if len(found) > _MOST_TERMS:
        raise InvalidInputError(
            f"the query has {len(found):,} terms, and {_MOST_TERMS} is the most. "
            "Quote it as one phrase, or search for it as a substring."
        )
    parsed, operator = Query([], []), None
    latest: list[Term] = []
    for position, (quoted, star, bare) in enumerate(found):
        may_join = bare in ("OR", "NOT") and not operator and 0 < position < len(found) - 1
        if may_join and not (ranked and _IS_IDIOM(f"{bare} {found[position + 1][2]}")):
            operator = bare
            continue
        if operator == "NOT":
            latest = parsed.excluded
        elif operator is None:
            parsed.groups.append(latest := [])
        latest.append(Term(quoted or bare.rstrip("*"), bool(star) or bare.endswith("*"), not bare))
        operator = None
    is_plain = all(len(group) == 1 and not group[0].prefix for group in parsed.groups)
    return parsed._replace(has_operators=bool(parsed.excluded) or not is_plain)


def excluded_terms(query: str, *, exact: bool = False) -> list[str]:
    """The terms that follow a NOT."""
    return [term.text for term in parse(query, ranked=not exact).excluded]
