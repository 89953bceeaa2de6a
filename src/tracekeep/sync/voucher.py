"""An idle watcher's word that it has synced every change up to a moment ago.

The word is a file's time, which the watcher must keep renewing. So a watcher that hangs or is
suspended soon vouches for nothing, and one that has ended does so at once.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from tracekeep import lock

_FILE = "watcher.stamp"
# A question looks at this many files whatever a watcher says: those that changed last.
ALWAYS_LOOKED_AT = 2000
# A watcher waits a second for events, and then vouches for the time when it began to wait.
_LIFETIME_SECONDS = 2.5


class Voucher:
    """Only for the holder of the watcher's lock. Without the file, questions are only slower."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / _FILE
        self.withdraw()

    def renew(self, surroundings: bytes, synced_until: float) -> None:
        with suppress(OSError):
            if not self._path.exists():
                self._path.write_bytes(surroundings)
            os.utime(self._path, (synced_until, synced_until))

    def withdraw(self) -> None:
        with suppress(OSError):
            self._path.unlink()


def is_vouched_for(folder: Path, surroundings: bytes) -> bool:
    """A watcher in other `surroundings`, such as another home, follows other files."""
    path = folder / _FILE
    with suppress(OSError):
        is_recent = 0 <= time.time() - path.stat().st_mtime <= _LIFETIME_SECONDS
        if is_recent and path.read_bytes() == surroundings:
            return lock.is_held(folder, lock.WATCHER)
    return False
