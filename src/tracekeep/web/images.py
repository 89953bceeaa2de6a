"""The images that a Record embeds. Their bytes tell their type, so none can be a document."""

import binascii
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

# Each format's signature, as base64 spells it.
_TYPES = {b"iVBORw0KGg": "png", b"/9j/": "jpeg", b"R0lGOD": "gif", b"UklGR": "webp"}
_EMBEDDED = re.compile(rb'(?:"|;base64,)((%s)[A-Za-z0-9+/]{24,}+={0,2})"' % b"|".join(_TYPES))


class Image(NamedTuple):
    media_type: str
    data: bytes


def images_in(record: bytes) -> Iterator[Image]:
    for found in _EMBEDDED.finditer(record.replace(b"\\/", b"/")):
        with suppress(binascii.Error):
            yield Image(f"image/{_TYPES[found[2]]}", binascii.a2b_base64(found[1] + b"=="))
