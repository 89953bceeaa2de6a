"""Recovering JSON objects from a line that did not decode as it stood."""

import json
import re
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

_MAX_FALSE_STARTS = 200
_MAX_ODD_FIELDS = 50
_FILLER = re.compile(r"[\s\0\ufeff]*")
_SURROGATES = re.compile("[\ud800-\udfff]")
_PATH_STEP = re.compile(r"\.([^.\[`]+)|\[(\d+)\]")
_decoder = json.JSONDecoder(strict=False, parse_constant=lambda _name: None)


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
    while (position := _skip_filler(text, position)) < len(text):
        try:
            value, end = _decoder.raw_decode(text, position)
        except ValueError:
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


def convert(value: dict[str, Any], shape: type[T]) -> tuple[T | None, bool]:
    """Fit an object to `shape`, leaving out fields of another type; say whether any was."""
    for attempt in range(_MAX_ODD_FIELDS):
        try:
            # By way of JSON, because only that can fill a Raw field.
            return msgspec.json.decode(msgspec.json.encode(value), type=shape), attempt > 0
        except msgspec.ValidationError as error:
            steps = _PATH_STEP.findall(str(error).partition(" - at `$")[2])
            if not steps:
                break
            *parents, last = [name or int(index) for name, index in steps]
            holder: Any = value
            try:
                for step in parents:
                    holder = holder[step]
                del holder[last]
            except (LookupError, TypeError):  # The error does not name a dictionary's keys.
                break
    return None, True


def _skip_filler(text: str, position: int) -> int:
    filler = _FILLER.match(text, position)
    return filler.end() if filler else position


def _without_surrogates(value: Any) -> Any:
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATES.sub("\ufffd", value)
    if isinstance(value, list):
        return [_without_surrogates(member) for member in value]
    if isinstance(value, dict):
        return {_without_surrogates(key): _without_surrogates(each) for key, each in value.items()}
    return value
