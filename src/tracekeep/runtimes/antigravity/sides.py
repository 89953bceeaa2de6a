"""What Antigravity's side files state."""

from collections.abc import Iterator

from tracekeep.runtimes.decoding import objects_in
from tracekeep.runtimes.sides import WORKING_DIRECTORY, Statement


def prompt_history(record: bytes) -> Iterator[Statement]:
    for line in objects_in(record):
        if key := line.get("conversationId"):
            yield Statement(WORKING_DIRECTORY, line.get("workspace"), key, line.get("timestamp"))
