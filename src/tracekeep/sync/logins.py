"""Knowing a login by what it holds, in a file or row whose name does not give it away."""

import json
import re
from typing import Any

import msgspec
from msgspec import Raw

from tracekeep.evidence.rows import Row
from tracekeep.runtimes.tables import RowVersion, words_of

# Logins are small, and lie near the top. What lies deeper is more likely a call's arguments.
_LARGEST_BYTES = 64 << 10
_DEPTH = 3
_DATA_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".ini", ".conf", ".cfg")
_NAMES = (
    r"(?:access|refresh|id|o?auth|bearer|session|api|github|gh)_?token"
    r"|(?:api|private|secret_?access)_?key|secret|password|authorization"
)
_is_login_member = re.compile(rf"(?:.*_)?(?:{_NAMES})").fullmatch
# What a member that says `"type": "oauth"` or the like calls its secrets.
_TYPED_MEMBERS = ("access", "refresh", "key", "token")
_LOGIN_TYPES = ("oauth", "api", "api_key", "wellknown")
# Searching for these is much faster than parsing, and rules out nearly all rows.
_HINTS = (b"token", b"key", b"secret", b"password", b"auth")
_sets_a_login = re.compile(rf"^[ \t]*\w*?(?:{_NAMES})[ \t]*[:=][ \t]*\S{{8}}", re.I | re.M).search


def is_login_file(path: str, size: int) -> bool:
    if size > _LARGEST_BYTES or not path.lower().endswith(_DATA_SUFFIXES):
        return False
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as stream:
            text = stream.read(_LARGEST_BYTES)
    except OSError:  # Archiving it reports that.
        return False
    return _without_logins(text) is not None or bool(_sets_a_login(text))


def without_logins(row: Row) -> Row:
    """The row, with null in place of each credential in the JSON that its columns hold."""
    lowered = row.record.lower()
    if not any(hint in lowered for hint in _HINTS):
        return row
    try:
        version = RowVersion.of(row.record)
        cleaned = {name: _without_logins(value) for name, value in version.values().items()}
    except (ValueError, RecursionError):  # A row that is damaged is still history.
        return row
    if not any(cleaned.values()):
        return row
    cells = version.row or {}
    for name, text in cleaned.items():
        if text is not None:
            if name in version.blobs:
                version.blobs[name] = None
            is_string = bytes(cells[name]).startswith(b'"')
            cells[name] = Raw((json.dumps(text) if is_string else text).encode())
    return Row(row.table, row.id, msgspec.json.encode(version))


def _without_logins(text: object) -> str | None:
    """None unless it is JSON that holds a credential."""
    if not isinstance(text, str | bytes) or len(text) > _LARGEST_BYTES:
        return None
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return json.dumps(document, separators=(",", ":")) if _blank(document, _DEPTH) else None


def _blank(value: Any, depth: int) -> int:
    """Set its credentials to None, and count them."""
    if not depth or not isinstance(value, dict | list):
        return 0
    if isinstance(value, list):
        return sum(_blank(each, depth - 1) for each in value)
    typed = _TYPED_MEMBERS if value.get("type") in _LOGIN_TYPES else ()
    texts = (name for name, each in value.items() if each and isinstance(each, str))
    secret = [name for name in texts if name in typed or _is_login_member(words_of(name))]
    value.update(dict.fromkeys(secret))
    return len(secret) + sum(_blank(each, depth - 1) for each in value.values())
