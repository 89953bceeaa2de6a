"""Item text as it is stored, and as the search index sees it."""

import re

from tracekeep.compression import compress, decompress

_COMPRESSED_FROM = 400

# Scripts written without spaces. Each character is indexed as a word and a query is a phrase of
# them, so that words of any length are found, also where they touch Latin text.
CJK = "\u3005-\u3007\u3040-\u30ff\u3130-\u318f\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
_CJK_RUN = re.compile(f"[{CJK}]+")
# What is left of UTF-8 without these is the first bytes that such characters can have.
_OTHER_BYTES = bytes(byte for byte in range(256) if not 0xE3 <= byte <= 0xF0)


def stored(text: str, encoded: bytes) -> str | bytes:
    return text if len(encoded) < _COMPRESSED_FROM else compress(encoded)


def stored_json(encoded: bytes) -> str | bytes:
    return encoded.decode() if len(encoded) < _COMPRESSED_FROM else compress(encoded)


def restored(data: str | bytes | None) -> str | None:
    return decompress(data).decode() if isinstance(data, bytes) else data


def spaced(text: str) -> str:
    return _CJK_RUN.sub(lambda run: f" {' '.join(run[0])} ", text)


def searchable(text: str, encoded: bytes) -> bytes:
    if len(encoded) != len(text) and encoded.translate(None, _OTHER_BYTES):
        return spaced(text).encode()
    return encoded
