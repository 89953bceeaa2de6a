"""One spelling for the words of every script, for the search index and for queries alike.

The tokenizer folds case and Latin accents. All else is done here, before it sees the text.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

# Scripts that put no spaces between words. Each character is indexed as a word and a query becomes
# a phrase, so that a word is found although no spaces surround it.
UNSPACED = (
    "\u0e00-\u109f"  # Thai, Lao, Tibetan, Myanmar
    "\u1100-\u11ff\u3130-\u318f\uac00-\ud7af"  # Korean, whose particles are joined to its words
    "\u1780-\u17ff\u1950-\u1aaf\u1b00-\u1b7f\u1bc0-\u1bff"  # Khmer, Tai, Buginese, Balinese, Batak
    "\ua000-\ua4cf\ua980-\ua9ff\uaa60-\uaadf"  # Yi, Javanese, more Myanmar and Tai
    "\u3005-\u3007\u3040-\u312f\u31a0-\u31ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\U00017000-\U0001b2ff\U00020000-\U0003ffff"  # Chinese, Japanese, Tangut
)
# What writers add or leave out at will. The vowel signs of Indic scripts are not among these.
_OPTIONAL = (
    "\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f"  # Accents
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"  # Hebrew
    "\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06dc\u06df-\u06e8\u06ea-\u06ed\u08d3-\u08ff"
    "\u0711\u0730-\u074a"  # Arabic, Syriac
    "\u00ad\u200d\u180b-\u180d\ufe00-\ufe0f\U000e0100-\U000e01ef"  # Hints on how to draw a word
)
# Letters that have such a mark built in: Greek, Arabic, and Russian's yo. Its short i is a letter.
_MARKED = "\u0386-\u03ce\u1f00-\u1ffc\u0622-\u0626\u06c0\u06c2\u06d3\u0400\u0401\u0450\u0451"
# Ligatures, and letters in their joined, wide or narrow shapes.
_SHAPES = "\ufb00-\ufdf9\ufe70-\ufefc\uff10-\uff19\uff21-\uff3a\uff41-\uff5a\uff66-\uffdc"
# Letters that are typed as others, though Unicode has no way to take them apart.
_TYPED_AS = {
    **dict(zip("ØøŁłĐđĦħ\u0131", "OoLlDdHhi", strict=True)),
    "ß": "ss",
    "ẞ": "SS",
    "Æ": "Ae",
    "æ": "ae",
    "Œ": "Oe",
    "œ": "oe",
    # Alef wasla, and the kaf, yeh and digits that Arabic and Persian keyboards have for each other.
    **dict(zip("\u0671\u06a9\u06cc\u0649", "\u0627\u0643\u064a\u064a", strict=True)),
    **{chr(zero + digit): str(digit) for zero in (0x660, 0x6F0) for digit in range(10)},
}
_TYPED_OTHERWISE = f"[{''.join(_TYPED_AS)}]"
# Persian writers put it between the parts of a word, or a space, or nothing.
NON_JOINER = "\u200c"
# Not the other Latin letters, punctuation, symbols and emoji, which are most of what is not ASCII.
_MAY_CHANGE = (
    "[^\0-\xac\xae-\u02ff\u1e00-\u1eff\u2002-\u200c\u200e-\u20cf\u2190-\u2bff\ufffd"
    "\U0001f000-\U0001faff]"
)
# Long texts are folded in pieces to save memory: with one emoji, Python uses 4 bytes a character.
_PIECE = 1 << 16
_SHORT, _ASCII = 100, bytes(range(128))


def may_change(text: str) -> bool:
    """A quick test of whether `spaced` has anything to do."""
    if text.isascii():
        return False
    if len(text) > _SHORT:  # Most of it is ASCII, which is dropped faster than it is searched.
        others = text.encode(errors="surrogatepass").translate(None, _ASCII)
        text = others.decode(errors="surrogatepass")
    return bool(re.search(_MAY_CHANGE, text) or re.search(_TYPED_OTHERWISE, text))


def unmarked(text: str) -> str:
    """Composed, in letters' plain shapes, and without optional marks."""
    if not may_change(text):  # Also spares most commands the time to compile the patterns.
        return text
    # Python finds a pattern several times as fast if it does not begin with a repeat.
    text = re.sub(
        f"[{_SHAPES}][{_SHAPES}]*", lambda found: unicodedata.normalize("NFKC", found[0]), text
    )
    text = unicodedata.normalize("NFC", text)
    text = re.sub(
        f"[{_MARKED}][{_MARKED}]*", lambda found: unicodedata.normalize("NFD", found[0]), text
    )
    text = re.sub(_TYPED_OTHERWISE, lambda found: _TYPED_AS[found[0]], text)
    return re.sub(f"[{_OPTIONAL}]", "", text)


def spaced(text: str) -> str:
    """Unmarked, and with spaces around each character of a script that has none."""
    if not may_change(text):
        return text
    return re.sub(f"[{UNSPACED}]+", lambda found: found[0].replace("", " "), unmarked(text))


@cache
def joins_previous(character: str) -> bool:
    """Whether it may make one letter with the character before it."""
    is_korean_ending = "\u1160" <= character <= "\u11ff"
    return is_korean_ending or character in "\uff9e\uff9f" or is_mark(character)


def is_mark(character: str) -> bool:
    return unicodedata.category(character)[0] == "M"


def pieces(text: str, length: int = _PIECE) -> Iterator[str]:
    """Cut about every `length` characters, and never inside a letter."""
    start = 0
    while start < len(text):
        end = start + length
        while end < len(text) and joins_previous(text[end]):
            end += 1
        yield text[start:end]
        start = end
