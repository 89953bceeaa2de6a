"""Copying the irreplaceable stores out, and taking a copy in."""

import os
from pathlib import Path

from msgspec import Struct

from tracekeep import lock
from tracekeep.database import store_errors, transaction
from tracekeep.errors import InvalidInputError, NotFoundError, StoreError
from tracekeep.evidence.archive import Archive
from tracekeep.evidence.capture import Capture
from tracekeep.evidence.merge import merge
from tracekeep.evidence.schema import FILE_NAME
from tracekeep.evidence.store import Evidence
from tracekeep.folder import create_folder, printable
from tracekeep.keep.indexing import check_index
from tracekeep.keep.report import Effort
from tracekeep.keep.sync import writing


class BackupReport(Struct):
    folder: str
    # A file's name -> its size.
    files: dict[str, int]


class ImportReport(Struct):
    # What was new to this archive.
    sources: int
    records: int


def backup(folder: Path, target: Path) -> BackupReport:
    """Copy the archive as it is at one moment into `target`, which then works as a data folder."""
    target = target.expanduser().absolute()
    if not (folder / FILE_NAME).exists():
        raise NotFoundError(f"there is nothing to back up in {folder}")
    if target.exists() and target.samefile(folder):
        raise InvalidInputError("a backup cannot go into the data folder itself")
    create_folder(target)
    copy, draft = target / FILE_NAME, target / f"{FILE_NAME}.partial"
    with Evidence(folder) as evidence, store_errors(copy):
        _check_replaceable(evidence, target)
        draft.unlink(missing_ok=True)
        try:
            draft.touch(0o600)
            evidence.db.execute("VACUUM INTO ?", (str(draft),))
            for suffix in ("-wal", "-shm"):
                Path(f"{copy}{suffix}").unlink(missing_ok=True)
            os.replace(draft, copy)
        except OSError as error:
            raise StoreError(f"cannot write {copy}: {error.strerror}") from error
        finally:
            draft.unlink(missing_ok=True)
    return BackupReport(printable(str(target)), {FILE_NAME: copy.stat().st_size})


def _check_replaceable(evidence: Evidence, target: Path) -> None:
    """Only an earlier backup of this archive is replaced."""
    if not (target / FILE_NAME).exists():
        return
    with Evidence(target) as there:
        (our_id, ours), (their_id, theirs) = evidence.state(), there.state()
    # A backup that has been synced as a data folder may hold what this one does not.
    if their_id != our_id or theirs > ours or (target / lock.WRITER).exists():
        raise InvalidInputError(f"{target} holds an archive that is not a backup of this one")


def import_archive(folder: Path, origin: Path, effort: Effort) -> ImportReport:
    """Merge a backup, another data folder or its `evidence.db` into this archive."""
    origin = origin.expanduser().absolute()
    path = origin / FILE_NAME if origin.is_dir() else origin
    if not path.is_file():
        raise NotFoundError(f"there is no archive at {path}")
    with (
        Evidence(path.parent, name=path.name) as other,
        writing(folder, effort) as (evidence, _),
    ):
        before = _holdings(evidence)
        with store_errors(path), other.db:
            unused = (
                "SELECT NOT revision AND NOT EXISTS (SELECT 1 FROM session_metadata) FROM store"
            )
            if evidence.db.execute(unused).get:
                _adopt(evidence, other)
                check_index(folder, evidence, effort)
            else:
                with transaction(evidence.db):
                    merge(Archive(evidence), other)
        after = _holdings(evidence)
    return ImportReport(after[0] - before[0], after[1] - before[1])


def _holdings(evidence: Evidence) -> tuple[int, int]:
    records = "SELECT coalesce(sum(length(fingerprints)), 0) / 32 FROM frames"
    counts: tuple[int, int] = evidence.db.execute(f"SELECT count(*), ({records}) FROM sources").get
    return counts


def _adopt(evidence: Evidence, other: Evidence) -> None:
    """An empty archive takes the other whole, so that Record ids stay what they were."""
    roots = evidence.roots()
    with evidence.db.backup("main", other.db, "main") as copying:
        copying.step()
    with transaction(evidence.db):
        # From here on it is an archive of its own, and no backup of the other.
        evidence.db.execute("UPDATE store SET store_id = lower(hex(randomblob(16)))")
        evidence.db.executemany(
            "INSERT OR IGNORE INTO roots VALUES (?)", zip(map(os.fsencode, roots))
        )
        capture = Capture(Archive(evidence))
        for path in capture.signatures():
            if not os.path.exists(path):
                capture.gone(path)
