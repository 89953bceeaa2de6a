"""The style, script and icon. Each address has a hash of its file, so browsers may keep it."""

from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import NamedTuple

from tracekeep.export.html.environment import stylesheet

_TYPES = {"web.css": "text/css", "web.js": "text/javascript", "icon.svg": "image/svg+xml"}


class Asset(NamedTuple):
    name: str
    media_type: str
    data: bytes


@cache
def assets() -> dict[str, Asset]:
    """By path. The style begins with the HTML export's."""
    found = {}
    for name, media_type in _TYPES.items():
        data = files("tracekeep.web").joinpath("static", name).read_bytes()
        data = stylesheet().encode() + data if name == "web.css" else data
        found[f"/static/{sha256(data).hexdigest()[:12]}/{name}"] = Asset(name, media_type, data)
    return found
