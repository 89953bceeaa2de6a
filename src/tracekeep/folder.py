"""The data folder, which holds the three stores."""

import os
from pathlib import Path

from tracekeep.errors import InvalidInputError, StoreError

EVIDENCE_FILE = "evidence.db"
LEDGER_FILE = "ledger.db"
# If it is there, the ledger is in the database that it names.
LEDGER_URL_FILE = "ledger.url"
INDEX_FILE = "index.db"
# Where masking has found secrets. It is no store: questions write it, and it may be deleted.
FINDINGS_FILE = "findings.db"
# If it is there, search goes by meaning too, with the model that it names.
SEMANTIC_FILE = "semantic.json"
# That model's vectors. They are derived, and may be deleted.
VECTORS_FILE = "vectors.db"
# The user's own prices for model calls.
PRICES_FILE = "prices.toml"
# These show that the stores were in use, so that one that has gone is not begun anew in silence.
EVIDENCE_STAMP = "evidence.stamp"
LEDGER_STAMP = "ledger.stamp"
# In a backup, and in the data folder that it was made from.
BACKUP_STAMP = "backup.stamp"
LAST_BACKUP_FILE = "last-backup.json"

StrPath = str | os.PathLike[str]


def data_folder(given: StrPath | None = None) -> Path:
    """Return `given`, else `TRACEKEEP_DATA`, else the platform's user data folder."""
    chosen = given or os.environ.get("TRACEKEEP_DATA")
    if not chosen:
        from platformdirs import user_data_dir

        chosen = user_data_dir("tracekeep", appauthor=False)
    if os.fspath(chosen).lower().startswith(("postgres:", "postgresql:")):
        raise InvalidInputError(
            "a data folder cannot be a database's URL: give that to --ledger, or to `ledger attach`"
        )
    return Path(chosen).expanduser().absolute()


def create_folder(folder: Path) -> None:
    """Make the data folder, private to its owner."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.stat().st_mode & 0o077 and not any(folder.iterdir()):
            folder.chmod(0o700)
    except OSError as error:
        raise StoreError(f"cannot use {folder} as the data folder: {error.strerror}") from error


def printable(path: str) -> str:
    """A path as text, though its bytes need not be UTF-8."""
    return path.encode(errors="surrogateescape").decode(errors="replace")
