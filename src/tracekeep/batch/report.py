"""What a batch tells its caller."""

from msgspec import Struct

from tracekeep.sync.report import FileProblem

MOST_LISTED = 1000


class BatchReport(Struct):
    masked: bool
    text: bool
    # The files that may be traces, and their size.
    files: int = 0
    bytes: int = 0
    # Of those: done by an earlier run, and indexed a second time to be with their relatives.
    reused: int = 0
    regrouped: int = 0
    # How many parts this run indexed.
    parts: int = 0
    # In the whole output, by relation.
    rows: dict[str, int] = {}
    # What this run passed over, and what it could not read, which the next run tries again.
    # Only the first thousand of each are listed.
    skipped_count: int = 0
    failed_count: int = 0
    skipped: list[FileProblem] = []
    failed: list[FileProblem] = []
    seconds: float = 0.0
