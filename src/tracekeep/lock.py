"""One writer at a time. The lock is SQLite's, so it is portable and dies with its owner."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import apsw

from tracekeep.database import connect, store_errors
from tracekeep.errors import BusyError
from tracekeep.folder import create_folder

WRITER = "writer.lock"
WATCHER = "watcher.lock"


def _take(lock: apsw.Connection) -> bool:
    try:
        lock.pragma("journal_mode", "off")
        lock.execute("BEGIN IMMEDIATE")
    except apsw.BusyError:
        return False
    return True


@contextmanager
def hold(
    folder: Path,
    name: str = WRITER,
    *,
    wait: bool = True,
    waiting: Callable[[], None] | None = None,
) -> Iterator[None]:
    """Hold a lock. If another process has it, call `waiting` and wait, or raise `BusyError`."""
    create_folder(folder)
    with store_errors(folder / name):
        lock = connect(folder / name, write=True)
    with closing(lock):
        lock.set_busy_timeout(50)  # Outlasts another process's glance at it.
        while not _take(lock):
            if not wait:
                raise BusyError(f"another tracekeep holds {folder / name}")
            if waiting is not None:
                waiting()
                waiting = None
            time.sleep(0.05)  # Not inside SQLite, where Ctrl-C would go unheard.
        yield


def is_held(folder: Path, name: str) -> bool:
    if not (folder / name).exists():
        return False
    with closing(apsw.Connection(str(folder / name))) as lock:
        return not _take(lock)
