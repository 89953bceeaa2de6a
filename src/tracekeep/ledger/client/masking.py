"""Masking what is captured without being asked for. Once it is signed, it can only be erased."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from types import ModuleType
from typing import Any

from msgspec import Raw

from tracekeep.ledger.client.recorder import logger
from tracekeep.ledger.records.content import decode_exactly, encode_json
from tracekeep.ledger.screening import is_distinctive, suspects

_MARK = "[masked:omitted]"
_NAMES = "pass|pwd|secret|token|key|auth|cred|login|cookie|identified|private|sig"
_is_secret_name = re.compile(_NAMES, re.IGNORECASE).search
# A credential is long or has a name, a flag or an address by it. Text with none of these does not
# make the agent wait for the rules to load.
_may_hold_secret = re.compile(
    rf"""[^\s"',]{{12}}|{_NAMES}|\s-+\w|@""".encode(), re.IGNORECASE
).search
_pieces = re.compile(r"[^\s:/@=&?,;]+").findall
_SHORTEST, _WHOLE_WORD_UNDER, _LONGEST_SPLIT = 4, 8, 4096
_DEEPEST, _MOST_LOOKED_AT, _MOST_KEPT = 4, 500, 2000


class Masker:
    """Masks likely secrets, and the values of arguments that were omitted. Threads may share it."""

    def __init__(self) -> None:
        # Each spelling of an omitted value, and that spelling inside JSON.
        self._omitted: dict[str, str] = {}

    def omit(self, value: Any) -> None:
        """Mask a value wherever it is quoted from now on, and what may be secret inside it."""
        for text in _texts(value):
            if len(text) >= _SHORTEST and text not in self._omitted:
                self._omitted.update(_spellings(text))
        for oldest in list(self._omitted)[:-_MOST_KEPT]:
            self._omitted.pop(oldest, None)

    def join(self, other: "Masker") -> None:
        """From now on both mask what either is told to omit."""
        other._omitted.update(self._omitted)
        self._omitted = other._omitted

    def masked(self, payload: Any) -> Any:
        """Return text, bytes or a JSON value in the same form. What cannot be masked is dropped."""
        try:
            if isinstance(payload, str):
                return self._text(payload.encode(errors="backslashreplace").decode())
            if isinstance(payload, bytes):
                return self._bytes(payload)
            return self._json(encode_json(payload))
        except Exception:
            logger.exception("a payload is left out, because it could not be masked")
            return "[not stored: it could not be masked]"

    def _text(self, text: str) -> str:
        return _without_secrets(self._without_omitted(text).encode()).decode()

    def _bytes(self, data: bytes) -> bytes:
        try:
            return self._text(data.decode()).encode()
        except UnicodeDecodeError:  # Binary data is full of what only looks random.
            text = self._without_omitted(data.decode(errors="surrogateescape"))
            return text.encode(errors="surrogateescape")

    def _json(self, data: bytes) -> Raw:
        text = data.decode()
        if any(escaped in text for escaped in list(self._omitted.values())):
            data = encode_json(self._within(decode_exactly(data)))
        return Raw(_without_secrets(data))

    def _within(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._within(name): self._within(member) for name, member in value.items()}
        if isinstance(value, list):
            return list(map(self._within, value))
        if isinstance(value, str):
            return self._without_omitted(value)
        return _MARK if type(value) is int and str(value) in self._omitted else value

    def _without_omitted(self, text: str) -> str:
        for value in sorted(filter(text.__contains__, list(self._omitted)), key=len, reverse=True):
            if len(value) < _WHOLE_WORD_UNDER:
                text = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", _MARK, text)
            else:
                text = text.replace(value, _MARK)
        return text


def _without_secrets(data: bytes) -> bytes:
    if not (_may_hold_secret(data) and suspects([data])):
        return data
    from tracekeep.secrets import mask_record

    return mask_record(data)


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
    return [(part, counts or bool(_is_secret_name(str(name)))) for name, part in members]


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
