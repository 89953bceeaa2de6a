"""Following the trace folders, and syncing what changes."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import watchfiles

from tracekeep import lock
from tracekeep.errors import BusyError, StoreError
from tracekeep.evidence.files import database_signature
from tracekeep.evidence.store import Evidence
from tracekeep.folder import EVIDENCE_FILE, StrPath
from tracekeep.sync.discovery import is_database, may_be_trace
from tracekeep.sync.places import standard_places
from tracekeep.sync.report import Effort, FileProblem, SyncReport
from tracekeep.sync.run import sync

# Events can be lost, as on a network disk, so everything is looked at this often.
FULL_SYNC_SECONDS = 300
LONGEST_BACKOFF_SECONDS = 300
_TICK_MS = 1000
_DEBOUNCE_MS = 300


def watch(
    folder: Path,
    paths: Sequence[StrPath],
    on_sync: Callable[[SyncReport], None],
    stop: threading.Event | None,
) -> None:
    """Sync, and again whenever a trace changes, until `stop` is set."""
    stop = stop or threading.Event()
    try:
        with lock.hold(folder, lock.WATCHER, wait=False):
            if paths:
                on_sync(sync(folder, paths, Effort()))
            watcher = _Watcher(folder, [os.path.realpath(path) for path in paths], on_sync)
            while not stop.is_set():
                watcher.follow(stop)
    except BusyError as error:
        raise BusyError(
            f"another `tracekeep watch` is running on {folder}. To add a folder to it, run "
            "`tracekeep sync FOLDER`."
        ) from error


def _database_of(path: str) -> str:
    database = path.removesuffix("-wal")
    return database if is_database(database) else path


class _Watcher:
    def __init__(
        self, folder: Path, given: list[str], on_sync: Callable[[SyncReport], None]
    ) -> None:
        self.folder, self.on_sync = folder, on_sync
        self.files = [path for path in given if not os.path.isdir(path)]
        self.by_runtime = standard_places()
        self.places = [place for places in self.by_runtime.values() for place in places]
        # A database that is a root -> its signature at the last tick.
        self.databases: dict[str, str] = {}
        self.remembered: tuple[object, list[str]] = (None, [])
        self.pending: set[str] = set()
        self.next_full_sync = 0.0
        # A failing path -> (when to try it again, the delay that was).
        self.backoff: dict[str, tuple[float, float]] = {}

    def follow(self, stop: threading.Event) -> None:
        """Watch until the roots change, as when a runtime is first used."""
        roots = self._roots()
        self.next_full_sync = 0  # At the first tick, when the watching has surely begun.
        events = watchfiles.watch(
            *roots, watch_filter=None, debounce=_DEBOUNCE_MS, step=100, rust_timeout=_TICK_MS,
            yield_on_timeout=True, stop_event=stop, ignore_permission_denied=True,
        )  # fmt: skip
        with closing(events):
            try:
                for changes in events:
                    paths = {_database_of(path) for _, path in changes}
                    self.pending.update(filter(self._matters, paths))
                    self._poll_databases(roots)
                    self._sync_what_is_due()
                    if self._roots() != roots:
                        return
            except FileNotFoundError:  # A root went away between being listed and being watched.
                return

    def _roots(self) -> dict[str, int]:
        """What there is to watch, with inodes: a folder that is made anew needs a new watch."""
        store = self.folder / EVIDENCE_FILE
        changed = [
            path.stat().st_mtime_ns for path in (store, Path(f"{store}-wal")) if path.exists()
        ]
        if changed != self.remembered[0]:
            with Evidence(self.folder) as evidence:
                self.remembered = (changed, evidence.roots())
        found = {}
        for root in (*self.places, *self.files, *self.remembered[1]):
            with suppress(OSError):
                found[root] = os.stat(root).st_ino
        return found

    def _poll_databases(self, roots: Iterable[str]) -> None:
        """Rows go to a log beside the database, of which a watch on the file hears nothing."""
        for path in filter(is_database, roots):
            with suppress(OSError):
                now = database_signature(path)
                if self.databases.setdefault(path, now) != now:
                    self.databases[path] = now
                    self.pending.add(path)

    def _matters(self, path: str) -> bool:
        if os.path.islink(path):
            return False
        if os.path.isfile(path):
            return path in self.files or may_be_trace(path, self.by_runtime)
        # Whatever has gone may have been a folder of traces, except our own stores' logs.
        return os.path.dirname(path) != str(self.folder)

    def _sync_what_is_due(self) -> None:
        now = time.monotonic()
        full = now >= self.next_full_sync
        due = sorted(path for path in self.pending if self.backoff.get(path, (0, 0))[0] <= now)
        if not (full or due):
            return
        self.pending.difference_update(due)
        if full:
            self.next_full_sync = now + FULL_SYNC_SECONDS
        try:
            report = sync(self.folder, [] if full else due, Effort(), remember=False)
            failing = [failure.path for failure in report.failed]
        except (StoreError, BusyError) as error:  # A full disk may be cleared: keep trying.
            report, failing = SyncReport(failed=[FileProblem(str(self.folder), str(error))]), due
            if full:
                self.next_full_sync = self._back_off("")
        else:
            self.backoff.pop("", None)
        for path in set(due) - set(failing):
            self.backoff.pop(path, None)
        for path in failing:
            self._back_off(path)
            self.pending.add(path)
        self.on_sync(report)

    def _back_off(self, path: str) -> float:
        delay = min(2 * self.backoff.get(path, (0, 0.5))[1], LONGEST_BACKOFF_SECONDS)
        self.backoff[path] = (time.monotonic() + delay, delay)
        return self.backoff[path][0]
