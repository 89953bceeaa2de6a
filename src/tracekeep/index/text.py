"""Item text as the search index sees it."""

import io
import re
from functools import lru_cache

from tracekeep.inert import TERMINAL_CODE
from tracekeep.model import roles

# Scripts written without spaces. Each character is indexed as a word and a query is a phrase of
# them, so that words of any length are found, also where they touch Latin text.
CJK = (
    "\u3005-\u3007\u3040-\u30ff\u3130-\u318f\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
_CJK_RUN = f"[{CJK}]+"
# A long text is worked on in pieces: one emoji makes each of its characters take four bytes.
_PIECE = 1 << 16
# In UTF-8 such characters begin with 0xE3 to 0xF0, which few others do.
_OTHER_BYTES = bytes(byte for byte in range(256) if not 0xE3 <= byte <= 0xF0)
_CJK_START = re.compile(rb"[\xe3-\xed]|\xef[\xa4-\xab\xbd\xbe]|\xf0[\xa0-\xbf]").search

_ROLES_WITH_PARTS = frozenset((*roles.CONVERSATION, roles.DELEGATION, roles.SHELL_CALL))
# A private-use character is a word to the tokenizer. It keeps a phrase within one identifier.
_BETWEEN = " \ue000 ".encode()
# Another, among the parts of conversation, so that search can ask for that alone.
TALK = "\ue001"
_TALK = f" {TALK}".encode()
_ONLY_ALPHANUMERICS = bytes(byte if bytes([byte]).isalnum() else 32 for byte in range(256))
_PART = re.compile(rb"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+").findall
# A word that goes on after its first part.
_COMPOUND = re.compile(rb" ((?>[A-Z]?[a-z]+|[A-Z]+|[0-9]+)[^ ]+)").findall
_LONGEST_IDENTIFIER = 80
_COLOURS = re.compile(f"\x1b{TERMINAL_CODE}".encode())
_AFTER_ESCAPE = re.compile(rb"\\(?:[nrt]|u001b\[[0-9;]*m)([A-Za-z0-9]+)").findall
_UNICODE_ESCAPES = re.compile(rb"\\u(?!00[0-7])[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*").findall


def spaced(text: str) -> str:
    if text.isascii():  # Also spares most commands the time to compile the pattern.
        return text
    return re.sub(_CJK_RUN, lambda run: run[0].replace("", " "), text)


def search_forms(text: str, encoded: bytes, role: str) -> tuple[bytes | None, bytes | None]:
    """What to index in place of the text, if it will not do as it is, and what beside it."""
    words = None
    if len(encoded) != len(text) and encoded.translate(None, _OTHER_BYTES) and _CJK_START(encoded):
        pieces = io.BytesIO()
        for start in range(0, len(text), _PIECE):
            pieces.write(spaced(text[start : start + _PIECE]).encode())
        words = pieces.getvalue()
    if b"\x1b" in encoded:
        words = _COLOURS.sub(b"", words or encoded) or b" "
    parts = _behind_escapes(encoded) if b"\\" in encoded else []
    if role in _ROLES_WITH_PARTS:
        parts.append(_identifier_parts(encoded, role))
    return words, _BETWEEN.join(parts) or None


def _behind_escapes(encoded: bytes) -> list[bytes]:
    """Words that JSON's escapes hide. The text stays as it is, since `C:\\temp` has no tab."""
    words = list(dict.fromkeys(_AFTER_ESCAPE(encoded)))
    for run in dict.fromkeys(_UNICODE_ESCAPES(encoded)) if b"\\u" in encoded else ():
        words.append(spaced(run.decode("unicode_escape")).encode(errors="replace"))
    return words


def parts_of(word: bytes) -> list[bytes]:
    """`parseHTTPResponse2` as `parse HTTP Response 2`. Nothing for a plain word or a hash."""
    parts = _PART(word) if len(word) <= _LONGEST_IDENTIFIER else []
    # Random letters and digits fall into parts of one or two characters.
    return parts if len(parts) == 2 or 2 < len(parts) <= len(word) / 2.5 else []


@lru_cache(1 << 14)
def _spelled_out(word: bytes) -> bytes:
    return b" ".join(parts_of(word))


def _identifier_parts(encoded: bytes, role: str) -> bytes:
    """The parts of a text's identifiers. The tokenizer splits those with `_` or `-` by itself."""
    words = dict.fromkeys(_COMPOUND(b" " + encoded.translate(_ONLY_ALPHANUMERICS)))
    parts = _BETWEEN.join(filter(None, map(_spelled_out, words)))
    return parts + _TALK if role in roles.CONVERSATION else parts
