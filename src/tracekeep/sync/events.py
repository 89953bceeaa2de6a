"""The system's file events, which tell of a change soon, and can fail in many ways."""

import logging
import threading
import time
from collections.abc import Collection, Generator

import watchfiles

from tracekeep.inert import inert

_TICK_MS = 1000
_DEBOUNCE_MS = 300
# Each try takes all of the user's free inotify watches for a moment, so it is not made often.
_RETRY_SECONDS = 300
_QUICK_RETRY_SECONDS = 5
# What an error says -> what it means.
_CAUSES = {
    "watch limit": "inotify has no watches left (raise fs.inotify.max_user_watches)",
    "os error 24": "inotify has no instances left (raise fs.inotify.max_user_instances)",
    "Unable to decode path": "a file's name is not UTF-8",
    "surrogates not allowed": "a folder's name is not UTF-8",
}

logger = logging.getLogger("tracekeep.watch")


class Events:
    """The system's events under some roots. A failure is said once, and they are tried again."""

    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop
        self._roots: list[str] = []
        self._stream: Generator[set[tuple[watchfiles.Change, str]]] | None = None
        self._retry_at = 0.0
        self._said = ""
        self._has_missed = False
        # Tells each unbroken run of events from the others. None while there are no events.
        self.run: object | None = None

    def follow(self, roots: Collection[str]) -> None:
        self.close()
        self._roots, self._retry_at = list(roots), 0.0

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
        self._stream = self.run = None

    def missed(self) -> None:
        """Begin anew, which brings out a lack of watches. If that is no cure, do without."""
        self.close()
        if self._has_missed:
            self._give_up("changes came without them, as on a network disk")
        self._has_missed = not self._has_missed

    def wait(self) -> set[str]:
        """Return the paths of the next events, or none after about a second."""
        if self._stream is None and time.monotonic() >= self._retry_at:
            self._stream, self.run = self._open(), object()
        if self._stream is not None:
            try:
                return {path for _, path in next(self._stream, ())}
            except FileNotFoundError:  # A folder went while it was being listed.
                self._retry_at = time.monotonic() + _QUICK_RETRY_SECONDS
            except (OSError, RuntimeError, UnicodeError) as error:
                said = str(error)
                self._give_up(
                    next((cause for sign, cause in _CAUSES.items() if sign in said), said)
                )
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
        if cause != self._said:
            self._said = cause
            logger.warning("Polling for changes, since file events failed: %s.", inert(cause))
