"""A rough test of whether a text is in English."""

import re

_WORD = re.compile(r"(?<!\S)[^\W\d_]+(?=[,.?!:]?(?:\s|$))")
_LAST_LATIN = "\u024f"
# Frequent in English, and rare in other languages.
_ENGLISH = re.compile(
    r"\b(the|and|of|to|that|this|it|with|for|you|is|are|not|be|what|how|why|can|from|have|please"
    r"|we|my|should|then|when|which|if|or|by|use|add|fix|run|make|there)\b"
)
_ENOUGH_WORDS = 8


def is_in_another_script(text: str) -> bool:
    """Names from code are in Latin letters in any language, so a quarter of others is enough."""
    letters = [each for each in text if each.isalpha()]
    return 4 * sum(each > _LAST_LATIN for each in letters) > len(letters)


def is_foreign(text: str) -> bool:
    words = _WORD.findall(text.lower())
    has_sign = len(words) >= _ENOUGH_WORDS or not all(map(str.isascii, words))
    return is_in_another_script(text) or (has_sign and not _ENGLISH.search(" ".join(words)))
