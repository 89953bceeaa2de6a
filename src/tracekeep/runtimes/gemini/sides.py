"""What Gemini CLI's side files state."""

from collections.abc import Iterator

from tracekeep.runtimes.sides import WORKING_DIRECTORY, Statement


def project_root(record: bytes) -> Iterator[Statement]:
    yield Statement(WORKING_DIRECTORY, record.decode("utf-8-sig", "replace"))
