"""A search query as the full-text index takes it. Punctuation is never syntax."""

import re

from tracekeep.errors import InvalidInputError
from tracekeep.index.text import spaced

_TERM = re.compile(r'"([^"]*)"(?!\S)|(\S+)')
_HAS_WORD = re.compile(r"[^\W_]").search


def terms_of(query: str) -> list[str]:
    """The query's words and quoted phrases."""
    query = query.encode(errors="replace").decode().replace("\0", " ")
    terms = [quoted or bare for quoted, bare in _TERM.findall(query) if _HAS_WORD(quoted or bare)]
    if not terms:
        raise InvalidInputError(f"the query {query!r} has no letter or digit to search for")
    return terms


def match_expression(query: str) -> str:
    """Every term must match. A term's words must be adjacent, and `*` ends a prefix."""
    phrases = []
    for term in terms_of(query):
        words = spaced(term.rstrip("*")).replace('"', " ")
        phrases.append(f'"{words}"' + "*" * term.endswith("*"))
    return " AND ".join(phrases)
