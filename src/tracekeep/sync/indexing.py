"""The second half of a sync: the archive into the index."""

from contextlib import closing, suppress
from pathlib import Path

import apsw

from tracekeep.database import store_errors, transaction
from tracekeep.evidence.files import signature
from tracekeep.evidence.store import Evidence
from tracekeep.folder import INDEX_FILE
from tracekeep.index.prices import price_table
from tracekeep.index.store import (
    CORRUPTION,
    delete_index,
    is_derived_from,
    open_index,
    start_afresh,
)
from tracekeep.runtimes.registry import runtimes
from tracekeep.sync.ledger_link import following
from tracekeep.sync.report import Effort
from tracekeep.sync.workers import Workers

# Holds the index file's signature as tracekeep left it.
_STAMP = "index.stamp"


def check_index(folder: Path, evidence: Evidence, effort: Effort) -> None:
    """Start the index again unless it is sound and was derived from this archive."""
    path, stamp = folder / INDEX_FILE, folder / _STAMP
    readers = " ".join(f"{name}={runtime.version}" for name, runtime in runtimes().items())
    store_id, revision = evidence.state()
    with store_errors(path):
        touched = path.exists() and stamp.exists() and stamp.read_text() != signature(path.stat())
        stamp.unlink(missing_ok=True)
        if path.exists() and not (touched and _is_damaged(folder)):
            with suppress(*CORRUPTION), closing(open_index(folder)) as db:
                if not is_derived_from(db, store_id, revision, readers):
                    with transaction(db):
                        start_afresh(db, store_id, readers)
                    effort.report.rebuilt = bool(revision)
                return
        delete_index(folder)
        with closing(open_index(folder)) as db, transaction(db):
            start_afresh(db, store_id, readers)
        effort.report.rebuilt = bool(revision)


def _is_damaged(folder: Path) -> bool:
    with (
        suppress(*CORRUPTION, apsw.SQLError, UnicodeDecodeError),
        closing(open_index(folder)) as db,
    ):
        return bool(db.pragma("quick_check", 1) != "ok")
    return True


def update_index(
    folder: Path, evidence: Evidence, workers: Workers, effort: Effort, *, rebuild: bool = False
) -> None:
    """Project what the index lacks. A `rebuild` projects everything, in one commit."""
    with store_errors(folder / INDEX_FILE):
        try:
            _update(folder, evidence, workers, effort, rebuild)
        except CORRUPTION:
            workers.stop()
            if not _is_damaged(folder):
                raise
            delete_index(folder)
            check_index(folder, evidence, effort)
            _update(folder, evidence, workers, effort, rebuild=False)


def stamp_index(folder: Path) -> None:
    """Note how the index was left, so that the next sync can tell if anything else changed it."""
    with suppress(OSError):
        (folder / _STAMP).write_text(signature((folder / INDEX_FILE).stat()))


def _update(
    folder: Path, evidence: Evidence, workers: Workers, effort: Effort, rebuild: bool
) -> None:
    with closing(open_index(folder)) as db:
        store_id, readers, finished, prices = db.execute(
            "SELECT store_id, readers, finished, price_table FROM _progress"
        ).get
        revision = evidence.state()[1]
        current = (finished, prices) == (revision, price_table())
        if current and not rebuild and not _ledger_is_ahead(folder, db, effort):
            return
        from tracekeep.sync.projecting import Projecting  # A sync with no news needs no reader.

        with transaction(db):
            if rebuild:
                start_afresh(db, store_id, readers)
                effort.report.rebuilt, finished = True, 0
            db.execute("UPDATE _progress SET begun = ?", (revision,))
            if Projecting(db, evidence, workers, effort, commits=not rebuild).run(finished):
                db.execute("UPDATE _progress SET finished = ?", (revision,))


def _ledger_is_ahead(folder: Path, db: apsw.Connection, effort: Effort) -> bool:
    sequence, mark = db.execute("SELECT sequence, mark FROM _ledger_progress").get
    with following(folder, effort) as ledger:
        return ledger is not None and (ledger.last_sequence, ledger.mark(sequence)) != (
            sequence,
            mark,
        )
