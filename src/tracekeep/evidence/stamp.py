"""When the archive must be checked in full: after anything else has changed or doubted it.

A writer leaves a stamp with the file's signature, and the time of the last full check.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tracekeep.database import is_blank
from tracekeep.evidence.signatures import signature
from tracekeep.folder import EVIDENCE_FILE, EVIDENCE_STAMP

# A disk can lose bits without a change to the file's times. Found early, they can still be mended
# from the runtimes' files.
_CHECK_SECONDS = 7 * 86_400
_DISTRUSTED = "distrusted"


def distrust(folder: Path) -> None:
    """Have the next writer check the archive."""
    # Without a stamp that writer checks it anyway, and in a read-only folder there is none.
    with suppress(OSError), (folder / EVIDENCE_STAMP).open("r+") as stamp:
        stamp.truncate(stamp.write(f"{_DISTRUSTED} {time.time_ns()}"))


@contextmanager
def checked(folder: Path, check: Callable[[], None], *, force: bool, hurry: bool) -> Iterator[None]:
    """Held by the writer. It calls `check` if damage was seen or, unless in a `hurry`, one is due.

    On leaving it writes the stamp, unless the archive has been distrusted meanwhile.
    """
    path, archive = folder / EVIDENCE_STAMP, folder / EVIDENCE_FILE
    found, checked_at = _read(path), None
    left_as, _, noted_at = found.partition("\n")
    if not archive.exists():
        checked_at = time.time()
    elif left_as == signature(archive.stat()) and noted_at.isdecimal():
        checked_at = int(noted_at)
    is_due = checked_at is None or abs(time.time() - checked_at) > _CHECK_SECONDS
    if (force or found.startswith(_DISTRUSTED) or (is_due and not hurry)) and not is_blank(archive):
        check()
        found, checked_at = _read(path), time.time()
    try:
        yield
    finally:
        if checked_at is not None and _read(path) == found:
            with suppress(OSError):  # If it is missing or torn, the next sync is only slower.
                path.write_text(f"{signature(archive.stat())}\n{checked_at:.0f}")


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""
