"""When the archive must be checked in full: after anything else has changed or doubted it.

A writer leaves a stamp with the file's signature, and the time of the last full check.
"""

import time
from contextlib import suppress
from pathlib import Path
from typing import Self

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


class Stamp:
    """Held by the writer. On leaving it writes the stamp, unless the archive is in doubt."""

    def __init__(self, folder: Path) -> None:
        self._path, self._archive = folder / EVIDENCE_STAMP, folder / EVIDENCE_FILE
        self._found = self._read()
        left_as, _, checked_at = self._found.partition("\n")
        self._checked_at: float | None = None
        if not self._archive.exists():
            self._checked_at = time.time()
        elif left_as == signature(self._archive.stat()) and checked_at.isdecimal():
            self._checked_at = int(checked_at)

    @property
    def is_distrusted(self) -> bool:
        """Whether damage was seen."""
        return self._found.startswith(_DISTRUSTED)

    @property
    def is_due(self) -> bool:
        return self._checked_at is None or abs(time.time() - self._checked_at) > _CHECK_SECONDS

    def note_check(self) -> None:
        self._found, self._checked_at = self._read(), time.time()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        if self._checked_at is not None and self._read() == self._found:
            with suppress(OSError):  # If it is missing or torn, the next sync is only slower.
                stamp = f"{signature(self._archive.stat())}\n{self._checked_at:.0f}"
                self._path.write_text(stamp)

    def _read(self) -> str:
        with suppress(OSError):
            return self._path.read_text(errors="replace")
        return ""
