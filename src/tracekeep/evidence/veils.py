"""Paths that hold a forgotten secret.

Each name that has a part in it is stored as `forgotten-` and 32 bits of its hash. That tells it
from the other names in its folder, so the file is still followed.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from xxhash import xxh32_hexdigest

if TYPE_CHECKING:
    from tracekeep.secrets.signs import Signs

_PREFIX = "forgotten-"
_VEILED = rf"{_PREFIX}[0-9a-f]{{8}}(?:\.jsonl?)?(?:\.zst)?"
_ENDING = r"(?:\.jsonl?)?(?:\.zst)?$"
# The names, and between them what divides them. `#` follows a database.
_NAMES = r"([/\\#])"

# A folder -> the names in it, by what stands for them.
_listings: dict[str, dict[str, str]] = {}


def veil(path: str, secrets: Signs) -> str:
    if not secrets.is_in(os.fsencode(path)):
        return path
    parts = re.split(_NAMES, path)
    for index in secrets.among(list(map(os.fsencode, parts))):
        if index % 2 == 0 and parts[index] and not re.fullmatch(_VEILED, parts[index]):
            parts[index] = _veiled(parts[index])
    return "".join(parts)


def _veiled(name: str) -> str:
    return f"{_PREFIX}{xxh32_hexdigest(os.fsencode(name))}{re.findall(_ENDING, name)[0]}"


def unveil(path: str) -> str:
    """The path on this machine. A name that is no longer there stays veiled."""
    if _PREFIX not in path:
        return path
    real = ""
    for part in re.split(_NAMES, path):
        real += _named(os.path.dirname(real), part) if re.fullmatch(_VEILED, part) else part
    return real


def _named(folder: str, veiled: str) -> str:
    if veiled not in _listings.get(folder, ()):
        with suppress(OSError):
            names = (part for name in os.listdir(folder) for part in re.split(_NAMES, name))
            _listings[folder] = {_veiled(name): name for name in names}
    return _listings.get(folder, {}).get(veiled, veiled)
