"""Following the trace folders, and syncing what changes."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from tracekeep import lock
from tracekeep.errors import BusyError, TracekeepError
from tracekeep.evidence.signatures import database_signature, modified_at
from tracekeep.evidence.store import Evidence
from tracekeep.folder import EVIDENCE_FILE, INDEX_FILE, StrPath, printable
from tracekeep.sync.changes import Changes, Events, logger
from tracekeep.sync.discovery import may_be_database, may_be_trace
from tracekeep.sync.freshness import surroundings
from tracekeep.sync.places import roots_of, standard_places
from tracekeep.sync.project_files import present, project_files
from tracekeep.sync.report import FileProblem, SyncReport, Tracker
from tracekeep.sync.run import sync
from tracekeep.sync.voucher import ALWAYS_LOOKED_AT, Voucher

# No watched file shows new ledger records, or that a runtime's folder has moved.
FULL_SYNC_SECONDS = 300
LONGEST_BACKOFF_SECONDS = 300
# Another writer that takes longer than this is mentioned.
_PATIENCE_SECONDS = 60
# With more changed paths than this, it is quicker to look at everything.
_MOST_PATHS = 1000


def watch(
    folder: Path,
    paths: Sequence[StrPath],
    on_sync: Callable[[SyncReport], None],
    stop: threading.Event | None,
) -> None:
    """Sync, and again whenever a trace changes, until `stop` is set."""
    stop = stop or threading.Event()
    try:
        with lock.hold(folder, lock.WATCHER, wait=False), closing(Events(stop)) as events:
            if paths:
                on_sync(sync(folder, paths, Tracker()))
            given = [os.path.realpath(os.path.expanduser(path)) for path in paths]
            watcher = _Watcher(folder, given, events)
            voucher, watched = Voucher(folder), surroundings()
            while not stop.is_set():
                began = time.time()
                watcher.gather()
                if watcher.can_vouch() and not stop.is_set():
                    voucher.renew(watched, began)
                else:
                    voucher.withdraw()
                if not stop.is_set() and (report := watcher.sync_what_is_due()):
                    on_sync(report)
    except BusyError as error:
        raise BusyError(
            f"another `tracekeep watch` is running on {folder}. To add a folder to it, run "
            "`tracekeep sync FOLDER`."
        ) from error


def _are_on_one_disk(paths: list[str]) -> bool:
    with suppress(OSError):
        return len({os.stat(path).st_dev for path in paths}) == 1
    return False


class _Watcher:
    def __init__(self, folder: Path, given: list[str], events: Events) -> None:
        self.folder, self.events, self.changes = folder, events, Changes(events)
        self.files = [path for path in given if not os.path.isdir(path)]
        self.places = standard_places()
        self.roots: dict[str, int] | None = None
        # The data folder's disk is this machine's own. Another may change without events.
        self.are_roots_local = False
        # A database that is a root -> its signature at the last tick.
        self.databases: dict[str, str] = {}
        self.remembered: tuple[object, list[str]] = (None, [])
        self.pending: set[str] = set()
        self.next_full_sync = 0.0
        # A failing path, or "" for the data folder -> (when to try it again, the delay that was).
        self.backoff: dict[str, tuple[float, float]] = {}
        # When to say that another writer is in the way.
        self.patience_ends: float | None = None

    def gather(self) -> None:
        """Wait a moment for changes, and note them as pending."""
        roots = self._roots()
        if roots != self.roots:  # As when a runtime is first used.
            self.events.follow(roots)
            self.roots, self.next_full_sync = roots, 0
            self.are_roots_local = _are_on_one_disk([str(self.folder), *roots])
        reported, found = self.changes.wait(roots, self.places)
        named = (
            db if may_be_database(db := path.removesuffix("-wal")) else path for path in reported
        )
        self.pending.update(found, self._that_matter(named))
        self._poll_databases(roots)

    def can_vouch(self) -> bool:
        """Whether any change would have been seen and synced, and saying so spares some work."""
        is_idle = not (self.pending or self.backoff) and time.monotonic() < self.next_full_sync
        is_sure = self.events.are_reliable and self.are_roots_local
        return is_idle and is_sure and self.changes.file_count > ALWAYS_LOOKED_AT

    def _roots(self) -> dict[str, int]:
        """What there is to watch, with inodes: a folder that is made anew needs a new watch."""
        stores = (self.folder / name for name in (EVIDENCE_FILE, INDEX_FILE))
        changed = [modified_at(f"{store}{suffix}") for store in stores for suffix in ("", "-wal")]
        if changed != self.remembered[0]:
            # The last known ones will do: a sync says what is wrong with the archive.
            with suppress(Exception), Evidence(self.folder) as evidence:
                in_projects = present(project_files(self.folder))
                self.remembered = (changed, [*evidence.roots(), *in_projects])
        found = {}
        for root in (*roots_of(self.places), *self.files, *self.remembered[1]):
            with suppress(OSError):
                found[root] = os.stat(root).st_ino
        return found

    def _poll_databases(self, roots: Iterable[str]) -> None:
        """Rows go to a log beside the database, which a watch on the file does not cover."""
        for path in filter(may_be_database, roots):
            with suppress(OSError):
                now = database_signature(path)
                if self.databases.setdefault(path, now) != now:
                    self.databases[path] = now
                    self.pending.add(path)

    def _that_matter(self, paths: Iterable[str]) -> Iterator[str]:
        for path in paths:
            if os.path.realpath(path) != path:  # Only a scan decides whether to follow a link.
                self.next_full_sync = 0
            elif self._matters(path):
                yield path

    def _matters(self, path: str) -> bool:
        if os.path.isfile(path):
            return path in self.files or may_be_trace(path, self.places)
        # Whatever has gone may have been a folder of traces, except our own stores' logs.
        return os.path.dirname(path) != str(self.folder)

    def sync_what_is_due(self) -> SyncReport | None:
        now = time.monotonic()
        due = {path for path in self.pending if self._may_try(path, now)}
        full = now >= self.next_full_sync or len(due) > _MOST_PATHS
        if not (full or due) or not self._may_try("", now):
            return None
        self.places = standard_places()  # A runtime makes some folders only as it needs them.
        if full:
            due.difference_update(self.files)  # A full sync does not know of them.
        try:
            paths = [] if full else sorted(due)
            report = sync(self.folder, paths, Tracker(), wait=False, remember=False)
        except BusyError:
            self._note_other_writer(now)
            return None
        except ImportError:  # tracekeep was upgraded under us, and only a restart mends that.
            raise
        except Exception as error:  # A full disk may be cleared, and a fault may pass.
            self._back_off("")
            said = str(error) if isinstance(error, TracekeepError) else repr(error)
            return SyncReport(failed=[FileProblem(printable(str(self.folder)), said)])
        self.patience_ends = None
        if full:
            self.next_full_sync = now + FULL_SYNC_SECONDS
        self._settle(due, {failure.path for failure in report.failed})
        return report

    def _settle(self, tried: set[str], failed: set[str]) -> None:
        # A report names a path printably, and the name of one that is not UTF-8 leads nowhere.
        named = {printable(path): path for path in tried}
        failing = {named.get(name, name) for name in failed}
        for path in {"", *tried} - failing:
            self.backoff.pop(path, None)
        for path in failing:
            self._back_off(path)
        self.pending = self.pending - tried | failing

    def _note_other_writer(self, now: float) -> None:
        if self.patience_ends is None:
            self.patience_ends = now + _PATIENCE_SECONDS
        if now >= self.patience_ends:
            self.patience_ends = math.inf
            logger.warning("Waiting for another tracekeep to finish writing.")

    def _may_try(self, path: str, now: float) -> bool:
        return self.backoff.get(path, (0, 0))[0] <= now

    def _back_off(self, path: str) -> None:
        delay = min(2 * self.backoff.get(path, (0, 0.5))[1], LONGEST_BACKOFF_SECONDS)
        self.backoff[path] = (time.monotonic() + delay, delay)
