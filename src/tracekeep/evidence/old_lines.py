"""Telling the lines that a removed Session had from its new ones, by 64-bit hashes."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Any

import msgspec

from tracekeep.evidence.tombstones import Tombstone

_UNREADABLE = (ValueError, RecursionError)
# Where a document sums up its messages.
_TITLES = ("title", "summary")


def _hash(data: bytes) -> int:
    return int.from_bytes(sha256(data).digest()[:8])


def hash_name(name: str) -> int:
    return hash_member("", name)


def hash_member(name: str, value: str) -> int:
    return _hash(f"{name}\0{value}".encode(errors="replace"))


def hash_line(record: bytes) -> int:
    """It ignores the layout of the JSON, and top-level integers, which a rewrite may renumber."""
    line = record.removeprefix(BOM_UTF8).strip()
    with suppress(*_UNREADABLE):
        members = msgspec.json.decode(line, type=dict[str, Any])
        kept = {name: each for name, each in members.items() if type(each) is not int}
        line = msgspec.json.encode(kept, order="sorted")
    return _hash(line)


def hash_line_at(record: bytes, position: int) -> int:
    return _hash(b"%d %d" % (position, hash_line(record)))


def entry_openings(record: bytes) -> list[bytes]:
    """If the Record is a JSON list, what each entry is known by."""
    if record[:16].removeprefix(BOM_UTF8).lstrip().startswith(b"["):
        with suppress(*_UNREADABLE):
            return list(map(_opening, _parsed(record)))
    return []


def hash_entries(record: bytes) -> list[int]:
    return list(map(_hash, entry_openings(record)))


def _opening(entry: Any) -> bytes:
    """An object's first member is its id or time, and the others may change."""
    first = dict([*entry.items()][:1]) if isinstance(entry, dict) else entry
    return json.dumps(first, separators=(",", ":")).encode().strip(b"{}")


def _parsed(document: bytes) -> Any:
    return json.loads(document.decode("utf-8-sig", "replace"), strict=False)


def _written(document: Any) -> bytes:
    return json.dumps(document, indent=2, ensure_ascii=False).encode(errors="backslashreplace")


def is_old(tombstone: Tombstone, record: bytes, position: int) -> bool:
    """Whether the Session had this line, or an entry in it."""
    if tombstone.line_count and position >= tombstone.line_count:
        return False
    return hash_line(record) in tombstone.lines or _has_old_entry(tombstone, record)


def _has_old_entry(tombstone: Tombstone, data: bytes) -> bool:
    return bool(tombstone.id_members) and not tombstone.lines.isdisjoint(_ids_in(tombstone, data))


def _ids_in(tombstone: Tombstone, data: bytes) -> Iterator[int]:
    names = "|".join(map(re.escape, sorted(tombstone.id_members)))
    pattern = rf'"({names})"\s*:\s*("[^"\\]*+(?:\\.[^"\\]*+)*+")'
    for name, value in re.findall(pattern, data.decode(errors="replace")):
        with suppress(ValueError):
            yield hash_member(name, json.loads(value, strict=False))


def without_old_messages(tombstone: Tombstone, document: bytes) -> bytes | None:
    """A trace that is one JSON value, without its old messages. None if it has no others."""
    if hash_line(document) in tombstone.lines:
        return None
    try:
        if isinstance(whole := _parsed(document), list):
            rest = [each for each in whole if _hash(_opening(each)) not in tombstone.lines]
            return document if len(rest) == len(whole) else _written(rest) if rest else None
        messages = list(whole["messages"])
    except (*_UNREADABLE, LookupError, TypeError):
        return None if _has_old_entry(tombstone, document) else document
    new = [each for each in messages if not _has_old_entry(tombstone, json.dumps(each).encode())]
    if len(new) == len(messages):
        return document
    for header in (whole, *whole.values()):
        for name in _TITLES if isinstance(header, dict) else ():
            header.pop(name, None)
    return _written(whole | {"messages": new}) if new else None
