"""Telling a URI from a path. A URI may hold a key, so no message repeats one."""

import re

from tracekeep.errors import InvalidInputError

# What `pathlib` makes of a URI. One letter is a drive.
_COLLAPSED = re.compile(r"(?:s3|gs|gcs|abfss?|hdfs|viewfs|file):[/\\](?!/)", re.IGNORECASE).match
# A raw `/`, `?` or `#` in the key, whose rest would pass for the path and be shown.
_CUT_KEY = re.compile(r"[^:]*://[^/?#@]*:[^/?#@]*[/?#].*@", re.DOTALL).match


def is_uri(given: str) -> bool:
    """Refuse one that would be misread."""
    if _COLLAPSED(given):
        raise InvalidInputError(
            f"a URI begins with {given.partition(':')[0]}://. In Python, give it as a string."
        )
    if _CUT_KEY(given):
        raise InvalidInputError(
            f"cannot use {without_key(given)}: percent-encode its key, as %2F for /, "
            "and any @ in its path, as %40"
        )
    return "://" in given


def without_key(uri: str) -> str:
    return f"{uri.partition('://')[0]}://…"
