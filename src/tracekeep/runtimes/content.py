"""Message content, which runtimes write as a string or as a list of typed parts."""

from typing import Any

from tracekeep.runtimes.calls import readable

_IMAGES = ("image", "input_image", "local_image", "inputImage")


def text_and_images(content: Any) -> tuple[str, bool]:
    """The parts' text joined by newlines, and whether an image is among them."""
    if isinstance(content, str):
        return content, False
    if not isinstance(content, list):
        return ("" if content is None else readable(content)), False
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


def whole_number(value: Any, scale: int = 1) -> int | None:
    """A count or duration from a field of no fixed type."""
    number = value * scale if type(value) in (int, float) else -1
    return round(number) if 0 <= number < 2**40 else None
