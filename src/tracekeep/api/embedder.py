"""Embedding in the background, in a process of its own that yields to all other work."""

import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tracekeep.api.background import start_in_background
from tracekeep.meaning.settings import is_on

# Each run has to load the model and the rules for secrets, so changes are gathered for this long.
_PAUSE_SECONDS = 20
_LOOK_SECONDS = 3
_PAUSE_AFTER_FAILURE = 600
_EMBED = """
import sys, tracekeep
try:
    tracekeep.History(sys.argv[1]).embed(wait=False)
except tracekeep.BusyError:
    pass
"""


def start_embedding(folder: Path) -> subprocess.Popen[bytes] | None:
    """If there is work, and no process is at it. The process ends when it has caught up."""
    if not is_on(folder):
        return None
    from tracekeep.query.meaning.status import read_semantic_status

    status = read_semantic_status(folder, check_model=False)
    if not status.behind or status.working:
        return None
    return start_in_background(_EMBED, str(folder))


@contextmanager
def keep_embedding(folder: Path) -> Iterator[None]:
    """For as long as a watcher or a server runs, also if it is switched on only later."""
    stopping = threading.Event()

    def run() -> None:
        pause = _LOOK_SECONDS
        while not stopping.wait(pause):
            pause = _PAUSE_AFTER_FAILURE
            with suppress(OSError):
                if (process := start_embedding(folder)) is None:
                    pause = _LOOK_SECONDS
                elif not _failed(process, stopping):
                    pause = _PAUSE_SECONDS

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def _failed(process: subprocess.Popen[bytes], stopping: threading.Event) -> bool:
    while process.poll() is None:
        if stopping.wait(0.2):
            process.terminate()
            break
    return bool(process.wait())
