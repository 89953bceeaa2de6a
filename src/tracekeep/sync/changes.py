"""Which paths have changed. File events are quick but can fail, so polling checks on them."""

import logging
import threading
import time
from collections.abc import Collection, Generator
from pathlib import PurePath

import watchfiles

from tracekeep.control_codes import escape_controls
from tracekeep.sync.discovery import Scan
from tracekeep.sync.places import Places

_TICK_MS = 1000
_DEBOUNCE_MS = 300
# Each try takes all of the user's free inotify watches for a moment, so it is not made often.
_RETRY_SECONDS = 300
_QUICK_RETRY_SECONDS = 5
# Part of an error's text -> its explanation.
_CAUSES = {
    "watch limit": "inotify has no watches left (raise fs.inotify.max_user_watches)",
    "os error 24": "inotify has no instances left (raise fs.inotify.max_user_instances)",
    "Unable to decode path": "a file's name is not UTF-8",
    "surrogates not allowed": "a folder's name is not UTF-8",
}

logger = logging.getLogger("tracekeep.watch")
# The shortest pause between polls in seconds, and the pause as a multiple of a poll's CPU time.
_PACE_ALONE = (1, 20)
_PACE_BESIDE_EVENTS = (10, 1000)


class Events:
    """The system's events under some roots. A failure is logged once, and retried."""

    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop
        self._roots: list[str] = []
        self._stream: Generator[set[tuple[watchfiles.Change, str]]] | None = None
        self._retry_at = 0.0
        self._warned = ""
        self._has_missed = False
        # A new object each time that events start. None while there are none.
        self.subscription: object | None = None

    def follow(self, roots: Collection[str]) -> None:
        self.close()
        self._roots, self._retry_at = list(roots), 0.0

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
        self._stream = self.subscription = None

    @property
    def are_reliable(self) -> bool:
        return self.subscription is not None and not self._has_missed

    def missed(self) -> None:
        """Subscribe again, which reveals a lack of watches. After a second miss, only poll."""
        self.close()
        if self._has_missed:
            self._give_up("changes came without them, as on a network disk")
        self._has_missed = not self._has_missed

    def wait(self) -> set[str]:
        """Return the paths of the next events, or none after about a second."""
        if self._stream is None and time.monotonic() >= self._retry_at:
            self._stream, self.subscription = self._open(), object()
        if self._stream is not None:
            try:
                return {path for _, path in next(self._stream, ())}
            except FileNotFoundError:  # A folder went while it was being listed.
                self._retry_at = time.monotonic() + _QUICK_RETRY_SECONDS
            except (OSError, RuntimeError, UnicodeError) as error:
                causes = (cause for sign, cause in _CAUSES.items() if sign in str(error))
                self._give_up(next(causes, str(error)))
            self.close()
        self._stop.wait(_TICK_MS / 1000)
        return set()

    def _open(self) -> Generator[set[tuple[watchfiles.Change, str]]]:
        return watchfiles.watch(
            *self._roots,
            watch_filter=None,
            debounce=_DEBOUNCE_MS,
            step=100,
            rust_timeout=_TICK_MS,
            yield_on_timeout=True,
            stop_event=self._stop,
            ignore_permission_denied=False,  # Despite its name, it would hide every error.
        )

    def _give_up(self, cause: str) -> None:
        self._retry_at = time.monotonic() + _RETRY_SECONDS
        if cause != self._warned:
            self._warned = cause
            logger.warning(
                "Polling for changes, since file events failed: %s.", escape_controls(cause)
            )


class Changes:
    def __init__(self, events: Events) -> None:
        self._events = events
        # The last poll: what it found, when, at what cost, and during which subscription.
        self._files: dict[str, str] = {}
        self._polled_at = self._cost = 0.0
        self._subscription: object | None = None
        self._reported: set[str] = set()
        # What that poll found changed, of which an event may still be on its way.
        self._unreported: list[str] = []

    @property
    def file_count(self) -> int:
        return len(self._files)

    def wait(self, roots: Collection[str], places: Places) -> tuple[set[str], set[str]]:
        """Return the paths that events named, and the traces that a poll found changed."""
        reported = self._events.wait()
        if self._events.subscription and self._not_among(reported, self._unreported):
            self._events.missed()
        self._unreported = []
        self._reported |= reported
        shortest, multiple = _PACE_BESIDE_EVENTS if self._events.subscription else _PACE_ALONE
        is_due = time.monotonic() - self._polled_at >= max(shortest, multiple * self._cost)
        # Changes between two subscriptions have no events.
        is_due |= self._events.subscription is not self._subscription
        return reported, self._poll(roots, places) if is_due else set()

    def _poll(self, roots: Collection[str], places: Places) -> set[str]:
        started = time.thread_time()
        scan = Scan(roots, dict(self._files), places)
        changed = {path for path, _ in self._files.items() ^ scan.files.items()}
        if self._events.subscription is self._subscription:
            # A database's rows go to a file beside it.
            self._unreported = self._not_among(self._reported, changed - scan.databases)
        self._files, self._reported = scan.files, set()
        self._subscription = self._events.subscription
        # The first poll also compiles patterns, and so says little of what the next will cost.
        self._cost = time.thread_time() - started if self._polled_at else 0.0
        self._polled_at = time.monotonic()
        return changed

    @staticmethod
    def _not_among(reported: set[str], paths: Collection[str]) -> list[str]:
        """An event for a folder stands for all that came or went with it."""
        return [
            path for path in paths if reported.isdisjoint([path, *map(str, PurePath(path).parents)])
        ]
