"""Recovering what can be read of a line that did not decode as it stood."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import msgspec

from tracekeep.model.facts import Count

T = TypeVar("T")

_MAX_FALSE_STARTS = 200
_UNFIT = object()
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_NOT_FILLER = re.compile(r"[^\s\0\ufeff]").search
_USAGE_KEY = re.compile("(?i)usage|tokens").search
_COUNT_KEY = re.compile("(?i)tokens$|^(cache.*|read|write|reasoning|thoughts|tool)$").search
_as_count = partial(msgspec.convert, type=Count | None, strict=False)
_SURROGATES = re.compile("[\ud800-\udfff]")


def integer(digits: str) -> int | str:
    """Python refuses a number of thousands of digits, which JSON allows. That stays text."""
    try:
        return int(digits)
    except ValueError:
        return digits


_decoder = json.JSONDecoder(strict=False, parse_int=integer, parse_constant=lambda _name: None)


def recover(line: bytes | memoryview) -> tuple[list[dict[str, Any]], bool]:
    """Return the whole objects in a line, and whether the line is damaged.

    Objects may be glued together, follow NUL bytes or follow a record that was cut short.
    """
    text = str(line, "utf-8", "replace")
    found: list[dict[str, Any]] = []
    # Past a cut, an object may be a mere part of the cut record: it counts only if whole
    # objects follow it to the end of the line.
    doubtful: list[dict[str, Any]] = []
    false_starts = position = 0
    while start := _NOT_FILLER(text, position):
        position = start.start()
        try:
            value, end = _decoder.raw_decode(text, position)
        except json.JSONDecodeError:
            value = None
        if isinstance(value, dict):
            (doubtful if false_starts else found).append(_without_surrogates(value))
            position = end
            continue
        if not doubtful:
            false_starts += 1
        doubtful.clear()
        position = text.find('{"', position + 1)
        if position < 0 or false_starts > _MAX_FALSE_STARTS:
            break
    return found + doubtful, bool(false_starts) or len(found) > 1 or "\0" in text


def whole_list(document: memoryview) -> bytes | None:
    """A JSON list as strict JSON, without a byte order mark or halves of surrogate pairs."""
    if bytes(document[:16]).removeprefix(BOM_UTF8).lstrip().startswith(b"["):
        with suppress(ValueError, RecursionError):
            entries = _decoder.decode(str(document, "utf-8-sig", "replace"))
            return msgspec.json.encode(_without_surrogates(entries))
    return None


def objects_in(line: bytes) -> list[dict[str, Any]]:
    """The line's one object, or else those that can be recovered from it."""
    with suppress(RecursionError):
        try:
            return [_decode_object(line)]
        except (msgspec.DecodeError, UnicodeDecodeError):
            return recover(line)[0]
    return []


def convert(value: dict[str, Any], shape: type[T]) -> tuple[T | None, bool]:
    """Fit an object to `shape`, leaving out fields of another type; say whether any was."""

    def decode(whole: Any) -> T:
        # By way of JSON, because only that can fill a Raw field. 7.0 and "7" are taken for 7.
        return msgspec.json.decode(msgspec.json.encode(whole), type=shape, strict=False)

    with suppress(msgspec.ValidationError):
        return decode(value), False
    with suppress(msgspec.ValidationError):
        return decode(_fitting(value, decode)), True
    return None, True


def has_bad_count(value: Any, in_usage: bool = False) -> bool:
    """Whether something that stands for a number of tokens is none."""
    if isinstance(value, list):
        return any(has_bad_count(each, in_usage) for each in value)
    for key, member in value.items() if isinstance(value, dict) else ():
        if isinstance(member, dict | list):
            if has_bad_count(member, in_usage or bool(_USAGE_KEY(key))):
                return True
        elif in_usage and _COUNT_KEY(key) and not _fits(member, _as_count):
            return True
    return False


def _fitting(value: Any, decode: Callable[[Any], object]) -> Any:
    """The value without the members that do not decode. Each is tried alone, in its place."""
    if isinstance(value, dict):
        members = ((k, _fitted(v, partial(_in_object, decode, k))) for k, v in value.items())
        return {key: each for key, each in members if each is not _UNFIT}
    elements = (_fitted(each, lambda element: decode([element])) for each in value)
    return [each for each in elements if each is not _UNFIT]


def _in_object(decode: Callable[[Any], object], key: str, member: Any) -> object:
    return decode({key: member})


def _fitted(value: Any, decode: Callable[[Any], object]) -> Any:
    if _fits(value, decode):
        return value
    right_kind = isinstance(value, dict | list) and _fits(type(value)(), decode)
    return _fitting(value, decode) if right_kind else _UNFIT


def _fits(value: Any, decode: Callable[[Any], object]) -> bool:
    try:
        decode(value)
    except msgspec.ValidationError as error:
        return "missing required field" in str(error)  # One of those beside it.
    return True


def _without_surrogates(value: Any) -> Any:
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATES.sub("\ufffd", value)
    if isinstance(value, list):
        return [_without_surrogates(member) for member in value]
    if isinstance(value, dict):
        return {_without_surrogates(key): _without_surrogates(each) for key, each in value.items()}
    return value
