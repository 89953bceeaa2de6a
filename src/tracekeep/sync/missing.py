"""A store that has gone. Nothing goes on as if it had never been, until the user says so."""

from contextlib import closing, suppress
from pathlib import Path

from tracekeep.database import connect, is_blank, store_files
from tracekeep.errors import DamagedError, MissingStoreError
from tracekeep.evidence.store import Evidence
from tracekeep.folder import (
    EVIDENCE_FILE,
    EVIDENCE_STAMP,
    INDEX_FILE,
    LEDGER_FILE,
    LEDGER_STAMP,
    LEDGER_URL_FILE,
)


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
        return bool(evidence.db.execute("SELECT 1 FROM journal WHERE logged LIMIT 1").get)
    return False


def refuse_without_ledger(folder: Path) -> None:
    if ledger_is_missing(folder):
        from tracekeep.ledger.storage.sqlite_tables import FORMAT

        raise MissingStoreError(folder / LEDGER_FILE, FORMAT.if_missing)


def give_up_archive(folder: Path) -> int:
    """Clear the way for another. Return the first Record id that the lost one had not used."""
    unused = _first_unused_record_id(folder)
    for name in (EVIDENCE_FILE, INDEX_FILE):
        for file in store_files(folder / name):
            file.unlink(missing_ok=True)
    (folder / EVIDENCE_STAMP).unlink(missing_ok=True)
    return unused


def _first_unused_record_id(folder: Path) -> int:
    import apsw

    from tracekeep.model.ids import FIRST_LEDGER_RECORD

    query = "SELECT coalesce(max(record_id), 0) + 1 FROM _records WHERE record_id < ?"
    with suppress(apsw.Error), closing(connect(folder / INDEX_FILE, write=False)) as index:
        return int(index.execute(query, (FIRST_LEDGER_RECORD,)).get)
    return 1


def give_up_ledger(folder: Path) -> None:
    """Clear the way for another. The key is kept apart, since it must sign no second history."""
    from tracekeep.ledger.signing import keyfile

    for file in store_files(folder / LEDGER_FILE):
        file.unlink(missing_ok=True)
    key = folder / keyfile.FILE_NAME
    if signers := keyfile.load_signers(key):
        former = key.with_name(f"former.{key.name}")
        keyfile.save_signers(former, [*keyfile.load_signers(former), *signers])
        key.unlink()
    (folder / LEDGER_STAMP).unlink(missing_ok=True)
