"""Message content, which runtimes write as a string or as a list of typed parts."""

import re
from typing import Any

import msgspec

from tracekeep.runtimes.calls import readable, string_at
from tracekeep.runtimes.decoding import recover

_IMAGES = ("image", "input_image", "local_image", "inputImage")
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?").fullmatch


def text_and_images(content: Any) -> tuple[str, bool]:
    """The parts' text joined by newlines, and whether an image is among them."""
    if isinstance(content, str):
        return content, False
    if not isinstance(content, list):
        return ("" if content is None else readable(content)), False
    if len(content) == 1 and (only := string_at(content[0], "text")) is not None:
        return only, False
    texts, images = [], False
    for part in content:
        if not isinstance(part, dict):
            texts.append(readable(part))
        elif isinstance(text := part.get("text"), str):
            texts.append(text)
        elif part.get("type") in _IMAGES:
            images = True
        elif part.get("type") != "encrypted_content":
            texts.append(readable({key: part[key] for key in part if key != "encrypted_content"}))
    return "\n".join(texts), images


def has_image(attachments: list[Any] | None, type_member: str) -> bool:
    media_types = (string_at(each, type_member) or "" for each in attachments or ())
    return any(each.startswith("image/") for each in media_types)


def whole_number(value: Any, scale: int = 1) -> int | None:
    """A count or duration from a field of no fixed type, in which it may be text."""
    if isinstance(value, str) and _NUMBER(value):
        value = float(value)
    number = value * scale if type(value) in (int, float) else -1
    return round(number) if 0 <= number < 2**40 else None


def decoded(raw: msgspec.Raw) -> Any:
    """A field that was left undecoded, because it is seldom needed."""
    try:
        return msgspec.json.decode(raw) if raw else None
    except (msgspec.DecodeError, UnicodeDecodeError):  # A lone surrogate, or bad bytes.
        return recover(b'{"value":%s}' % bytes(raw))[0][0]["value"]


def unquoted(value: Any) -> Any:
    """The JSON that a string holds. Anything else, such as JSON that was cut, stays as it is."""
    try:
        return msgspec.json.decode(value) if isinstance(value, str) else value
    except (msgspec.DecodeError, RecursionError):
        return value
