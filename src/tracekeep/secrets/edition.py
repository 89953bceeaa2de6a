"""Telling whether an earlier search for secrets was made by the same rules and code."""

from functools import cache
from pathlib import Path

from xxhash import xxh3_64_intdigest

_PACKAGE = Path(__file__).parents[1]
# Outside this folder: what a colour is, and which texts of a Session are searched.
_ALSO_DECISIVE = ("control_codes.py", "index/schema.py", "query/masked/parts.py")


def _digest_of_files() -> int:
    own = (_PACKAGE / "secrets").rglob("*")
    files = [each for each in own if each.is_file() and each.parent.name != "__pycache__"]
    files += (_PACKAGE / each for each in _ALSO_DECISIVE)
    return xxh3_64_intdigest(b"".join(map(Path.read_bytes, sorted(files))))


# Taken as the code is loaded: a server that outlives an upgrade must not pass for the new release.
_LOADED = _digest_of_files()


@cache
def digest() -> int:
    """Changes with anything that could change what is found."""
    from kingfisher_sdk import __version__

    return xxh3_64_intdigest(f"{__version__} {_LOADED}".encode())
