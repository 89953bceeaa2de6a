"""What Codex's lists of threads state."""

from collections.abc import Iterator
from pathlib import PureWindowsPath

from tracekeep.model.facts import NAME
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.decoding import objects_in
from tracekeep.runtimes.sides import IMPORTED_FROM, Statement


def thread_names(record: bytes) -> Iterator[Statement]:
    for line in objects_in(record):
        if key := line.get("id"):
            yield Statement(NAME, line.get("thread_name"), key, line.get("updated_at"))


def imports(record: bytes) -> Iterator[Statement]:
    for entry in (line.get("row") for line in objects_in(record)):
        path, key = string_at(entry, "source_path"), string_at(entry, "imported_thread_id")
        if path and key:  # The file is named for its Session, and may be from any system.
            yield Statement(IMPORTED_FROM, PureWindowsPath(path).stem, key)
