"""Finding a text in raw Records, however often it was wrapped in JSON and whatever was escaped."""

import json
import re

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|(.?))", re.S)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}
# Characters that JSON encoders leave as they are, and their escapes in case one does not.
_PLAIN_RUN = re.compile(rb"[A-Za-z0-9]+")
_ESCAPED_PLAIN = re.compile(rb"\\u00(?:3\d|[4-7])").search


class Needle:
    def __init__(self, text: str) -> None:
        self._exact = text.encode(errors="surrogateescape")
        self._plain = _unescaped(json.dumps(text)[1:-1])
        self._clue = max(_PLAIN_RUN.findall(self._exact), key=len, default=b"")

    def may_be_in(self, content: bytes | bytearray) -> bool:
        return self._clue in content or _ESCAPED_PLAIN(content) is not None

    def is_in(self, content: bytes | bytearray) -> bool:
        if self._exact in content:
            return True
        return (
            bool(self._plain)
            and self.may_be_in(content)
            and self._plain in _unescaped(content.decode(errors="replace"))
        )


def _unescaped(text: str) -> str:
    """A form that is the same at any depth of escaping. Backslashes and CRs are dropped."""

    def plain(found: re.Match[str]) -> str:
        return chr(int(found[1], 16)).strip("\\") if found[1] else _ESCAPED.get(found[2], found[2])

    # Through UTF-16, surrogate pairs become the characters that they stand for.
    whole = _ESCAPE.sub(plain, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return whole.replace("\r", "")
