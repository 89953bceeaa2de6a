"""Copying the irreplaceable stores out."""

import os
import tempfile
from contextlib import closing
from pathlib import Path

from msgspec import Struct

from tracekeep.database import connect, store_errors
from tracekeep.errors import InvalidInputError, NotFoundError, StoreError
from tracekeep.evidence.store import Evidence
from tracekeep.folder import EVIDENCE_FILE, create_folder, printable
from tracekeep.ledger import LedgerAdmin, LedgerReader
from tracekeep.sync.freshness import BACKUP_STAMP


class BackupReport(Struct):
    folder: str
    # A file's name -> its size.
    files: dict[str, int]
    # Whether the ledger's signing key is among them, and where it lives; None without a ledger.
    holds_key: bool | None
    key_file: str | None


def backup(folder: Path, target: Path, include_key: bool | None) -> BackupReport:
    """Copy each store as it is at one moment into `target`, which then works as a data folder."""
    target = target.expanduser().absolute()
    if target.exists() and target.samefile(folder):
        raise InvalidInputError("a backup cannot go into the data folder itself")
    with Evidence(folder) as evidence, LedgerAdmin(folder) as admin:
        if not (evidence.path.exists() or admin.exists):
            raise NotFoundError(f"there is nothing to back up in {folder}")
        create_folder(target)
        _check_replaceable(evidence, target)
        try:
            with tempfile.TemporaryDirectory(dir=target, prefix=".partial-") as drafts:
                logged = evidence.db.execute("SELECT max(entry_id) FROM journal WHERE logged").get
                ledger = admin.backup(drafts, include_key=include_key)
                if evidence.path.exists():
                    _copy_archive(evidence, Path(drafts, EVIDENCE_FILE), logged or 0)
                state = _state_of(Path(drafts))
                sizes = _move_into_place(Path(drafts), target)
                if ledger.files and not ledger.holds_key:  # The earlier backup's.
                    (target / "ledger.key").unlink(missing_ok=True)
                (target / BACKUP_STAMP).write_text(state)
        except OSError as error:
            raise StoreError(f"cannot write to {target}: {error.strerror}") from error
    if not ledger.files:
        return BackupReport(printable(str(target)), sizes, None, None)
    return BackupReport(
        printable(str(target)), sizes, ledger.holds_key, printable(str(ledger.key_file))
    )


def is_backup(folder: Path) -> bool:
    """Whether `backup` made it, and nothing has been added to it since."""
    return (folder / BACKUP_STAMP).exists() and (folder / BACKUP_STAMP).read_text() == _state_of(
        folder
    )


def _state_of(folder: Path) -> str:
    with Evidence(folder) as evidence, LedgerReader(folder) as ledger:
        changed = evidence.db.execute("SELECT max(updated_at) FROM session_metadata").get
        return f"{evidence.state()[1]} {changed} {ledger.last_sequence}"


def _copy_archive(evidence: Evidence, copy: Path, last_logged: int) -> None:
    with store_errors(copy):
        copy.touch(0o600)
        evidence.db.execute("VACUUM INTO ?", (str(copy),))
        # The ledger was copied first, and may lack these seals. A sync of the copy logs them.
        with closing(connect(copy, write=True)) as db:
            db.execute("UPDATE journal SET logged = 0 WHERE entry_id > ?", (last_logged,))


def _move_into_place(drafts: Path, target: Path) -> dict[str, int]:
    sizes = {}
    for draft in sorted(drafts.iterdir()):
        if draft.name.endswith(("-wal", "-shm")):
            continue
        if draft.suffix == ".db":  # One file each, which a read-only disk can serve.
            with store_errors(draft), closing(connect(draft, write=True)) as db:
                db.pragma("journal_mode", "delete")
        sizes[draft.name] = draft.stat().st_size
        for suffix in ("-wal", "-shm"):
            (target / f"{draft.name}{suffix}").unlink(missing_ok=True)
        os.replace(draft, target / draft.name)
    return sizes


def _check_replaceable(evidence: Evidence, target: Path) -> None:
    """Only an earlier backup of this data folder is replaced."""
    with Evidence(target) as there:
        (our_id, ours), (their_id, theirs) = evidence.state(), there.state()
    earlier = not there.path.exists() or (their_id == our_id and theirs <= ours)
    with LedgerReader(evidence.path.parent) as ledger, LedgerReader(target) as copy:
        earlier &= ledger.mark(copy.last_sequence) == copy.mark(copy.last_sequence)
    if not earlier or (there.path.exists() and not is_backup(target)):
        raise InvalidInputError(f"{target} holds a store that is not a backup of this one")
