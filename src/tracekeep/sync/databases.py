"""Archiving a runtime's own SQLite database.

Each Session in it is a Source, at the path `DATABASE#KEY`.
"""

import os
import random
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import PurePath

from tracekeep.evidence.archive import Label
from tracekeep.evidence.capture import SHARED_FILE, Capture, FoundFile, Outcome
from tracekeep.evidence.files import ROWS
from tracekeep.evidence.rows import capture_rows
from tracekeep.folder import printable
from tracekeep.runtimes.base import TRACE, Runtime
from tracekeep.runtimes.registry import runtimes
from tracekeep.sync.discovery import is_database
from tracekeep.sync.foreign import ForeignDatabase
from tracekeep.sync.keeping import Fate, fate_of
from tracekeep.sync.other_tables import OtherTables, has_rows_of_a_session
from tracekeep.sync.places import Places, Spot, folder_owners, spot_in_home, spot_of
from tracekeep.sync.tying import Ties

FOREIGN = "a database of no known runtime"
# About this much of the Sessions that look unchanged is compared anyway, at random.
_SAMPLE_BYTES = 16 << 20


def capture_database(
    capture: Capture, path: str, signature: str, places: Places, ties: Ties
) -> Iterator[tuple[Outcome, int]]:
    """For each Source: the outcome, and its size."""
    name, owners = printable(os.path.basename(path)), folder_owners(path, places)
    spot = spot_of(path, places) or spot_in_home(path, places)
    with closing(ForeignDatabase(path)) as database:
        is_only_kept = spot and fate_of(spot) is Fate.KEPT and not is_database(name)
        asked = [] if is_only_kept else _in_order(database, name, owners)
        if runtime := next((each for each in asked if database.select(each.tables)), None):
            spot = Spot(runtime, name)
        elif spot is None or not _is_history(capture, database, spot, name):
            capture.pass_over(path, signature, FOREIGN)
            yield Outcome.FOREIGN, 0
            return
        capture.note(path, None)  # Until all of it was read, it is read again.
        held, problem = capture.sessions_in(path), None
        if runtime:
            share = runtime.share_of(PurePath(path))
            label = Label(runtime.name, None, TRACE, ROWS, share or name, None)
            found = FoundFile(path, signature, None, label, by_name=share is not None)
            yield from _known_tables(capture, database, found, held, runtime in owners)
        # A copy elsewhere may be older, which rows without times cannot show.
        if (not runtime or runtime in owners) and not spot.runtime.shares_home:
            others = OtherTables(capture, database, spot)
            for outcome in others.capture(
                held, partial(ties.key_of, spot.runtime, path, spot.place)
            ):
                yield outcome, 0
            if others.left_out:
                problem = f"only its tables that may hold settings: {', '.join(others.left_out)}"
        for _ in range(capture.count_missing(capture.vacate_all(held))):
            yield Outcome.MISSING, 0
        capture.note(path, signature, problem and printable(problem))


def _in_order(database: ForeignDatabase, name: str, owners: list[Runtime]) -> list[Runtime]:
    """Two runtimes may have one schema. The folder decides, then the name, then a telling table."""
    tables = database.table_names()

    def rank(runtime: Runtime) -> tuple[bool, ...]:
        table = runtime.telling_table
        by_place = runtime not in owners, not runtime.is_database(name)
        return *by_place, table not in tables, table is not None

    return sorted(runtimes().values(), key=rank)


def _is_history(capture: Capture, database: ForeignDatabase, spot: Spot, name: str) -> bool:
    fate, is_session = fate_of(spot), partial(capture.archive.has_session, spot.runtime.name)
    if fate is Fate.KEPT or spot.runtime.is_database(name):
        return True
    return fate is Fate.LEFT_OUT and has_rows_of_a_session(database, is_session)


def _known_tables(
    capture: Capture,
    database: ForeignDatabase,
    found: FoundFile,
    held: dict[str, str],
    is_native: bool,
) -> Iterator[tuple[Outcome, int]]:
    share = _SAMPLE_BYTES / max(os.path.getsize(database.path), 1)
    for key in database.keys():  # noqa: SIM118
        inner, summary = f"{database.path}#{key}", database.summary(key)
        state = SHARED_FILE + summary.signature
        if held.pop(inner, None) == state and random.random() > share:
            continue
        seen = found._replace(path=inner, signature=state, label=found.label._replace(key=key))
        with closing(database.rows(key)) as rows:
            result = capture_rows(capture, seen, rows, summary.changed, is_native)
        yield result, summary.size
