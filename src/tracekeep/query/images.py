"""The images in a Record, recognised by their bytes: each runtime wraps them in its own way."""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

_KINDS = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"RIFF.{4}WEBP",
}
# A whole JSON string, or the end of a data URL, that begins as one of those does in base64.
_ENCODED = re.compile(
    rb'(?:"|base64,)((?:iVBORw0K|\\?/9j\\?/|R0lGOD|UklGR)(?:[A-Za-z0-9+/=]++|\\[/nr]|\\u00..)*+)'
)
_ESCAPE = re.compile(rb"\\u00([0-9a-fA-F]{2})|\\[nr]")


class Image(Struct):
    # "png", "jpeg", "gif" or "webp".
    kind: str
    data: bytes


def images_in(content: bytes) -> list[Image]:
    """Each once, though a runtime may write it twice in a line."""
    return list({image.data: image for image in _images(content)}.values())


def _images(content: bytes) -> Iterator[Image]:
    for found in _ENCODED.finditer(content):
        written = _ESCAPE.sub(lambda escape: bytes.fromhex((escape[1] or b"").decode()), found[1])
        with suppress(ValueError):
            data = b64decode(written + b"==")
            yield from (
                Image(kind, data) for kind, start in _KINDS.items() if re.match(start, data, re.S)
            )
