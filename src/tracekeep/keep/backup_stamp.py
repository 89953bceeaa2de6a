"""What a backup says of itself, so that no other store is taken for one."""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from tracekeep.errors import DamagedError
from tracekeep.evidence.metadata import metadata_state
from tracekeep.evidence.store import Evidence
from tracekeep.folder import BACKUP_STAMP
from tracekeep.ledger import LedgerReader


class BackupStamp(Struct):
    # What its stores may hold. There are several while their files are being replaced.
    states: list[str]
    # The archive that it is a copy of, and how far that had got.
    store_id: str | None = None
    revision: int | None = None


def read_stamp(folder: Path) -> BackupStamp | None:
    with suppress(OSError):
        text = (folder / BACKUP_STAMP).read_text(errors="replace")
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(text, type=BackupStamp)
        return BackupStamp([text])  # As release 0.1.0 wrote it.
    return None


def is_backup(folder: Path) -> bool:
    """Whether `backup` made it, and nothing that can be read has been added to it since."""
    if (stamp := read_stamp(folder)) is None:
        return False
    with suppress(DamagedError):
        if archive_state(folder) not in [each.rpartition(" ")[0] for each in stamp.states]:
            return False
    with suppress(DamagedError):
        return ledger_state(folder) in [each.rpartition(" ")[2] for each in stamp.states]
    return True


def state_of(folder: Path) -> str:
    """`?` stands for a store that cannot be read."""
    archive = ledger = "?"
    with suppress(DamagedError):
        archive = archive_state(folder)
    with suppress(DamagedError):
        ledger = ledger_state(folder)
    return f"{archive} {ledger}"


def archive_state(folder: Path) -> str:
    with Evidence(folder) as evidence:
        return f"{evidence.header.revision} {metadata_state(evidence).last_updated_at}"


def ledger_state(folder: Path) -> str:
    with LedgerReader(folder) as ledger:
        return str(ledger.last_sequence)
