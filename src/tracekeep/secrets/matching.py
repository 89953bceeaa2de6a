"""Finding a text by its hashes, however it is spelled."""

import os
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from math import prod

from tracekeep.secrets import spellings
from tracekeep.secrets.spellings import bare, decoded, escaped, folded, in_base64, variants
from tracekeep.text_hash import BARE, BARE_LINES, FOLDED, RAW, SALT_BYTES, TextHash, hash_text

# With fewer letters and digits, a text needs its punctuation to be told from chance. Without any
# digit it is likely words, which prose has too.
_BARE_FROM, _BARE_WORDS_FROM = 12, 20
# A shorter text turns up by chance: within ids and words, and in base64.
_SHORTEST_DISTINCTIVE = 7
_ENCODED_FROM = 6
_NESTED_FROM = 16
_WINDOWS_TRIED = 200
# The commonest bytes in traces first.
_COMMON = b' "etsnraioclupdhmgf:,/.-_byk10w24v3x56978qzj'

# The `n` of an escaped newline is no letter.
_INSIDE_A_WORD = re.compile(rb"(?<=[A-Za-z0-9])(?<!\\[nrt])[A-Za-z0-9]").match
_CERTIFICATES = re.compile(rb"-----BEGIN CERTIFICATE-----.*?-----END", re.S)
# All OpenSSH keys of one kind begin with the same line.
_KEY_LINES = re.compile(rb"(?<![A-Za-z0-9+/])(?!b3BlbnNzaC1rZXkt)[A-Za-z0-9+/]{60,}").findall
_FEWEST_DISTINCT_IN_A_KEY_LINE = 20


class Matcher:
    """With `whole_words`, a very short text counts only where it is not part of a longer word."""

    def __init__(self, hashes: Iterable[TextHash], *, whole_words: bool = False) -> None:
        self.hashes, self._whole_words = frozenset(hashes), whole_words
        # `re` skips quickly to one literal byte, so anchors are grouped by their rarest.
        groups: dict[tuple[int, int], list[TextHash]] = defaultdict(list)
        for each in self.hashes:
            groups[each.view, each.anchor[_lead(each.anchor)]].append(each)
        self._searches = [
            (view, _pattern(group), group) for (view, _), group in sorted(groups.items())
        ]

    def __bool__(self) -> bool:
        return bool(self.hashes)

    def is_in(self, data: bytes) -> bool:
        return any(self.found(data))

    def has_secret(self, secret: str) -> bool:
        """Whether it has the hashes of all of the secret's spellings."""
        salts = {each.salt for each, _ in self.found(secret.encode(errors="surrogateescape"))}
        return any(self.hashes.issuperset(hash_secret(secret, salt)) for salt in salts)

    def found(self, data: bytes) -> Iterator[tuple[TextHash, bytes]]:
        """Each hash that matches in the data, and its text."""
        views, plain = {RAW: data}, None
        for kind, pattern, group in self._searches:
            if kind == BARE_LINES and kind not in views:
                views[kind] = bare(decoded(spellings.without_file_names(data)))
            elif kind not in views:
                plain = plain or decoded(data)
                views[kind] = bare(plain) if kind == BARE else folded(plain)
            view = views[kind]
            for hit in pattern.finditer(view):
                for each in group:
                    if text := self._text_at(view, hit.start(), each):
                        yield each, text

    def _text_at(self, view: bytes, lead: int, hashed: TextHash) -> bytes | None:
        start = lead - _lead(hashed.anchor) - hashed.offset
        end = start + hashed.size
        if start < 0 or not view.startswith(hashed.anchor, start + hashed.offset):
            return None
        needs_word = self._whole_words and hashed.size < _SHORTEST_DISTINCTIVE
        if needs_word and (_INSIDE_A_WORD(view, start) or _INSIDE_A_WORD(view, end)):
            return None
        text = view[start:end]
        return text if sha256(hashed.salt + text).digest() == hashed.digest else None

    def among(self, parts: Sequence[bytes]) -> set[int]:
        """The indexes of the parts that hold a text, alone or joined to their neighbours."""
        if not self.is_in(b"".join(parts)):
            return set()
        holding = {index for index, part in enumerate(parts) if self.is_in(part)}
        rest = [b"\xff" if index in holding else part for index, part in enumerate(parts)]
        for each in {each for each, _ in self.found(b"".join(rest))}:
            holding.update(Matcher([each], whole_words=self._whole_words)._across(rest))
        return holding

    def _across(self, parts: list[bytes]) -> Iterator[int]:
        def holds(start: int, stop: int) -> bool:
            return self.is_in(b"".join(parts[start:stop]))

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


def _pattern(group: list[TextHash]) -> re.Pattern[bytes]:
    anchors = sorted({each.anchor for each in group})
    rests = (b"%b(?<=%b)" % (re.escape(a[_lead(a) + 1 :]), re.escape(a)) for a in anchors)
    lead = anchors[0][_lead(anchors[0]) :][:1]
    return re.compile(b"%b(?=%b)" % (re.escape(lead), b"|".join(rests)))


def hash_secret(secret: str, salt: bytes = b"") -> list[TextHash]:
    """For a secret in all of its spellings, and for each line of a private key."""
    data = secret.encode(errors="surrogateescape")
    window, forms, salt = _window(data), variants(secret), salt or os.urandom(SALT_BYTES)
    letters, key_lines = bare(decoded(data)), _key_lines(data)
    is_long = len(letters) >= (_BARE_FROM if re.search(rb"\d", letters) else _BARE_WORDS_FROM)
    view, simplified = (BARE, bare) if is_long else (FOLDED, folded)
    texts = {(view, simplified(decoded(form))) for form in forms}
    if is_long and b"\n" in data and not key_lines:
        texts.add((BARE_LINES, letters))
    # Decoding may take its edge for an escape or a line number, as in `C:\token`.
    texts |= {(RAW, each) for each in escaped(data)}
    encoded: list[bytes] = []
    if len(data) >= _ENCODED_FROM:
        encoded += [each for form in forms | escaped(data) for each in in_base64(form)]
    if len(data) >= _NESTED_FROM:
        encoded += [twice for once in in_base64(data) for twice in in_base64(once)]
    for each in encoded:
        if len(bare(each)) > _SHORTEST_DISTINCTIVE:
            texts.add((BARE, bare(each)))
        elif len(each) >= _SHORTEST_DISTINCTIVE:
            texts |= {(RAW, each), (RAW, each.replace(b"+", b"-").replace(b"/", b"_"))}
    anchors = [window, folded(window), *in_base64(window), *_anchors(window)]
    hashes = [hash_text(text, kind, anchors, salt) for kind, text in texts if text.strip()]
    return hashes + [hash_text(line, BARE, [_rarest(line)], salt) for line in key_lines]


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
