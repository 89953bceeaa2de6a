"""The ways in which traces spell a text, and how to undo them."""

import json
import re
import unicodedata
from base64 import b64encode, urlsafe_b64decode
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import quote_from_bytes, quote_plus

_PERCENT = re.compile(rb"%([0-9a-fA-F]{2})")
_DEEPEST_URL = 4
_UNICODE = re.compile(rb"\\\\{0,15}+u[0-9a-fA-F]{4}(?:\\+u[0-9a-fA-F]{4})*")
# ECMA-48: a control sequence, a choice of characters, or a command with a text, such as a link.
_TERMINAL_CODES = re.compile(
    rb"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|[()][0-9A-Z]|\]([^\x07\x1b]{0,4096}+)(?:\x07|\x1b\\\\?))"
)
# In UTF-8: the Latin, Greek, Cyrillic, Armenian and Georgian letters beyond ASCII, and accents.
_LETTERS = re.compile(rb"[\xc3-\xd6\xe1][\x80-\xbf]++(?:[\xc3-\xd6\xe1][\x80-\xbf]++)*+")
_ACCENTS = dict.fromkeys(range(0x300, 0x370))
# As `cat -n`, `grep -n` and the runtimes' tools write them. Traces of traces have several.
_LINE_NUMBERS = r"(?: *+L?\d{1,6}+(?:[:\t]|\\+t|\. | *(?:\||→|│)))*+"
_BREAKS = re.compile(rf"\\(?:n{_LINE_NUMBERS}|[trbf])".encode())
_NUMBERED = re.compile(rf"\n{_LINE_NUMBERS}".encode())
# As `grep -Hn` writes them before a matching line, and before one around it.
_FILE_NAMES = re.compile(rb"(\n|\\n)[\w./-]{1,200}?(?::\d{1,6}:|-\d{1,6}-)")
_IS_BASE64 = re.compile(rb"[\w+/-]+").fullmatch
_FOLDED = bytes.maketrans(b"\t\r\b\f", b"    ").lower()
_PUNCTUATION = bytes(byte for byte in range(128) if not chr(byte).isalnum())

# A part of a message that is not its first, or a piece of one that is being streamed.
_PART = re.compile(rb'\{"(?<!\[\{")(?:text"|type": ?"(?:text|\w+_delta)")')
_STREAMED = re.compile(rb'\{"type": ?"\w+_delta"')
_PIECES = re.compile(rb'"(?:text|thinking|partial_json)": ?"([^"\\]*+(?:\\.[^"\\]*+)*+)"')


def decoded(data: bytes) -> bytes:
    """Without JSON's escapes at any depth, percent-encoding, colours, line numbers and accents."""
    for _ in range(_DEEPEST_URL):
        data, count = _PERCENT.subn(lambda escape: bytes([int(escape[1], 16)]), data)
        if not count:
            break
    data = _UNICODE.sub(_characters, data)
    if b"\x1b" in data:
        # A link's address may hold a secret too, so it moves to the end.
        addresses = filter(None, _TERMINAL_CODES.findall(data))
        data = b"\xff".join([_TERMINAL_CODES.sub(b"", data), *addresses])
    data = _BREAKS.sub(b" ", data.replace(b"\n", b"\\n"))
    return data if data.isascii() else _LETTERS.sub(lambda run: _plain_letters(run[0]), data)


@lru_cache(1 << 14)
def _plain_letters(letters: bytes) -> bytes:
    """In lower case and without accents, as search compares them."""
    text = unicodedata.normalize("NFD", letters.decode(errors="surrogateescape").casefold())
    return text.translate(_ACCENTS).encode(errors="surrogateescape")


def without_file_names(data: bytes) -> bytes:
    return _FILE_NAMES.sub(rb"\1", data)


def _characters(escapes: re.Match[bytes]) -> bytes:
    units = bytes.fromhex(escapes[0].translate(None, b"\\u").decode())
    return units.decode("utf-16-be", "replace").encode()


def folded(decoded_data: bytes) -> bytes:
    """In lower case, and without the backslashes that each wrapping in JSON adds."""
    return decoded_data.translate(_FOLDED, b"\\")


def bare(decoded_data: bytes) -> bytes:
    """Letters and digits alone, in lower case: what search compares, and wrapping leaves."""
    return decoded_data.translate(_FOLDED, _PUNCTUATION)


def variants(text: str) -> set[bytes]:
    """The forms of a text that decoding does not make alike."""
    forms = {text, text.lower(), text.upper()} if not text.isascii() else {text}
    forms |= {unicodedata.normalize(form, each) for form in ("NFC", "NFD") for each in forms}
    found = {each.encode(errors="surrogateescape") for each in forms}
    for each in list(found):
        lines = _NUMBERED.sub(b"\n", each).replace(b"\r\n", b"\n")
        found |= {lines, lines.replace(b"\n", b"\r\n"), lines.replace(b" ", b"+")}
        found.add(each.replace(b"\n", b" "))
    return found


def escaped(data: bytes) -> set[bytes]:
    """As it is, and as JSON and URLs write it."""
    text = data.decode(errors="surrogateescape")
    in_json = (json.dumps(text, ensure_ascii=each)[1:-1] for each in (True, False))
    forms = [text, *in_json, quote_from_bytes(data, ""), quote_plus(data)]
    return {each.encode(errors="surrogateescape") for each in forms}


def in_base64(data: bytes) -> Iterator[bytes]:
    """The characters that it alone decides, at each of the three places where it can begin."""
    for before in range(3):
        first, last = (8 * before + 5) // 6, 8 * (before + len(data)) // 6
        yield b64encode(bytes(before) + data)[first:last]


def from_base64(text: str) -> str:
    """The text that it encodes, if any. It may be coloured, escaped, wrapped or cut."""
    data = decoded(text.encode(errors="replace")).translate(None, b"\\ ").rstrip(b"=")
    if not _IS_BASE64(data):
        return ""
    whole = data[:-1] if len(data) % 4 == 1 else data
    inner = urlsafe_b64decode(whole + b"==").decode(errors="replace").strip("\ufffd")
    return "" if "\ufffd" in inner else inner


def has_parts(data: bytes) -> bool:
    """Whether JSON holds text in pieces, which are read as one."""
    return _PART.search(data) is not None


def is_streamed(data: bytes) -> bool:
    """Whether such a text may have begun on earlier lines."""
    return _STREAMED.search(data) is not None


def joined_parts(line: bytes) -> bytes:
    return b"".join(_PIECES.findall(line)) if has_parts(line) else b""
