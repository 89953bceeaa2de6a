"""Taking in a backup, or another machine's archive."""

import os
from pathlib import Path

from msgspec import Struct

from tracekeep.database import snapshot, store_errors, transaction
from tracekeep.errors import NotFoundError
from tracekeep.evidence.archive import Archive
from tracekeep.evidence.capture import Capture
from tracekeep.evidence.merge import merge
from tracekeep.evidence.schema import FORMAT
from tracekeep.evidence.seals import FORGOTTEN
from tracekeep.evidence.store import Evidence
from tracekeep.folder import EVIDENCE_FILE, LEDGER_FILE
from tracekeep.keep.backup import is_backup
from tracekeep.ledger import LedgerAdmin
from tracekeep.ledger.storage.location import attached_url
from tracekeep.sync.indexing import check_index
from tracekeep.sync.report import Effort
from tracekeep.sync.run import writing


class ImportReport(Struct):
    # What was new to this archive.
    sources: int
    records: int
    # Whether the ledger came too; None if there was none. Signed logs cannot be merged.
    ledger: bool | None


def import_archive(folder: Path, origin: Path, effort: Effort) -> ImportReport:
    """Merge a backup, another data folder or its `evidence.db` into this archive."""
    origin = origin.expanduser().absolute()
    path = origin / EVIDENCE_FILE if origin.is_dir() else origin
    has_ledger = (origin / LEDGER_FILE).is_file()
    if not (has_ledger or (path.is_file() and path.stat().st_size >= FORMAT.page_size)):
        raise NotFoundError(f"there is no archive at {path}")
    with Evidence(path.parent, name=path.name) as other, writing(folder, effort) as (evidence, _):
        before = _holdings(evidence)
        unused = "SELECT NOT revision AND NOT EXISTS (SELECT 1 FROM session_metadata) FROM store"
        is_empty = evidence.db.execute(unused).get
        # A folder in use goes on signing, and two holders of one log would sign two histories.
        with_ledger = (
            has_ledger
            and is_backup(origin)
            and is_empty
            and not (folder / LEDGER_FILE).exists()
            and not attached_url(folder)
        )
        if with_ledger:
            with LedgerAdmin(origin) as admin:
                admin.backup(folder)
        with store_errors(path), snapshot(other.db):
            if is_empty and path.is_file():
                _adopt(evidence, other, with_seals=with_ledger)
                check_index(folder, evidence, effort)
            else:
                with transaction(evidence.db):
                    merge(Archive(evidence), other)
        after = _holdings(evidence)
    return ImportReport(
        after[0] - before[0], after[1] - before[1], bool(with_ledger) if has_ledger else None
    )


def _holdings(evidence: Evidence) -> tuple[int, int]:
    records = "SELECT coalesce(sum(length(fingerprints)), 0) / 32 FROM frames"
    counts: tuple[int, int] = evidence.db.execute(f"SELECT count(*), ({records}) FROM sources").get
    return counts


def _adopt(evidence: Evidence, other: Evidence, *, with_seals: bool) -> None:
    """An empty archive takes the other whole, so that Record ids stay what they were."""
    db, roots = evidence.db, evidence.roots()
    with db.backup("main", other.db, "main") as copying:
        copying.step()
    with transaction(db):
        # From here on it is an archive of its own, and no backup of the other.
        db.execute("UPDATE store SET store_id = lower(hex(randomblob(16)))")
        db.executemany("INSERT OR IGNORE INTO roots VALUES (?)", zip(map(os.fsencode, roots)))
        if not with_seals:  # They are in another ledger, so everything is sealed anew.
            db.execute("DELETE FROM sealed; DELETE FROM journal WHERE kind != ?", (FORGOTTEN,))
            db.execute("UPDATE journal SET logged = 0")
        capture = Capture(Archive(evidence))
        for path in capture.signatures():
            if not os.path.exists(path):
                capture.gone(path)
