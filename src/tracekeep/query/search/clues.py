"""What a query gives to go by: each word in all its forms, with where it is and what it weighs."""

import math
from collections.abc import Iterable
from contextlib import closing
from typing import NamedTuple

from tracekeep.query.search import forms
from tracekeep.query.search.postings import Lookup, Postings
from tracekeep.query.search.snippets import words_of
from tracekeep.query.search.terms import Query, Term, any_of
from tracekeep.query.search.vocabulary import Vocabulary

_MOST_TERMS = 24
_MOST_CLUES = 48
_MOST_CORRECTED = 3
# Shorter words are a slip away from too many others, and longer ones are not typed by hand.
_CORRECTED_LENGTHS = range(4, 41)
_SHORTEST_PREFIX = 3
# Other languages' words are taken to end in up to this many letters that vary.
_ENDING, _SHORTEST_ROOT = 2, 4
# How much of a word's weight a guess at it has.
_GUESS = 0.7


class Clue(NamedTuple):
    # Any one of them will do.
    terms: list[Term]
    postings: Postings
    # Below 1 for a guess, or for one of several parts.
    trust: float
    # How much of one of the query's terms it is.
    share: float = 1
    # Whether every exact match has it. One side of an OR may be missing.
    is_implied: bool = True

    def weight(self, item_count: int) -> float:
        count = min(max(self.postings.count, 1), item_count)
        return self.trust * math.log(1 + (item_count - count + 0.5) / (count + 0.5))


def clues_of(query: Query, lookup: Lookup) -> list[Clue]:
    """A word that is nowhere has a clue too, with no postings."""
    groups = list(dict.fromkeys(map(tuple, query.groups)))
    groups = [group for group in groups if not _is_filler(group)] or groups
    longest = set(sorted(groups, key=lambda group: -len(group[0].text))[:_MOST_TERMS])
    clues: list[Clue] = []
    with closing(Vocabulary(lookup.db.filename)) as vocabulary:
        finder = _Finder(lookup, vocabulary)
        for group in groups:
            if query.has_operators or group[0].quoted:
                clues += (finder.as_written(term, alone=len(group) == 1) for term in group)
            elif group in longest:
                clues += finder.loosely(group[0].text)
    return clues


def _is_filler(group: tuple[Term, ...]) -> bool:
    word = group[0].text.lower().replace("\u2019", "'").strip("?!.,;:()")
    return len(group) == 1 and not (group[0].quoted or group[0].prefix) and word in forms.FILLER


class _Finder:
    def __init__(self, lookup: Lookup, vocabulary: Vocabulary) -> None:
        self._lookup, self._vocabulary = lookup, vocabulary
        self._corrections_left, self._parts_left = _MOST_CORRECTED, _MOST_CLUES

    def as_written(self, term: Term, *, alone: bool) -> Clue:
        postings = self._lookup.postings(any_of([term]), whole=not alone)
        return Clue([term], postings, 1, is_implied=alone)

    def _clue(self, terms: list[Term], trust: float, share: float) -> Clue:
        distinct = list(dict.fromkeys(terms))
        return Clue(distinct, self._lookup.postings(any_of(distinct)), trust, share)

    def loosely(self, text: str, share: float = 1) -> list[Clue]:
        """The word in any form. If it is nowhere, then what it may be a slip for, or its parts."""
        words = words_of(text := text.removesuffix("'s"))
        if len(words) == 1 and text.isascii():
            text = "".join(filter(str.isalnum, text))
        # Parts of one term come together, so each says less than a word of its own would.
        trust = math.sqrt(share)
        found = self._clue([Term(text), *self._forms(words)], trust, share)
        if found.postings.count:
            return [found]
        if len(words) == 1 and not forms.is_hash(words[0]) and (guesses := self._guesses(words[0])):
            guessed = self._clue(guesses, trust * _GUESS, share)
            if guessed.postings.count:
                return [guessed]
        parts = [] if forms.is_hash("".join(words)) else forms.smaller_parts(text)
        parts = [part for part in dict.fromkeys(parts) if part.lower() not in forms.FILLER]
        if not (parts := parts[: self._parts_left]):
            return [found]
        self._parts_left -= len(parts)
        return [clue for part in parts for clue in self.loosely(part, share / len(parts))]

    def _forms(self, words: list[str]) -> list[Term]:
        if not words or forms.is_unspaced("".join(words)):
            return []
        if len(words) > 1:  # `dry-run` is also written as one word.
            return self._known(["".join(words)])
        (word,) = words
        if forms.is_hash(word) and not word.isdigit():
            return [Term(word, prefix=True), *self._known(forms.abbreviations(word))]
        if forms.is_hash(word) and forms.abbreviations(word + "0"):  # Digits enough for a hash.
            return [Term(word, prefix=True)]
        if not word.isascii() and len(word) > _SHORTEST_ROOT:
            return [Term(word[: max(len(word) - _ENDING, _SHORTEST_ROOT)], prefix=True)]
        return self._known(forms.inflections(word, self._vocabulary.stem_of) - {word})

    def _guesses(self, word: str) -> list[Term]:
        """Words that begin so, or are one slip away. Another number is no slip."""
        if word.isdigit() or len(word) < _SHORTEST_PREFIX:
            return []
        guesses = [Term(word, prefix=True)]
        if self._corrections_left and len(word) in _CORRECTED_LENGTHS and word.isalpha():
            self._corrections_left -= 1
            guesses += self._known(forms.slips(word))
        return guesses

    def _known(self, guesses: Iterable[str]) -> list[Term]:
        return list(map(Term, self._vocabulary.among(guesses)))
