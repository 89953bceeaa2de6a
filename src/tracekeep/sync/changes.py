"""Which paths have changed. Events tell soon; polling tells for certain, and checks on them."""

import time
from collections.abc import Collection
from pathlib import PurePath

from tracekeep.sync.discovery import Scan
from tracekeep.sync.events import Events
from tracekeep.sync.places import Places

# The shortest pause between polls in seconds, and the pause as a multiple of a poll's CPU time.
_PACE_ALONE = (1, 20)
_PACE_BESIDE_EVENTS = (10, 1000)


class Changes:
    def __init__(self, events: Events) -> None:
        self._events = events
        # The last poll: what it found, when, at what cost, and during which run of events.
        self._files: dict[str, str] = {}
        self._polled_at = self._cost = 0.0
        self._run: object | None = None
        self._heard: set[str] = set()
        # What that poll found changed, of which an event may still be on its way.
        self._unheard: list[str] = []

    def wait(self, roots: Collection[str], places: Places) -> tuple[set[str], set[str]]:
        """Return the paths that events named, and the traces that a poll found changed."""
        heard = self._events.wait()
        if self._events.run and self._not_among(heard, self._unheard):
            self._events.missed()
        self._unheard = []
        self._heard |= heard
        shortest, multiple = _PACE_BESIDE_EVENTS if self._events.run else _PACE_ALONE
        is_due = time.monotonic() - self._polled_at >= max(shortest, multiple * self._cost)
        # Between two runs of events, changes go unheard.
        is_due |= self._events.run is not self._run
        return heard, self._poll(roots, places) if is_due else set()

    def _poll(self, roots: Collection[str], places: Places) -> set[str]:
        started = time.thread_time()
        scan = Scan(roots, dict(self._files), places)
        changed = {path for path, _ in self._files.items() ^ scan.files.items()}
        if self._events.run is self._run:
            # A database's rows go to a file beside it.
            self._unheard = self._not_among(self._heard, changed - scan.databases)
        self._files, self._run, self._heard = scan.files, self._events.run, set()
        self._polled_at, self._cost = time.monotonic(), time.thread_time() - started
        return changed

    @staticmethod
    def _not_among(heard: set[str], paths: Collection[str]) -> list[str]:
        """An event for a folder stands for all that came or went with it."""
        return [
            path for path in paths if heard.isdisjoint([path, *map(str, PurePath(path).parents)])
        ]
