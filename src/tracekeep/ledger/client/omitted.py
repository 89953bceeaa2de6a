"""The values of arguments that `@tool` omits, which are masked wherever else they are quoted."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from types import ModuleType
from typing import Any

from tracekeep.ledger.records.content import decode_exactly, encode_json

CREDENTIAL_NAMES = "pass|pw|psk|secret|token|key|auth|cred|login|cookie|identified|private|sig|salt"

_is_credential_name = re.compile(CREDENTIAL_NAMES, re.IGNORECASE).search
_pieces = re.compile(r"[^\s:/@=&?,;]+").findall
_SHORTEST, _WHOLE_WORD_UNDER, _LONGEST_SPLIT = 4, 8, 4096
_DEEPEST, _MOST_LOOKED_AT, _MOST_KEPT, _MOST_DISTINCTIVE = 4, 500, 2000, 64


class OmittedValues:
    """Threads may share it."""

    def __init__(self, replacement: str = "[masked:omitted]") -> None:
        self._replacement = replacement
        # The latest values that may be keys. A part or an encoding of one is masked too.
        self.distinctive: list[str] = []
        # Each spelling of a value, and that spelling inside JSON.
        self._spellings: dict[str, str] = {}

    def __bool__(self) -> bool:
        return bool(self._spellings)

    def add(self, value: Any) -> None:
        """Add a value, and what may be secret inside it."""
        for text in _texts(value):
            if len(text) >= _SHORTEST and text not in self._spellings:
                self._spellings.update(_spellings(text))
                if len(text) < _LONGEST_SPLIT and is_distinctive(text):
                    self.distinctive.append(text)
        del self.distinctive[:-_MOST_DISTINCTIVE]
        for oldest in list(self._spellings)[:-_MOST_KEPT]:
            self._spellings.pop(oldest, None)

    def update(self, other: "OmittedValues") -> None:
        self._spellings.update(other._spellings)
        self.distinctive = list(dict.fromkeys(self.distinctive + other.distinctive))

    def quoted_in(self, text: str) -> list[str]:
        return list(filter(text.__contains__, list(self._spellings)))

    def mask(self, text: str) -> str:
        for value in sorted(self.quoted_in(text), key=len, reverse=True):
            if len(value) < _WHOLE_WORD_UNDER:
                text = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", self._replacement, text)
            else:
                text = text.replace(value, self._replacement)
        return text

    def mask_bytes(self, data: bytes, is_json: bool) -> bytes:
        text = data.decode(errors="surrogateescape")
        if not is_json:
            return self.mask(text).encode(errors="surrogateescape")
        if any(escaped in text for escaped in list(self._spellings.values())):
            return encode_json(self._mask_value(decode_exactly(text)))
        return data

    def _mask_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.mask(name): self._mask_value(member) for name, member in value.items()}
        if isinstance(value, list):
            return list(map(self._mask_value, value))
        if isinstance(value, str):
            return self.mask(value)
        return self._replacement if type(value) is int and str(value) in self._spellings else value


def is_distinctive(value: str) -> bool:
    """A part of an omitted value that is a plain word or number would mask innocent text."""
    plain = value.isdigit() or (value.isalpha() and value[1:].islower())
    return len(value) >= _WHOLE_WORD_UNDER and not plain


def _texts(value: Any) -> Iterator[str]:
    """A plain value, the distinctive parts of a collection, and an object's named credentials.

    A client or a context is omitted for its bulk, and its other attributes are no secrets.
    """
    if type(value) is int:
        yield str(value)
    waiting = [(value, 0, True)]
    for looked_at, (value, depth, counts) in enumerate(waiting):
        if isinstance(value, bytes | bytearray):
            value = value.decode(errors="surrogateescape")
        if isinstance(value, str) and counts:
            if not depth or is_distinctive(value):
                yield value
            if len(value) < _LONGEST_SPLIT:
                yield from filter(is_distinctive, _pieces(value))
        elif depth < _DEEPEST and looked_at < _MOST_LOOKED_AT:
            waiting += [(part, depth + 1, flag) for part, flag in _parts(value, counts)]


def _parts(value: Any, counts: bool) -> list[tuple[Any, bool]]:
    members: list[tuple[Any, Any]] = []
    with suppress(Exception):  # Any code may run behind these.
        if isinstance(value, list | tuple | set | frozenset):
            members = [("", part) for part in islice(value, _MOST_LOOKED_AT)]
        elif isinstance(value, Mapping):
            members = list(islice(value.items(), _MOST_LOOKED_AT))
        elif not isinstance(value, type | ModuleType):
            slots = [(name, getattr(value, name, None)) for name in getattr(value, "__slots__", ())]
            members, counts = [*getattr(value, "__dict__", {}).items(), *slots], False
    return [(part, counts or bool(_is_credential_name(str(name)))) for name, part in members]


def _spellings(text: str) -> Iterator[tuple[str, str]]:
    from urllib.parse import quote, quote_plus

    forms = [text]
    if len(text) < _LONGEST_SPLIT:
        data = text.encode(errors="backslashreplace")
        forms += [
            repr(text)[1:-1],
            repr(data)[2:-1],
            _escaped(text),
            quote(data, ""),
            quote_plus(data),
        ]
    return ((form, _escaped(form)) for form in forms)


def _escaped(text: str) -> str:
    return encode_json(text.encode(errors="backslashreplace").decode())[1:-1].decode()
