"""What a sync tells its caller: progress while it runs, and a report at the end."""

import time
from collections.abc import Callable

from msgspec import Struct

from tracekeep.errors import InvalidInputError
from tracekeep.folder import printable

_MOST_JOBS = 256

# Called with a phase ("waiting", "checking", "archiving" or "indexing"), its bytes done and its
# bytes in all.
Progress = Callable[[str, int, int], None]


class FileProblem(Struct):
    path: str
    problem: str


class KeptOut(Struct):
    """What a file held that was forgotten, and so was not archived."""

    path: str
    # Lines with a forgotten `secret`, with an erased `record`, or that are `old`: their Session had
    # them when it was removed. Or all of a `session` that was forgotten by its id.
    reason: str
    # None for a `session`, which is not read.
    lines: int | None = None


class Unarchived(Struct):
    """A file or folder of a runtime's that may hold history, and is not archived."""

    path: str
    bytes: int
    # Whether it has appeared or grown since the sync before.
    grew: bool = True


class SyncReport(Struct):
    looked_in: list[str] = []
    # Files found, and what became of those that had changed.
    files: int = 0
    new: int = 0
    appended: int = 0
    rewritten: int = 0
    copies: int = 0
    # Files that were captured earlier and have gone since the last sync.
    missing: int = 0
    skipped: list[FileProblem] = []
    failed: list[FileProblem] = []
    records: int = 0
    bytes: int = 0
    sessions: int = 0
    items: int = 0
    # Records that were archived and not fully understood, by status.
    odd_records: dict[str, int] = {}
    # Whether the index was derived anew, and whether all work was done in the time allowed.
    rebuilt: bool = False
    complete: bool = True
    seconds: float = 0.0
    # Whether the archive's file was damaged and was written anew, and how many Records whose bytes
    # were lost have them back.
    repaired: bool = False
    mended: int = 0
    kept_out: list[KeptOut] = []
    # The native ids of new forks that hold a copy of forgotten history.
    forgotten_copies: list[str] = []
    # Decision cycles that left the index, because the ledger is not the one that they came from.
    dropped_cycles: int = 0
    # Looked for only by a sync of the standard places.
    left_out: list[Unarchived] = []


class Tracker:
    """One sync's report, its progress, and its limits of time and of worker processes."""

    def __init__(
        self,
        progress: Progress | None = None,
        seconds: float | None = None,
        jobs: int | None = None,
    ) -> None:
        self.report = SyncReport()
        if jobs is not None and not 1 <= jobs <= _MOST_JOBS:
            raise InvalidInputError(f"jobs must be from 1 to {_MOST_JOBS}, not {jobs}")
        self.jobs = jobs
        # An index that is only exported needs no search and no running sums.
        self.for_questions = True
        self._progress = progress
        self._started = time.monotonic()
        self._seconds, self.has_deadline = seconds or 0, seconds is not None
        self._phase, self._done, self._total = "", 0, 0

    def begin(self, phase: str, total: int = 0) -> None:
        self._phase, self._done, self._total = phase, 0, total
        self.advance(0)

    def advance(self, size: int) -> None:
        self._done += size
        if self._progress is not None:
            self._progress(self._phase, min(self._done, self._total), self._total)

    def out_of_time(self, share: float = 1.0) -> bool:
        """Whether that share of the time allowed has passed. If so, the report is incomplete."""
        late = self.has_deadline and time.monotonic() - self._started > self._seconds * share
        self.report.complete &= not late
        return late

    def fail(self, path: str, problem: str) -> None:
        if all(failure.path != printable(path) for failure in self.report.failed[-3:]):
            self.report.failed.append(FileProblem(printable(path), problem))

    def finish(self) -> SyncReport:
        self.report.seconds = round(time.monotonic() - self._started, 3)
        return self.report
