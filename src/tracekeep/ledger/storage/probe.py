"""A quick look at an attached database, for commands that can answer without it."""

import threading
from concurrent.futures import Future, wait
from pathlib import Path

from tracekeep.errors import StoreError
from tracekeep.ledger.storage.location import open_store
from tracekeep.ledger.storage.reader import LedgerReader

_SECONDS = 2

# By data folder: a look that was given up on, and goes on by itself.
_overdue: dict[Path, Future[int]] = {}


def last_sequence(folder: Path) -> int:
    """Raise `StoreError` soon if the host is gone, or the tables are locked."""
    refuse_if_silent(folder)
    open_store(folder)  # Loads the driver, which is not the database's time.
    answer: Future[int] = Future()

    def look() -> None:
        try:
            with LedgerReader(folder) as ledger:
                found = ledger.last_sequence
            answer.set_result(found)
        except Exception as error:
            answer.set_exception(error)

    # No timeout of libpq's covers every wait. A daemon does not hold up the exit.
    threading.Thread(target=look, name="ledger-probe", daemon=True).start()
    if wait([answer], _SECONDS).not_done:
        _overdue[folder] = answer
        refuse_if_silent(folder)
    return answer.result()


def refuse_if_silent(folder: Path) -> None:
    """Spare the caller a wait that is known to be long."""
    if (answer := _overdue.get(folder)) and not answer.done():
        raise StoreError(f"the database has not answered within {_SECONDS} s")
