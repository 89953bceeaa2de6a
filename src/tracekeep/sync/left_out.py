"""Naming what runtimes keep that is not archived, so that a new kind of history is noticed."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from functools import partial

from tracekeep.sync.foreign import ForeignDatabase
from tracekeep.sync.keeping import (
    DATABASE_SUFFIXES,
    LARGEST_KEPT_BYTES,
    Fate,
    fate_of,
    ids_in,
)
from tracekeep.sync.logins import is_login_file
from tracekeep.sync.other_tables import has_rows_of_a_session
from tracekeep.sync.places import Places, Spot, homes_of, roots_of

# Of each unknown folder. People keep whole repositories in these homes.
_MOST_FILES = 2000
_HISTORY_SUFFIXES = (".jsonl", ".ndjson", ".zst", ".pb", *DATABASE_SUFFIXES)


class Survey:
    """A look at the runtimes' homes, outside their known folders of history."""

    def __init__(
        self, places: Places, skipped: Collection[str], is_session: Callable[[str, str], bool]
    ) -> None:
        # Files that name an archived Session in their path or rows, and so are archived too.
        self.of_sessions: list[str] = []
        # Path -> bytes.
        self.left_out: dict[str, int] = {}
        # Those that count only once they grow, since most lone files in a home are settings.
        self.doubtful: set[str] = set()
        homes = homes_of(places)
        self._skipped, self._is_session = {*skipped, *homes, *roots_of(places)}, is_session
        for home, runtime in homes.items():
            for entry, spot in self._entries(home, Spot(runtime, "")):
                self._measure(entry, spot)

    def _entries(self, folder: str, spot: Spot) -> Iterator[tuple[os.DirEntry[str], Spot]]:
        with suppress(OSError):
            for entry in list(os.scandir(folder)):
                inner = spot.child(entry.name)
                if entry.path in self._skipped or entry.is_symlink():
                    continue
                if fate_of(inner) is not Fate.NEVER:
                    yield entry, inner

    def _files(self, entry: os.DirEntry[str], spot: Spot) -> Iterator[tuple[str, int, Spot]]:
        waiting = [(entry, spot)]
        while waiting:
            entry, spot = waiting.pop()
            with suppress(OSError):
                if entry.is_dir():
                    waiting += self._entries(entry.path, spot)
                elif entry.is_file():
                    yield entry.path, entry.stat().st_size, spot

    def _is_of_a_session(self, path: str, size: int, spot: Spot) -> bool:
        is_session = partial(self._is_session, spot.runtime.name)
        if size <= LARGEST_KEPT_BYTES and any(map(is_session, ids_in(spot.runtime, spot.place))):
            return not is_login_file(path, size)
        if path.endswith(DATABASE_SUFFIXES):
            with suppress(OSError), closing(ForeignDatabase(path)) as database:
                return has_rows_of_a_session(database, is_session)
        return False

    def _measure(self, entry: os.DirEntry[str], top: Spot) -> None:
        total, others = 0, 0
        for path, size, spot in self._files(entry, top):
            if self._is_of_a_session(path, size, spot):
                self.of_sessions.append(path)
                continue
            total, others = total + size, others + 1
            if others == _MOST_FILES:
                break
        if total:
            self.left_out[entry.path] = total
            if entry.is_file() and not entry.name.endswith(_HISTORY_SUFFIXES):
                self.doubtful.add(entry.path)
