"""The second half of a sync: checking the index, and bringing it up to date if it is behind."""

from contextlib import closing, suppress
from pathlib import Path

import apsw
import zstandard

from tracekeep import database
from tracekeep.database import delete_store, store_errors, transaction
from tracekeep.errors import DamagedError
from tracekeep.evidence import losses, unnamed
from tracekeep.evidence.signatures import signature
from tracekeep.evidence.store import Evidence
from tracekeep.folder import INDEX_FILE
from tracekeep.index.schema import VERSION
from tracekeep.index.store import is_derived_from, open_index, start_afresh
from tracekeep.model.ids import LEDGER
from tracekeep.pricing.prices import price_version
from tracekeep.runtimes.base import TRACE
from tracekeep.runtimes.registry import runtimes
from tracekeep.sync.ledger_access import following
from tracekeep.sync.report import Tracker
from tracekeep.sync.workers import Workers

# Holds the index file's signature as tracekeep left it.
_STAMP = "index.stamp"


class _LacksTheLedgerError(Exception):
    """Rolls back a new index that would have less than the old one."""


def check_index(folder: Path, evidence: Evidence, tracker: Tracker) -> None:
    """Start the index again unless it is sound and was derived from this archive."""
    path, stamp = folder / INDEX_FILE, folder / _STAMP
    store_id, revision = evidence.header.store_id, evidence.header.revision
    touched = path.exists() and stamp.exists() and stamp.read_text() != signature(path.stat())
    if not losses.is_damaged(evidence):
        delete_store(folder / losses.EARLIER_INDEX)
    if path.exists() and not (touched and database.is_damaged(path)):
        with suppress(DamagedError), store_errors(path), closing(open_index(folder)) as db:
            stamp.unlink(missing_ok=True)
            if is_derived_from(db, store_id, revision):
                return
            if db.pragma("user_version") not in (0, VERSION):  # Another release made it.
                if losses.is_damaged(evidence):
                    database.copy_as_it_is(path, folder / losses.EARLIER_INDEX)
                else:
                    unnamed.look_again(evidence, TRACE)
            if db.reserve_bytes() == database.CHECKSUM_BYTES:
                with transaction(db):
                    start_afresh(db, store_id)
                tracker.report.rebuilt = bool(revision)
                return
    with store_errors(path):
        delete_store(folder / INDEX_FILE)
        stamp.unlink(missing_ok=True)
        with closing(open_index(folder)) as db, transaction(db):
            start_afresh(db, store_id)
    tracker.report.rebuilt = bool(revision)


def update_index(
    folder: Path, evidence: Evidence, workers: Workers, tracker: Tracker, *, rebuild: bool = False
) -> None:
    """Project what the index lacks. A `rebuild` projects everything, in one commit."""
    try:
        _update(folder, evidence, workers, tracker, rebuild)
    except (DamagedError, zstandard.ZstdError) as error:
        if isinstance(error, DamagedError) and error.path != folder / INDEX_FILE:
            raise
        workers.stop()
        delete_store(folder / INDEX_FILE)
        check_index(folder, evidence, tracker)
        _update(folder, evidence, workers, tracker, rebuild=False)


def stamp_index(folder: Path) -> None:
    """Note how the index was left, so that the next sync can tell if anything else changed it."""
    with suppress(OSError):
        (folder / _STAMP).write_text(signature((folder / INDEX_FILE).stat()))


def _update(
    folder: Path, evidence: Evidence, workers: Workers, tracker: Tracker, rebuild: bool
) -> None:
    readers = " ".join(f"{name}={runtime.version}" for name, runtime in runtimes().items())
    with store_errors(folder / INDEX_FILE), closing(open_index(folder)) as db:
        query = "SELECT store_id, readers, finished, price_version FROM _progress"
        store_id, read_by, finished, prices = db.execute(query).get
        revision = evidence.header.revision
        current = (read_by, finished, prices) == (readers, revision, price_version())
        current &= not (evidence.is_incomplete and _has_lost_sources(db, evidence))
        if current and not rebuild and not _ledger_is_ahead(folder, db, tracker):
            return
        # Imported late, since a sync that finds no change needs no reader.
        from tracekeep.sync.index_scheduler import Scheduler

        def project(since_revision: int) -> Scheduler:
            db.execute("UPDATE _progress SET begun = ?", (revision,))
            scheduler = Scheduler(db, evidence, workers, tracker, commits=not rebuild)
            if scheduler.project(since_revision):
                done = "UPDATE _progress SET finished = ?, readers = ?, whole = 1"
                db.execute(done, (revision, readers))
            return scheduler

        tracker.report.rebuilt |= rebuild
        if rebuild and not losses.is_damaged(evidence):
            with suppress(_LacksTheLedgerError), transaction(db):
                start_afresh(db, store_id)
                if not project(0).has_the_ledger:
                    raise _LacksTheLedgerError
                return
            tracker.report.sessions = 0
        with transaction(db):
            if rebuild:  # The index may hold the last copy of some text: replace it piece by piece.
                db.execute("UPDATE _sources SET reader = NULL")
            if rebuild or read_by != readers:
                db.execute("UPDATE _progress SET readers = NULL")
                finished = 0
            project(finished)


def _has_lost_sources(db: apsw.Connection, evidence: Evidence) -> bool:
    indexed = db.execute("SELECT count(*) FROM _sources WHERE runtime != ?", (LEDGER,)).get
    return bool(indexed != len(evidence.source_ids()))


def _ledger_is_ahead(folder: Path, db: apsw.Connection, tracker: Tracker) -> bool:
    sequence, leaf_hash = db.execute("SELECT sequence, leaf_hash FROM _ledger_progress").get
    with following(folder, tracker) as ledger:
        if ledger is not None:
            return (ledger.last_sequence, ledger.leaf_hash_at(sequence)) != (sequence, leaf_hash)
    return False
