"""What a Session's `state.json`, and the list of all Sessions, state."""

from collections.abc import Iterator

from tracekeep.model.facts import NAME, TITLE
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.decoding import objects_in
from tracekeep.runtimes.sides import IMPORTED_FROM, WORKING_DIRECTORY, Statement


def state(record: bytes) -> Iterator[Statement]:
    for fields in objects_in(record):
        yield Statement(IMPORTED_FROM, string_at(fields.get("custom"), "kimi_cli_session_id"))
        is_named = fields.get("isCustomTitle") or fields.get("titleKind") == "custom"
        if fields.get("title") != "New Session":
            yield Statement(NAME if is_named else TITLE, fields.get("title"))


def index(record: bytes) -> Iterator[Statement]:
    for line in objects_in(record):
        if key := line.get("sessionId"):
            yield Statement(WORKING_DIRECTORY, line.get("workDir"), key)
