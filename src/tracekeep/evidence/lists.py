"""A JSON file that lists entries of many Sessions, and is written anew for each entry.

It is kept as rows, so that an entry is stored once and can be forgotten without the others.
"""

from collections import defaultdict
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Raw

from tracekeep.evidence.capture import Capture, FoundFile, Outcome
from tracekeep.evidence.files import ROWS, open_decoded
from tracekeep.evidence.rows import Row, capture_rows
from tracekeep.evidence.store import Source

# The table of a file that is a list. In an object, each member is a table of its own name.
_TOP = ""
# The id of a member that is no list.
_ALONE = ""


class _Entry(msgspec.Struct):
    table: str
    id: str
    row: Raw


def capture_list(capture: Capture, seen: FoundFile) -> Outcome:
    # Taken as older than the archive, it adds its entries and deletes none.
    return capture_rows(capture, seen, entries_in(seen.path), changed=-1, is_native=False)


def entries_in(path: str) -> list[Row]:
    """Raise `OSError` unless the file is a whole JSON list or object."""
    with open_decoded(path) as stream:
        text = stream.read().removeprefix(b"\xef\xbb\xbf")
    try:
        return list(dict.fromkeys(_rows(text)))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise OSError("it is half written, or is no JSON list") from error


def _rows(text: bytes) -> Iterator[Row]:
    is_bare = text.lstrip().startswith(b"[")
    members = {_TOP: Raw(text)} if is_bare else msgspec.json.decode(text, type=dict[str, Raw])
    for table, member in members.items():
        has_many = bytes(member).lstrip().startswith(b"[")
        for written in msgspec.json.decode(member, type=list[Raw]) if has_many else [member]:
            value = msgspec.json.format(bytes(written), indent=-1)
            row_id = sha256(value).hexdigest()[:32] if has_many else _ALONE
            yield Row(table, row_id, msgspec.json.encode(_Entry(table, row_id, Raw(value))))


def as_list(records: list[bytes]) -> bytes:
    """The file, with every entry that it has ever had."""
    members: dict[str, Any] = defaultdict(list)
    for entry in (msgspec.json.decode(record, type=_Entry) for record in records):
        if entry.id == _ALONE:
            members[entry.table] = entry.row
        elif isinstance(members[entry.table], list):
            members[entry.table].append(entry.row)
    whole = members.get(_TOP, members or [])
    return msgspec.json.format(msgspec.json.encode(whole), indent=2)


def is_list(source: Source) -> bool:
    """Any other rows are a database's."""
    return source.framing == ROWS and source.key is None and source.name.endswith(".json")
