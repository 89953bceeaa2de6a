"""A sync's use of the ledger. One that cannot be used is reported, and stops nothing else."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tracekeep.errors import DamagedError, TracekeepError
from tracekeep.folder import LEDGER_FILE
from tracekeep.ledger.storage import location
from tracekeep.ledger.storage.reader import LedgerReader
from tracekeep.sync.report import Tracker


@contextmanager
def following(folder: Path, tracker: Tracker) -> Iterator[LedgerReader | None]:
    """Open the ledger, or yield None if it cannot be. Damage in it ends the block early."""
    try:
        with ExitStack() as stack:
            reader = None
            try:
                refuse_if_silent(folder)
                reader = stack.enter_context(LedgerReader(folder))
                if location.has_frozen_file(folder):
                    from tracekeep.ledger.storage.frozen import follow_erasures

                    follow_erasures(folder)
            except TracekeepError as error:
                report(folder, tracker, error)
            yield reader
    except DamagedError as error:
        if error.path.name != LEDGER_FILE:
            raise
        report(folder, tracker, error)


def refuse_if_silent(folder: Path) -> None:
    if location.is_attached(folder):
        from tracekeep.ledger.storage import probe

        probe.refuse_if_silent(folder)


def report(folder: Path, tracker: Tracker, error: TracekeepError, outcome: str = "") -> None:
    name = location.name_of(folder)
    tracker.fail(name, outcome + str(error).removeprefix(f"{name}: "))
