"""What Cursor's side files state."""

from collections.abc import Iterator

from tracekeep.runtimes.decoding import objects_in
from tracekeep.runtimes.sides import WORKING_DIRECTORY, Statement


def trusted_workspace(record: bytes) -> Iterator[Statement]:
    for fields in objects_in(record):
        yield Statement(WORKING_DIRECTORY, fields.get("workspacePath"))
