"""Item text as the search index sees it."""

import io
import re
from functools import lru_cache

from tracekeep.control_codes import TERMINAL_CODE
from tracekeep.index.scripts import NON_JOINER, may_change, pieces, spaced, unmarked
from tracekeep.model import roles

_ASCII = bytes(range(128))
_ROLES_WITH_PARTS = frozenset((*roles.CONVERSATION, roles.DELEGATION, roles.SHELL_CALL))
# Separates identifiers, so that no phrase spans two. The tokenizer takes this character for a word.
_SEPARATOR = " \ue000 ".encode()
# An extra term of every Item of conversation, so that a search can be limited to those.
TALK = "\ue001"
_TALK = f" {TALK}".encode()
_ONLY_ALPHANUMERICS = bytes(byte if bytes([byte]).isalnum() else 32 for byte in range(256))
_PART = re.compile(rb"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+").findall
# Passes over words in lower case, which have only one part.
_MAYBE_COMPOUND = re.compile(rb"[a-z ]* ([^ ]*)").findall
_LONGEST_IDENTIFIER = 80
_COLOURS = re.compile(f"\x1b{TERMINAL_CODE}".encode())
_AFTER_ESCAPE = re.compile(rb"\\(?:[nrt]|u001b\[[0-9;]*m)([A-Za-z0-9]+)").findall
_UNICODE_ESCAPES = re.compile(rb"\\u(?!00[0-7])[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*").findall


def search_forms(text: str, encoded: bytes, role: str) -> tuple[bytes | None, bytes | None]:
    """Return the normalised text (None if unchanged) and extra search terms (None if none)."""
    normalised = None
    if len(encoded) != len(text) and may_change(encoded.translate(None, _ASCII).decode()):
        written = io.BytesIO()
        written.writelines(spaced(piece).encode() for piece in pieces(text))
        normalised = written.getvalue() or b" "
    if b"\x1b" in encoded:
        normalised = _COLOURS.sub(b"", normalised or encoded) or b" "
    terms = _escaped_words(encoded) if b"\\" in encoded else []
    if normalised and NON_JOINER in text:
        terms += _joined_words(text)
    if role in _ROLES_WITH_PARTS:
        terms.append(_identifier_parts(encoded, role))
    return normalised, _SEPARATOR.join(terms) or None


def _escaped_words(encoded: bytes) -> list[bytes]:
    """Words after or in JSON escapes. These are extra terms, since `C:\\temp` is no escape."""
    first, last = encoded.find(b"\\"), encoded.rfind(b"\\")  # Far faster than a pattern finds them.
    end = encoded.find(b" ", last) % (len(encoded) + 1)
    words = list(dict.fromkeys(_AFTER_ESCAPE(encoded, first, end)))
    for escapes in dict.fromkeys(_UNICODE_ESCAPES(encoded, first, end)):
        words.append(spaced(escapes.decode("unicode_escape")).encode(errors="replace"))
    return words


def _joined_words(text: str) -> list[bytes]:
    """Words without their non-joiners. These are extra terms, since each part is a word too."""
    words = re.findall(rf"\b\w++(?:{NON_JOINER}++\w++)++", unmarked(text))
    return [spaced(word.replace(NON_JOINER, "")).encode() for word in dict.fromkeys(words)]


def parts_of(word: bytes) -> list[bytes]:
    """`parseHTTPResponse2` as `parse HTTP Response 2`. Nothing for a plain word or a hash."""
    parts = _PART(word) if len(word) <= _LONGEST_IDENTIFIER else []
    # Random letters and digits fall into parts of one or two characters.
    return parts if len(parts) == 2 or 2 < len(parts) <= len(word) / 2.5 else []


@lru_cache(1 << 14)
def _split_identifier(word: bytes) -> bytes:
    return b" ".join(parts_of(word))


def _identifier_parts(encoded: bytes, role: str) -> bytes:
    """The parts of a text's identifiers. The tokenizer splits those with `_` or `-` by itself."""
    words = dict.fromkeys(_MAYBE_COMPOUND(b" " + encoded.translate(_ONLY_ALPHANUMERICS)))
    parts = _SEPARATOR.join(filter(None, map(_split_identifier, words)))
    return parts + _TALK if role in roles.CONVERSATION else parts
