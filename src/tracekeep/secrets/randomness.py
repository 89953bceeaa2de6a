"""How much likelier a run of characters is to have been drawn by chance than written.

Writing is priced by each pair of neighbours, in bits. The prices are estimates, and not trained.
"""

import re
from functools import cache, lru_cache
from itertools import product, starmap
from math import log2

# The letters that often follow each letter, in English and in programs.
_FOLLOWERS = dict(
    re.findall(
        r"(\w):(\w+)",
        "a:bcdfgiklmnprstuvwxy b:aeijlorsuy c:acehiklorstuy d:abdegilorsuy "
        "e:abcdefgilmnpqrstvwxy f:aefilorstuy g:aeghilnorsu h:aeiortuy i:abcdefglmnoprstvxz "
        "j:aeosu k:aeis l:adefilostuy m:abeilmopsuy n:acdefgiklnostuvy o:abcdfgiklmnoprstuvwx "
        "p:adehiloprstuy q:lu r:acdegiklmnorstuvy s:acehiklmopqstuwy t:acehiloprstuy "
        "u:abcdegilmnprst v:aeio w:aehinors x:aceipt y:eimnpst z:aeio",
    )
)
# A row for the first character's class and a column for the second's. The classes are those of
# `_MEMBERS`, and then the signs that are seldom written inside a word.
_PRICES = (
    (3.6, 8.0, 8.5, 4.5, 6.5, 6.5, 6.5, 11.0),
    (4.2, 4.4, 8.0, 5.0, 7.5, 7.5, 7.5, 11.0),
    (9.5, 9.5, 3.7, 4.5, 8.0, 5.5, 5.5, 11.0),
    (4.8, 6.0, 6.0, 8.0, 9.0, 9.5, 9.5, 11.0),
    (5.0, 6.5, 6.0, 8.0, 5.5, 4.0, 8.0, 9.0),
    (10.0, 11.0, 11.0, 5.0, 7.0, 4.0, 3.5, 10.0),
    (6.0, 7.0, 6.0, 8.0, 5.5, 7.5, 7.5, 9.5),
    (6.5, 8.0, 8.0, 9.0, 8.0, 9.0, 9.0, 10.0),
)
_MEMBERS = (
    "abcdefghijklmnopqrstuvwxyz",
    "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
    "0123456789",
    "_-./",
    "([{<",
    ")]}>",
    ",:;=\"'",
)
_ODD_PAIR, _ODD_TURN, _REPEAT = 6.0, 4.0, 4.0
# What pairs cannot see: a change of case that begins no word, and a sign between two letters.
_ODD_TURNS = re.compile(
    rb"(?<=[a-z])[A-Z](?![a-z]{2}|[A-Z]{2}|[A-Z]?$)|(?<=[A-Z]{2})[a-z]{1,2}(?=[^a-z])|(?<=\W)[a-z](?=[A-Z])"
    rb"|(?<=[A-Za-z0-9])[~^#$%&@!?;`]++(?=[^\"')])|(?<=[^-=\s])[>)\]}](?=[A-Za-z0-9])|[(\[{<][^\w\s\"'(\[{<]{2}"
).findall
_HEX = re.compile(rb"[0-9a-f-]+|[0-9A-F-]+").fullmatch
_ALPHABETS = [
    (re.compile(members).search, size)
    for members, size in ((rb"[a-z]", 26), (rb"[A-Z]", 26), (rb"\d", 10), (rb"[^\w+/=.-]", 24))
]
# So many characters settle it.
_ENOUGH = 128
_ROUGH_PAIRS = 9


@lru_cache(maxsize=4096)
def _randomness(value: bytes) -> float:
    size = 16 if _HEX(value) else 2 + sum(size for has, size in _ALPHABETS if has(value))
    written = sum(map(_price, value, value[1:])) + _ODD_TURN * len(_ODD_TURNS(value))
    return written - (len(value) - 1) * log2(max(size, 10))


def randomness(value: bytes) -> float:
    """In bits: about +2 for each random character, and -1 for each of a word or of code."""
    return _randomness(value[:_ENOUGH])


def roughness(text: bytes) -> bytes:
    """For each byte, roughly the price of the nine pairs that end there. Quick on long texts.

    A whole number stands in for an array of bytes, none of whose sums overflows.
    """
    groups, prices = _rough_tables()
    size = len(text) + _ROUGH_PAIRS + 1
    each = int.from_bytes(text.translate(groups), "little")
    pairs = (each + (each << 12)).to_bytes(size, "little").translate(prices)
    sums = int.from_bytes(pairs[: len(text)], "little") * int.from_bytes(b"\1" * _ROUGH_PAIRS)
    return sums.to_bytes(size, "little")


@cache
def _rough_tables() -> tuple[bytes, bytes]:
    """Each byte's group, of which the last is free, and the mean price for two groups."""
    letters = ["aeiou", "lnrst", "bcdfghmpy", "jkqvwxz"]
    names = [*letters, *map(str.upper, letters), *_MEMBERS[2:], "!#$%&*+?@\\^`|~"]
    groups = [each.encode() for each in names]
    prices = bytearray(256)
    for (row, firsts), (column, seconds) in product(enumerate(groups), repeat=2):
        total = sum(starmap(_price, product(firsts, seconds)))
        prices[16 * row + column] = round(total / len(firsts) / len(seconds))
    numbers = {byte: number for number, group in enumerate(groups) for byte in group}
    return bytes(numbers.get(byte, 15) for byte in range(256)), bytes(prices)


@cache
def _price(before: int, after: int) -> float:
    first, second = chr(before), chr(after)
    if max(before, after) > 127:
        return _REPEAT
    price = _PRICES[_class(first)][_class(second)]
    if first == second or (first.isalnum() and after == before + 1):
        return min(price, _REPEAT)
    in_word = first.isalpha() and second.isalpha() and (first.isupper() or second.islower())
    if in_word and second.lower() not in _FOLLOWERS[first.lower()]:
        return price + _ODD_PAIR
    return price


@cache
def _class(character: str) -> int:
    return next((at for at, each in enumerate(_MEMBERS) if character in each), len(_MEMBERS))
