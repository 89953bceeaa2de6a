"""Keeping the index fresh beside a server, of pages or of MCP. No call waits for it."""

import subprocess
import threading
import time
from contextlib import ExitStack
from typing import Self

from tracekeep.api import History
from tracekeep.api.background import start_in_background, start_program
from tracekeep.api.embedder import keep_embedding
from tracekeep.errors import NoIndexError, TracekeepError
from tracekeep.figures import count
from tracekeep.secrets import mask

# A call has it look for new history, unless it just did. Otherwise it looks this often.
_SOONEST_SECONDS = 2
_IDLE_SECONDS = 10
_FRESH_SECONDS = 15
_BUSY = 75  # The status with which the program below says that another process is writing.
_CATCH_UP = f"""
import sys, tracekeep
try:
    sys.exit(bool(tracekeep.History(sys.argv[1]).catch_up().failed))
except tracekeep.BusyError:
    sys.exit({_BUSY})
"""
_SEARCH_AHEAD = """
import sys, tracekeep
tracekeep.History(sys.argv[1]).prepare_masking()
"""


class Refresher:
    """Syncs in a process of its own.

    After the first sync, another process searches for secrets ahead of the questions.
    """

    def __init__(self, history: History) -> None:
        self._history = history
        self._wanted, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._synced_at: float | None = None
        self._problem: str | None = None
        self._incomplete = 0
        self._ahead: subprocess.Popen[bytes] | None = None
        self._embedding = ExitStack()

    def __enter__(self) -> Self:
        self._thread.start()
        self._embedding.enter_context(keep_embedding(self._history.folder))
        return self

    def __exit__(self, *_error: object) -> None:
        self._stopping.set()
        self._wanted.set()
        self._thread.join()
        self._embedding.close()
        if self._ahead is not None:
            self._ahead.terminate()
            self._ahead.wait()

    def note_call(self) -> str | None:
        """Ask for a sync, and return what the caller should know of the index's age."""
        self._wanted.set()
        if self._problem is not None:
            return f"The last sync failed, so recent work may be missing: {self._problem}"
        if self._synced_at is None:
            return "A sync is under way, so recent work may be missing. Ask again shortly for it."
        if (age := time.time() - self._synced_at) > _FRESH_SECONDS:
            return f"The index is {age:.0f} s old and is being refreshed. Ask again for later work."
        if self._incomplete:
            return (
                f"Answers lack some of {count(self._incomplete, 'file')}: see `tracekeep status`."
            )
        return None

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._wanted.clear()
            try:
                self._refresh()
            except Exception as error:  # Whatever it was, the next look may go well.
                self._problem = mask(
                    str(error) if isinstance(error, TracekeepError) else repr(error)
                )
            self._stopping.wait(_SOONEST_SECONDS)
            self._wanted.wait(_IDLE_SECONDS)

    def _refresh(self) -> None:
        looked_at = time.time()
        try:
            state = self._history.freshness()
        except NoIndexError:
            state = None
        self._incomplete = state.incomplete if state else 0
        if state and state.behind and state.syncing:
            return
        status = 0 if state and not (state.behind or state.deleted) else self._sync()
        if status != _BUSY:
            self._problem = "`tracekeep sync` says why." if status else None
            self._synced_at = looked_at
            folder = str(self._history.folder)
            self._ahead = self._ahead or start_in_background(_SEARCH_AHEAD, folder, detached=False)

    def _sync(self) -> int:
        with start_program(_CATCH_UP, str(self._history.folder)) as process:
            while process.poll() is None:
                if self._stopping.wait(0.05):
                    process.terminate()  # A sync may be cut anywhere, and the next goes on.
                    break
            return process.wait()
