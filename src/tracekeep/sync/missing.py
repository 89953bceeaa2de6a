"""A store that has gone. Nothing goes on as if it had never been, until the user says so."""

from contextlib import closing, suppress
from pathlib import Path

import apsw

from tracekeep.database import connect, delete_store, is_blank
from tracekeep.errors import DamagedError, MissingStoreError, StoreError
from tracekeep.evidence import journal
from tracekeep.evidence.store import Evidence
from tracekeep.folder import (
    EVIDENCE_FILE,
    EVIDENCE_STAMP,
    INDEX_FILE,
    LEDGER_FILE,
    LEDGER_STAMP,
    LEDGER_URL_FILE,
)
from tracekeep.model.ids import FIRST_LEDGER_RECORD


def archive_is_missing(folder: Path) -> bool:
    try:
        with suppress(DamagedError), Evidence(folder):
            pass
    except MissingStoreError:
        return True
    return False


def ledger_is_missing(folder: Path) -> bool:
    if not is_blank(folder / LEDGER_FILE) or (folder / LEDGER_URL_FILE).exists():
        return False
    if (folder / LEDGER_STAMP).exists():
        return True
    # A folder of release 0.1.0 has no stamp.
    with suppress(DamagedError, MissingStoreError), Evidence(folder) as evidence:
        return journal.progress(evidence).logged > 0
    return False


def archive_is_behind(folder: Path) -> bool:
    """Whether it lacks commits that the index was derived from, as when its log is damaged.

    A file straight from a backup has no log, and was put there on purpose.
    """
    with (
        suppress(apsw.Error, DamagedError, MissingStoreError),
        closing(connect(folder / INDEX_FILE, write=False)) as index,
    ):
        store_id, begun = index.execute("SELECT store_id, begun FROM _progress").get or ("", 0)
        with Evidence(folder) as evidence:
            header = evidence.header
            return evidence.has_log and header.store_id == store_id and header.revision < begun
    return False


def refuse_if_behind(folder: Path) -> None:
    if archive_is_behind(folder):
        raise StoreError(
            f"{folder / EVIDENCE_FILE} lacks history that the index has, so nothing was changed. "
            "It is an older copy, or its log was damaged. "
            "First save the index's text, with `tracekeep export --all -o DIR/`. Then "
            "`tracekeep import BACKUP` or `tracekeep sync --start-over` goes on from what it has."
        )


def note_ledger(folder: Path) -> None:
    """Leave a sign that there is a ledger, so that its loss is noticed."""
    if not (is_blank(folder / LEDGER_FILE) or (folder / LEDGER_STAMP).exists()):
        with suppress(OSError):
            (folder / LEDGER_STAMP).touch(0o600)


def refuse_without_ledger(folder: Path) -> None:
    if ledger_is_missing(folder):
        from tracekeep.ledger.storage.sqlite_tables import FORMAT

        raise MissingStoreError(folder / LEDGER_FILE, FORMAT.if_missing)


def give_up(folder: Path, *, archive: bool) -> int:
    """Delete the index, and what is left of a lost `archive`. Return the first unused Record id."""
    if archive:
        delete_store(folder / EVIDENCE_FILE)
        (folder / EVIDENCE_STAMP).unlink(missing_ok=True)
    unused = first_unused_record_id(folder)
    delete_store(folder / INDEX_FILE)
    return unused


def first_unused_record_id(folder: Path) -> int:
    query = "SELECT coalesce(max(record_id), 0) + 1 FROM _records WHERE record_id < ?"
    with suppress(apsw.Error), closing(connect(folder / INDEX_FILE, write=False)) as index:
        return int(index.execute(query, (FIRST_LEDGER_RECORD,)).get)
    return 1


def skip_record_ids(evidence: Evidence, first_unused: int) -> None:
    from tracekeep.evidence.archive import Archive  # `status` has no need of the writer.

    if evidence.header.next_record_id < first_unused:
        Archive(evidence).set_next_record_id(first_unused)


def give_up_ledger(folder: Path) -> None:
    """Clear the way for another. The key is kept apart, since it must sign no second history."""
    from tracekeep.ledger.signing import keyfile

    delete_store(folder / LEDGER_FILE)
    key = folder / keyfile.FILE_NAME
    if signers := keyfile.load_signers(key):
        former = key.with_name(f"former.{key.name}")
        keyfile.save_signers(former, [*keyfile.load_signers(former), *signers])
        key.unlink()
    (folder / LEDGER_STAMP).unlink(missing_ok=True)
