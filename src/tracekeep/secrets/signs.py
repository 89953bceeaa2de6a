"""Knowing a text again, however it is spelled, without holding it.

A *sign* is a salted hash of one spelling, and an *anchor* of a few bytes that says where to try it.
"""

import os
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from math import prod

from tracekeep.secrets.spellings import bare, decoded, escaped, folded, in_base64, variants

# The view of the data that it is looked for in, its anchor, the anchor's offset in the text, the
# text's length, a salt, and the SHA-256 of the salt and the text.
Sign = tuple[int, bytes, int, int, bytes, bytes]
RAW, FOLDED, BARE = range(3)

# With fewer letters and digits, a text needs its punctuation to be told from chance. Without any
# digit it is likely words, which prose has too.
_BARE_FROM, _BARE_WORDS_FROM = 12, 20
# A shorter text turns up by chance: within ids and words, and in base64.
_TELLING_FROM = 7
_ENCODED_FROM = 6
_NESTED_FROM = 16
_WINDOWS_TRIED = 200
_SALT_BYTES = 16
# The commonest bytes in traces first.
_COMMON = b' "etsnraioclupdhmgf:,/.-_byk10w24v3x56978qzj'

_CERTIFICATES = re.compile(rb"-----BEGIN CERTIFICATE-----.*?-----END", re.S)
# All OpenSSH keys of one kind begin with the same line.
_KEY_LINES = re.compile(rb"(?<![A-Za-z0-9+/])(?!b3BlbnNzaC1rZXkt)[A-Za-z0-9+/]{60,}").findall
_FEWEST_DISTINCT_IN_A_KEY_LINE = 20


class Signs:
    """With `whole_words`, a very short text counts only where it is not part of a longer word."""

    def __init__(self, signs: Iterable[Sign], *, whole_words: bool = False) -> None:
        self.signs, self._whole_words = frozenset(signs), whole_words
        # `re` skips quickly to one literal byte, so anchors are grouped by their rarest.
        groups: dict[tuple[int, int], list[Sign]] = defaultdict(list)
        for sign in self.signs:
            groups[sign[0], sign[1][_lead(sign[1])]].append(sign)
        self._searches = [(view, _pattern(group), group) for (view, _), group in groups.items()]

    def __bool__(self) -> bool:
        return bool(self.signs)

    def is_in(self, data: bytes) -> bool:
        return any(self.found(data))

    def knows(self, secret: str) -> bool:
        """Whether it has all of the secret's signs."""
        salts = {sign[4] for sign, _ in self.found(secret.encode(errors="surrogateescape"))}
        return any(self.signs.issuperset(signs_of(secret, salt)) for salt in salts)

    def found(self, data: bytes) -> Iterator[tuple[Sign, bytes]]:
        """Each sign that holds in the data, and the text that it stands for."""
        views, plain = {RAW: data}, None
        for kind, pattern, group in self._searches:
            if kind not in views:
                plain = plain or decoded(data)
                views[kind] = bare(plain) if kind == BARE else folded(plain)
            view = views[kind]
            for hit in pattern.finditer(view):
                for sign in group:
                    if text := self._text_at(view, hit.start(), sign):
                        yield sign, text

    def _text_at(self, view: bytes, lead: int, sign: Sign) -> bytes | None:
        _, anchor, offset, size, salt, digest = sign
        start = lead - _lead(anchor) - offset
        if start < 0 or not view.startswith(anchor, start + offset):
            return None
        text = view[start : start + size]
        if self._whole_words and size < _TELLING_FROM:
            edges = view[max(start - 1, 0) : start + 1], view[start + size - 1 : start + size + 1]
            if any(len(edge) == 2 and edge.isalnum() for edge in edges):
                return None
        return text if sha256(salt + text).digest() == digest else None

    def among(self, parts: Sequence[bytes], glue: bytes = b"") -> set[int]:
        """The indexes of the parts that hold a text, alone or with their neighbours."""
        if not self.is_in(glue.join(parts)):
            return set()
        holding = {index for index, part in enumerate(parts) if self.is_in(part)}
        rest = [b"\xff" if index in holding else part for index, part in enumerate(parts)]
        for sign in {sign for sign, _ in self.found(glue.join(rest))}:
            holding.update(Signs([sign], whole_words=self._whole_words)._across(rest, glue))
        return holding

    def _across(self, parts: list[bytes], glue: bytes) -> Iterator[int]:
        def holds(start: int, stop: int) -> bool:
            return self.is_in(glue.join(parts[start:stop]))

        first, count = 0, len(parts)
        while holds(first, count):
            stop = bisect_left(range(count), True, first, key=lambda at: holds(first, at))
            first = bisect_left(range(stop), True, first, key=lambda at: not holds(at, stop))
            yield from range(first - 1, stop)


def _rarity(byte: int) -> int:
    return _COMMON.index(byte) if byte in _COMMON else len(_COMMON)


def _lead(anchor: bytes) -> int:
    """Where its rarest byte is, other than the last: `re` rules a branch out by its first byte."""
    return max(range(len(anchor) - 1), key=lambda at: _rarity(anchor[at]), default=0)


def _pattern(group: list[Sign]) -> re.Pattern[bytes]:
    anchors = sorted({sign[1] for sign in group})
    rests = (b"%b(?<=%b)" % (re.escape(a[_lead(a) + 1 :]), re.escape(a)) for a in anchors)
    lead = anchors[0][_lead(anchors[0]) :][:1]
    return re.compile(b"%b(?=%b)" % (re.escape(lead), b"|".join(rests)))


def sign_of(text: bytes, view: int = RAW, anchors: Iterable[bytes] = (), salt: bytes = b"") -> Sign:
    """For exactly these bytes. Its anchor is the longest of `anchors` in it, or else its start."""
    anchor = max((each for each in anchors if each and each in text), key=len, default=text[:2])
    salt = salt or os.urandom(_SALT_BYTES)
    return view, anchor, text.index(anchor), len(text), salt, sha256(salt + text).digest()


def signs_of(secret: str, salt: bytes = b"") -> list[Sign]:
    """For a secret in all of its spellings, and for each line of a private key."""
    data = secret.encode(errors="surrogateescape")
    window, forms, salt = _window(data), variants(secret), salt or os.urandom(_SALT_BYTES)
    letters = bare(decoded(data))
    is_long = len(letters) >= (_BARE_FROM if re.search(rb"\d", letters) else _BARE_WORDS_FROM)
    view, simplified = (BARE, bare) if is_long else (FOLDED, folded)
    texts = {(view, simplified(decoded(form))) for form in forms}
    # What stands beside it can make an escape of its edge, as a backslash does of `token`.
    whole = simplified(decoded(data))
    sides = [b"\\" + data, b"%" + data, b"%4" + data, b"\n" + data, data + b"41n"]
    if not whole.strip() or any(whole not in simplified(decoded(each)) for each in sides):
        texts |= {(RAW, each) for each in escaped(data)}
    encoded: list[bytes] = []
    if len(data) >= _ENCODED_FROM:
        encoded += [each for form in forms | escaped(data) for each in in_base64(form)]
    if len(data) >= _NESTED_FROM:
        encoded += [twice for once in in_base64(data) for twice in in_base64(once)]
    for each in encoded:
        if len(bare(each)) > _TELLING_FROM:
            texts.add((BARE, bare(each)))
        elif len(each) >= _TELLING_FROM:
            texts |= {(RAW, each), (RAW, each.replace(b"+", b"-").replace(b"/", b"_"))}
    anchors = [window, folded(window), *in_base64(window), *_anchors(window)]
    signs = [sign_of(text, kind, anchors, salt) for kind, text in texts if text.strip()]
    return signs + [sign_of(line, BARE, [_rarest(line)], salt) for line in _key_lines(data)]


def _anchors(window: bytes) -> list[bytes]:
    once = list(in_base64(window))
    return [bare(each) for each in (window, *once, *(t for o in once for t in in_base64(o)))]


def _window(data: bytes) -> bytes:
    """The few bytes that all anchors are made from, so that together they tell no more."""
    size = 2 + (len(data) >= _ENCODED_FROM) + (len(data) >= _NESTED_FROM)
    text = bare(decoded(data))

    def cost(window: bytes) -> tuple[bool, float]:
        is_stable = window.isalnum() and window.lower() in text
        return not is_stable, sum(map(_frequency, _anchors(window)))

    starts = range(min(max(len(data) - size, 0) + 1, _WINDOWS_TRIED))
    return min((data[start : start + size] for start in starts), key=cost)


def _frequency(anchor: bytes) -> float:
    """Roughly how much it costs to look for: a little for each lead, and a hash for each hit."""
    shares = [0.1 * 0.92 ** _rarity(byte) for byte in anchor]
    return min(shares[:-1], default=1) + 20 * prod(shares)


def _rarest(line: bytes) -> bytes:
    return min((line[start : start + 4] for start in range(len(line) - 3)), key=_frequency)


def _key_lines(data: bytes) -> set[bytes]:
    """Tools print keys in part, and with anything before each line."""
    if b"PRIVATE KEY" not in data:
        return set()
    lines = set(map(bare, _KEY_LINES(decoded(_CERTIFICATES.sub(b"", data)))))
    return {line for line in lines if len(set(line)) >= _FEWEST_DISTINCT_IN_A_KEY_LINE}
