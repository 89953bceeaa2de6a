"""Keeping the index fresh beside the server. No call waits for it."""

import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Self

from tracekeep import lock
from tracekeep.errors import StoreError

# A call starts a sync, unless one has just ended. Otherwise they are this far apart.
_SOONEST_SECONDS = 2
_IDLE_SECONDS = 60
_FRESH_SECONDS = 15


class Refresher:
    """Syncs in a process of its own, which shares neither the interpreter nor standard output."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._wanted, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._synced_at: float | None = None
        self._problem: str | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_error: object) -> None:
        self._stopping.set()
        self._wanted.set()
        self._thread.join()

    def note_call(self) -> str | None:
        """Ask for a sync, and return what the caller should know of the index's age."""
        self._wanted.set()
        if self._problem is not None:
            return f"The last sync failed, so recent work may be missing: {self._problem}"
        if self._synced_at is None:
            return "A sync is under way, so recent work may be missing. Ask again shortly for it."
        if (age := time.time() - self._synced_at) > _FRESH_SECONDS:
            return f"The index is {age:.0f} s old and is being refreshed. Ask again for later work."
        return None

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._wanted.clear()
            try:
                self._problem = None if lock.is_held(self._folder, lock.WATCHER) else self._sync()
            except (OSError, StoreError) as error:
                self._problem = str(error)
            self._synced_at = time.time()
            self._stopping.wait(_SOONEST_SECONDS)
            self._wanted.wait(_IDLE_SECONDS)

    def _sync(self) -> str | None:
        # -P: the working directory is the agent's project, whose modules are not to be run.
        command = [sys.executable, "-P", "-m", "tracekeep", "--data", str(self._folder), "sync"]
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            while process.poll() is None:
                if self._stopping.wait(0.05):
                    process.terminate()  # A sync may be cut anywhere, and the next goes on.
                    return None
        return "`tracekeep sync` says why." if process.returncode else None
