"""A hash by which a text can be found again without being kept."""

import os
from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

SALT_BYTES = 16

# The views of the data in which a text can be looked for. `secrets.matching` makes them.
RAW, FOLDED, BARE, BARE_LINES = range(4)


class TextHash(NamedTuple):
    view: int
    # A few bytes of the text and their offset in it. They say where to try the digest.
    anchor: bytes
    offset: int
    size: int
    salt: bytes
    # SHA-256 of the salt and the text.
    digest: bytes


def hash_text(
    text: bytes, view: int = RAW, anchors: Iterable[bytes] = (), salt: bytes = b""
) -> TextHash:
    """Its anchor is the longest of `anchors` that is in the text, or else the text's start."""
    anchor = max((each for each in anchors if each and each in text), key=len, default=text[:2])
    salt = salt or os.urandom(SALT_BYTES)
    return TextHash(view, anchor, text.index(anchor), len(text), salt, sha256(salt + text).digest())
