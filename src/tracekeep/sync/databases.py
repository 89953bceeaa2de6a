"""Archiving the Sessions in a runtime's database. Each is a Source, at the path `DATABASE#KEY`."""

import os
import random
from collections.abc import Iterator
from contextlib import closing, suppress

from tracekeep.evidence.archive import Label
from tracekeep.evidence.capture import SHARED_FILE, Capture, FoundFile
from tracekeep.evidence.files import ROWS
from tracekeep.evidence.rows import capture_rows
from tracekeep.folder import printable
from tracekeep.runtimes.base import TRACE
from tracekeep.runtimes.registry import runtimes
from tracekeep.sync.foreign import OvertakenError, opened
from tracekeep.sync.places import Places, folder_owners

MISSING = "missing"
FOREIGN = "a database of no known runtime"
# Of the Sessions whose rows' sizes and times are as they were, about this much is compared anyway.
_SAMPLE_BYTES = 16 << 20


def capture_database(
    capture: Capture, path: str, signature: str, places: Places
) -> Iterator[tuple[str, int]]:
    """For each Session: the outcome, and its size."""
    with suppress(OvertakenError):  # Its owner has started, so there are locks to take now.
        yield from _attempt(capture, path, signature, places)
        return
    yield from _attempt(capture, path, signature, places)


def _attempt(
    capture: Capture, path: str, signature: str, places: Places
) -> Iterator[tuple[str, int]]:
    with opened(path) as database:
        name, owners = printable(os.path.basename(path)), folder_owners(path, places)
        # Two runtimes may have one schema, so the folder decides first, and then the name.
        asked = sorted(
            runtimes().values(), key=lambda r: (r not in owners, not r.is_database(name))
        )
        runtime = next((each for each in asked if database.select(each.tables)), None)
        if runtime is None:
            capture.pass_over(path, signature, FOREIGN)
            yield FOREIGN, 0
            return
        capture.note(path, None)  # Until all of it was read, it is read again.
        held = capture.sessions_in(path)
        share = _SAMPLE_BYTES / max(os.path.getsize(path), 1)
        for key in database.keys():  # noqa: SIM118
            inner, summary = f"{path}#{key}", database.summary(key)
            state = SHARED_FILE + summary.signature
            if held.pop(inner, None) == state and random.random() > share:
                continue
            seen = FoundFile(inner, state, None, Label(runtime.name, key, TRACE, ROWS, name, None))
            with closing(database.rows(key)) as rows:
                result = capture_rows(
                    capture, seen, rows, summary.changed, is_native=runtime in owners
                )
            yield result, summary.size
        for _ in range(capture.count_missing(capture.vacate_all(held))):
            yield MISSING, 0
        capture.note(path, signature)
