"""A JSON file that lists entries of many Sessions, and is written anew for each entry.

It is kept as rows, so that an entry is stored once and can be forgotten without the others.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from tracekeep.evidence.capture import Capture, FoundFile, Outcome
from tracekeep.evidence.files import ROWS, open_decoded
from tracekeep.evidence.rows import Row, capture_rows
from tracekeep.evidence.store import Source

# The table of a file that is a list. In an object, each member is a table of its own name.
_TOP = ""
# The id of a member that is no list.
_ALONE = ""


def capture_list(capture: Capture, seen: FoundFile) -> Outcome:
    # Taken as older than the archive, it adds its entries and deletes none.
    return capture_rows(capture, seen, entries_in(seen.path), changed=-1, is_native=False)


def entries_in(path: str) -> list[Row]:
    """Raise `OSError` unless the file is whole JSON."""
    with open_decoded(path) as stream:
        text = stream.read().decode("utf-8-sig", "replace")
    try:
        return list(dict.fromkeys(_rows(json.loads(text))))
    except (ValueError, RecursionError) as error:
        raise OSError("it is half written, or is not JSON") from error


def _rows(whole: Any) -> Iterator[Row]:
    for table, member in (whole if isinstance(whole, dict) else {_TOP: whole}).items():
        has_many = isinstance(member, list)
        for entry in member if has_many else [member]:
            row_id = sha256(encoded(entry)).hexdigest()[:32] if has_many else _ALONE
            yield Row(table, row_id, encoded({"table": table, "id": row_id, "row": entry}))


def encoded(value: Any, indent: int | None = None) -> bytes:
    """Not by msgspec, which refuses the half of an emoji that JavaScript may write."""
    separators = None if indent else (",", ":")
    text = json.dumps(value, ensure_ascii=False, indent=indent, separators=separators)
    return text.encode(errors="backslashreplace")


def as_list(records: list[bytes]) -> bytes:
    """The file, with every entry that it has ever had."""
    members: dict[str, Any] = defaultdict(list)
    for version in map(json.loads, records):
        table, entry = version["table"], version["row"]
        if version["id"] == _ALONE:
            members[table] = entry
        elif isinstance(members[table], list):
            members[table].append(entry)
    return encoded(members.get(_TOP, members or []), indent=2)


def is_list(source: Source) -> bool:
    """Any other rows are a database's."""
    return source.framing == ROWS and source.key is None and source.name.endswith(".json")
