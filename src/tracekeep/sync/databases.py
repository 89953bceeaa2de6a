"""Archiving the Sessions in a runtime's database. Each is a Source, at the path `DATABASE#KEY`."""

import os
import random
from collections.abc import Iterator
from contextlib import closing, suppress

from tracekeep.evidence.archive import Label
from tracekeep.evidence.capture import IN_DATABASE, Capture, Sighting
from tracekeep.evidence.files import ROWS
from tracekeep.evidence.rows import capture_rows
from tracekeep.folder import printable
from tracekeep.runtimes.base import TRACE
from tracekeep.runtimes.registry import runtimes
from tracekeep.sync.foreign import OvertakenError, opened

MISSING = "missing"
FOREIGN = "a database of no known runtime"
# Of the Sessions whose rows' sizes and times are as they were, about this much is compared anyway.
_SAMPLE_BYTES = 16 << 20


def capture_database(capture: Capture, path: str, signature: str) -> Iterator[tuple[str, int]]:
    """For each Session: what it was to the archive, and its size."""
    with suppress(OvertakenError):  # Its owner has started, so there are locks to take now.
        yield from _attempt(capture, path, signature)
        return
    yield from _attempt(capture, path, signature)


def _attempt(capture: Capture, path: str, signature: str) -> Iterator[tuple[str, int]]:
    with opened(path) as database:
        owners = (each for each in runtimes().values() if each.tables)
        runtime = next((each for each in owners if database.select(each.tables)), None)
        if runtime is None:
            capture.pass_over(path, signature, FOREIGN)
            yield FOREIGN, 0
            return
        capture.note(path, None)  # Until all of it was read, it is read again.
        held = capture.in_database(path)
        share = _SAMPLE_BYTES / max(os.path.getsize(path), 1)
        name = printable(os.path.basename(path))
        for key in database.keys():  # noqa: SIM118
            inner, summary = f"{path}#{key}", database.summary(key)
            stamp = IN_DATABASE + summary.stamp
            if held.pop(inner, None) == stamp and random.random() > share:
                continue
            seen = Sighting(inner, stamp, None, Label(runtime.name, key, TRACE, ROWS, name, None))
            with closing(database.rows(key)) as rows:
                result = capture_rows(capture, seen, rows, summary.changed)
            yield result, summary.size
        for _ in range(capture.count_missing(capture.gone_from_database(held))):
            yield MISSING, 0
        capture.note(path, signature)
