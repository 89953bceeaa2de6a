"""Naming what runtimes keep that is not archived, so that a new kind of history is noticed."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

from tracekeep.sync.keeping import (
    DATABASE_SUFFIXES,
    LARGEST_KEPT_BYTES,
    Fate,
    fate_of,
    ids_in,
)
from tracekeep.sync.places import Places, Spot, homes_of, roots_of

# Of each unknown folder. People keep whole repositories in these homes.
_MOST_FILES = 2000
_HISTORY_SUFFIXES = (".jsonl", ".ndjson", ".zst", ".pb", *DATABASE_SUFFIXES)


class Survey:
    """A look at the runtimes' homes, outside their known folders of history."""

    def __init__(
        self, places: Places, skipped: Collection[str], is_session: Callable[[str, str], bool]
    ) -> None:
        # Files that have the id of an archived Session in their path, and so are archived too.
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

    def _measure(self, entry: os.DirEntry[str], top: Spot) -> None:
        runtime, total, others = top.runtime, 0, 0
        for path, size, spot in self._files(entry, top):
            ids = ids_in(runtime, spot.place)
            if size <= LARGEST_KEPT_BYTES and any(self._is_session(runtime.name, i) for i in ids):
                self.of_sessions.append(path)
                continue
            total, others = total + size, others + 1
            if others == _MOST_FILES:
                break
        if total:
            self.left_out[entry.path] = total
            if entry.is_file() and not entry.name.endswith(_HISTORY_SUFFIXES):
                self.doubtful.add(entry.path)
