"""Paths that hold a forgotten secret.

Each name that holds any part of the secret is stored as `forgotten-` and 32 bits of its hash. That
tells it from the other names in its folder, so the file is still followed.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from xxhash import xxh32_hexdigest

if TYPE_CHECKING:
    from tracekeep.secrets.matching import Matcher

_PREFIX = "forgotten-"
_REDACTED = rf"{_PREFIX}[0-9a-f]{{8}}(?:\.jsonl?)?(?:\.zst)?"
_ENDING = r"(?:\.jsonl?)?(?:\.zst)?$"
# The names, and between them what divides them. `#` follows a database.
_NAMES = r"([/\\#])"

# A folder -> the names in it, by their redacted forms.
_listings: dict[str, dict[str, str]] = {}


def redact(path: str, secrets: Matcher) -> str:
    if not secrets.is_in(os.fsencode(path)):
        return path
    parts = re.split(_NAMES, path)
    for index in secrets.among(list(map(os.fsencode, parts))):
        if index % 2 == 0 and parts[index] and not re.fullmatch(_REDACTED, parts[index]):
            parts[index] = _redacted(parts[index])
    return "".join(parts)


def _redacted(name: str) -> str:
    return f"{_PREFIX}{xxh32_hexdigest(os.fsencode(name))}{re.findall(_ENDING, name)[0]}"


def resolve(path: str) -> str:
    """The path on this machine. A name that is no longer there stays redacted."""
    if _PREFIX not in path:
        return path
    real = ""
    for part in re.split(_NAMES, path):
        real += _named(os.path.dirname(real), part) if re.fullmatch(_REDACTED, part) else part
    return real


def _named(folder: str, redacted: str) -> str:
    if redacted not in _listings.get(folder, ()):
        with suppress(OSError):
            names = (part for name in os.listdir(folder) for part in re.split(_NAMES, name))
            _listings[folder] = {_redacted(name): name for name in names}
    return _listings.get(folder, {}).get(redacted, redacted)
