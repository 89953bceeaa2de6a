"""Other ways in which a word may have been written. The index tells which of them occur."""

import re
from collections.abc import Callable
from string import ascii_lowercase

from tracekeep.index.scripts import UNSPACED
from tracekeep.index.text import parts_of
from tracekeep.query.search.snippets import words_of

# What English questions are made of, whatever they ask about. Rarity sorts out other languages'.
_FILLER = """a about after again all also am an and any are aren't as at be because been before
being both but by can can't could couldn't did didn't do does doesn't doing don't each even ever for
from get gets got had has have he her here his how i i'd i'm i've if in instead into is isn't it
it's its just like may me might must my no not of off on only onto or other our out over really
shall she should since so some still such than that that's the their them then there these they
this those though to too up us very was wasn't we we've were weren't what what's when where whether
which while who whom why will with won't would you your"""
FILLER = frozenset(_FILLER.split())
_ENDINGS = """e s es ed ing ings er ers or ors y ies ied ying ly ely al ally ment ments ement ion
ions ation ations ate ates ated ating ive ity ities able ence ent ance ant ness ure ures"""
_SPELLINGS = (("our", "or"), ("is", "iz"), ("ys", "yz"))
_HASH = re.compile(r"(?=.*[0-9])[0-9a-f]{4,64}|[a-f]{7,64}").fullmatch
# Git abbreviates to no fewer digits than this unless it is told to.
_SHORT_HASH = 7
_SHORTEST_INFLECTED = 3


def inflections(word: str, stem_of: Callable[[str], str]) -> set[str]:
    """English words with the same stem, in British and American spelling. Most do not exist."""
    if len(word) < _SHORTEST_INFLECTED or not (word.isascii() and word.isalpha()):
        return set()
    found = {f"{word}s"}
    for spelling in _spellings(word):
        stem = stem_of(spelling)
        starts = {stem, stem + stem[-1], stem.removesuffix("i"), spelling}
        guesses = (start + ending for start in starts for ending in ["", *_ENDINGS.split()])
        found.update(guess for guess in guesses if stem_of(guess) == stem)
    return found


def _spellings(word: str) -> set[str]:
    start, rest = word[:3], word[3:]
    pairs = [*_SPELLINGS, *(pair[::-1] for pair in _SPELLINGS)]
    return {word, *(start + rest.replace(one, other) for one, other in pairs)}


def is_hash(word: str) -> bool:
    return _HASH(word) is not None


def abbreviations(digits: str) -> set[str]:
    return {digits[:length] for length in range(_SHORT_HASH, len(digits))}


def slips(word: str) -> set[str]:
    """With one letter left out, added, changed or swapped with the next."""
    letters = set(ascii_lowercase)
    if not word.isascii():  # An alphabet's letters lie close together.
        codes = range(max(ord(max(word)) - 32, 0), ord(max(word)) + 32)
        letters |= {letter for letter in map(chr, codes) if letter.islower()} | set(word)
    found = set()
    for at in range(len(word) + 1):
        start, rest = word[:at], word[at:]
        found |= {start + rest[1:], start + rest[1:2] + rest[:1] + rest[2:]}
        found.update(start + letter + end for letter in letters for end in (rest, rest[1:]))
    return found - {word}


def is_unspaced(text: str) -> bool:
    return not text.isascii() and re.search(f"[{UNSPACED}]", text) is not None


def smaller_parts(text: str) -> list[str]:
    """The words of a path, the parts of an identifier, or the likely words of an unspaced run."""
    runs = re.findall(f"[{UNSPACED}]+|[^{UNSPACED}]+", text) if is_unspaced(text) else [text]
    if len(runs) > 1:
        return [run for run in runs if words_of(run)]
    if is_unspaced(text):
        letters = words_of(text)
        # Most Chinese, Japanese and Korean words have two characters. Alphabets need more.
        length = 2 if max(text) >= "\u3005" else 4
        starts = range(len(letters) - length + 1) if len(letters) > length else ()
        return ["".join(letters[start : start + length]) for start in starts]
    if len(words := words_of(text)) > 1:
        return re.findall("[A-Za-z0-9]+", text) if text.isascii() else words
    return [part.decode() for part in parts_of(text.encode())] if text.isascii() else []
