"""A saved conversation as the rows that the database gives, and those rows as such a file."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from tracekeep.runtimes.base import listed
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.contents import member
from tracekeep.runtimes.kiro_classic.tables import CONVERSATIONS, TURN, TURNS


def as_turn(value: Any) -> Any:
    """Early releases wrote a turn as a pair."""
    return dict(zip(("user", "assistant"), value, strict=False)) if type(value) is list else value


def rows_in(document: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
    yield from ((CONVERSATIONS, name, value) for name, value in document.items() if name != TURNS)
    for position, turn in enumerate(listed(document, TURNS)):
        reply = member(as_turn(turn), "assistant")
        response = member(reply, "Response") or member(reply, "ToolUse")
        yield CONVERSATIONS, f"{TURN}{string_at(response, 'message_id') or position}", turn


def document_of(key: str, records: Iterable[bytes]) -> bytes:
    """The file that `/load` takes."""
    rows: dict[str, Any] = {}
    for record in map(json.loads, records):
        if "row" in record:
            rows[record["id"]] = record["row"]["value"]
        else:
            rows.pop(record["id"], None)
    turns = [rows.pop(name) for name in list(rows) if name.startswith(TURN)]
    start = {"conversation_id": key, "next_message": None, TURNS: turns}
    text = json.dumps(start | rows, indent=2, ensure_ascii=False)
    return text.encode(errors="backslashreplace")
