"""What Claude Code's side files state."""

from collections.abc import Iterator

from tracekeep.model.facts import NAME, TITLE
from tracekeep.runtimes.decoding import objects_in
from tracekeep.runtimes.sides import Statement


def custom_title(record: bytes) -> Iterator[Statement]:
    for fields in objects_in(record):
        kind = TITLE if fields.get("by") == "auto" else NAME
        yield Statement(kind, fields.get("customTitle"), time=fields.get("at"))
