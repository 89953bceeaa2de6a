"""Telling the lines that a removed Session had from those that it has got since.

A *mark* is 64 bits of a hash: of a line, of a JSON member that tells an entry, or of a file's name.
"""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Any

import msgspec

from tracekeep.evidence.tombstones import Forgotten

_UNREADABLE = (ValueError, RecursionError)
# Where a document sums up its messages.
_TITLES = ("title", "summary")


def _mark(data: bytes) -> int:
    return int.from_bytes(sha256(data).digest()[:8])


def mark_of_name(name: str) -> int:
    return mark_of_member("", name)


def mark_of_member(name: str, value: str) -> int:
    return _mark(f"{name}\0{value}".encode(errors="replace"))


def mark_of_line(record: bytes) -> int:
    """The same however its JSON is laid out, and whatever number a rewrite gives the line."""
    line = record.removeprefix(BOM_UTF8).strip()
    with suppress(*_UNREADABLE):
        members = msgspec.json.decode(line, type=dict[str, Any])
        kept = {name: each for name, each in members.items() if type(each) is not int}
        line = msgspec.json.encode(kept, order="sorted")
    return _mark(line)


def is_old(forgotten: Forgotten, record: bytes, position: int) -> bool:
    """Whether the Session had this line, or an entry in it."""
    if forgotten.horizon and position >= forgotten.horizon:
        return False
    return mark_of_line(record) in forgotten.marks or _has_old_entry(forgotten, record)


def _has_old_entry(forgotten: Forgotten, data: bytes) -> bool:
    return bool(forgotten.members) and not forgotten.marks.isdisjoint(_members(forgotten, data))


def _members(forgotten: Forgotten, data: bytes) -> Iterator[int]:
    names = "|".join(map(re.escape, sorted(forgotten.members)))
    pattern = rf'"({names})"\s*:\s*("[^"\\]*+(?:\\.[^"\\]*+)*+")'
    for name, value in re.findall(pattern, data.decode(errors="replace")):
        with suppress(ValueError):
            yield mark_of_member(name, json.loads(value, strict=False))


def abridged(forgotten: Forgotten, document: bytes) -> bytes | None:
    """A trace that is one JSON object, without its old messages. None if it has no others."""
    if mark_of_line(document) in forgotten.marks:
        return None
    try:
        whole = json.loads(document.decode("utf-8-sig", "replace"), strict=False)
        messages = list(whole["messages"])
    except (*_UNREADABLE, LookupError, TypeError):
        return None if _has_old_entry(forgotten, document) else document
    new = [each for each in messages if not _has_old_entry(forgotten, json.dumps(each).encode())]
    if len(new) == len(messages):
        return document
    for header in (whole, *whole.values()):
        for name in _TITLES if isinstance(header, dict) else ():
            header.pop(name, None)
    text = json.dumps(whole | {"messages": new}, indent=2, ensure_ascii=False)
    return text.encode(errors="backslashreplace") if new else None
