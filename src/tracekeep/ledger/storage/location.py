"""Where a ledger and its key are: in a data folder, or in PostgreSQL."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from tracekeep.drafts import replacing
from tracekeep.errors import InvalidInputError, StoreError, TracekeepError, lacking_extra
from tracekeep.folder import (
    LEDGER_FILE,
    LEDGER_URL_FILE,
    StrPath,
    create_folder,
    data_folder,
    printable,
)
from tracekeep.ledger.signing import keyfile
from tracekeep.ledger.signing.key_texts import read_lines
from tracekeep.ledger.storage import sqlite_store
from tracekeep.ledger.storage.store import Store
from tracekeep.model.names import SEALS

if TYPE_CHECKING:
    from tracekeep.ledger.storage.postgres.store import PostgresStore

# The id of the database that it was attached to, in hex.
ID_FILE_NAME = "ledger.id"
# Archives that share a ledger each seal in a Trace of their own, which this file names.
SEALS_FILE_NAME = "seals.agent"

_CONNECTION = r"(?is)\s*(postgres(ql)?:|(\w+\s*=.*\s)?(host|hostaddr|dbname|service|password)\s*=)"


def is_postgres(where: object) -> bool:
    """Whether it is a URL or libpq's `host=… dbname=…`. Neither may be taken for a folder."""
    return isinstance(where, str) and bool(re.match(_CONNECTION, where))


def folder_of(where: StrPath | None) -> Path:
    """A URL goes with the usual data folder, which is where its key is looked for."""
    return data_folder(None if is_postgres(where) else where)


def key_file(folder: Path, given: StrPath | None = None, *, shared: bool) -> Path:
    default = folder / (keyfile.POSTGRES_FILE_NAME if shared else keyfile.FILE_NAME)
    return Path(given or os.environ.get(keyfile.VARIABLE) or default).expanduser().absolute()


def open_store(where: StrPath | None) -> Store:
    if isinstance(where, str) and (is_postgres(where) or "://" in where):
        return open_postgres(where)
    folder = data_folder(where)
    if url := attached_url(folder):
        return open_postgres(url)
    return sqlite_store.SqliteStore(folder / LEDGER_FILE)


def name_of(folder: Path) -> str:
    """Where a folder's ledger is, for people. It never connects, and shows no password."""
    try:
        url = attached_url(folder)
        return open_postgres(url).name if url else printable(str(folder / LEDGER_FILE))
    except TracekeepError:
        return printable(str(folder / LEDGER_URL_FILE))


def is_attached(folder: Path) -> bool:
    return os.path.exists(folder / LEDGER_URL_FILE)


def has_ledger(folder: Path) -> bool:
    return is_attached(folder) or os.path.exists(folder / LEDGER_FILE)


def has_frozen_file(folder: Path) -> bool:
    return is_attached(folder) and os.path.exists(folder / LEDGER_FILE)


def attached_url(folder: Path) -> str | None:
    if not is_attached(folder):
        return None
    path = folder / LEDGER_URL_FILE
    lines = read_lines(path)
    if len(lines) != 1 or not is_postgres(lines[0]):
        raise StoreError(
            f"{path} should hold one postgresql:// URL; `tracekeep ledger attach` writes it"
        )
    return lines[0]


def seals_agent(folder: Path) -> str:
    path = folder / SEALS_FILE_NAME
    return "".join(read_lines(path)) if os.path.exists(path) else SEALS


def settle_seals_agent(folder: Path, *, has_sealed: bool) -> None:
    """Two archives that sealed in one Trace would each find the other's seals unaccounted for."""
    if not os.path.exists(folder / SEALS_FILE_NAME):
        name = SEALS if has_sealed else f"{SEALS}.{os.urandom(4).hex()}"
        write_line(folder / SEALS_FILE_NAME, name)


def write_line(path: Path, line: str) -> None:
    create_folder(path.parent)
    try:
        with replacing(path) as draft:
            draft.write_bytes(f"{line.strip()}\n".encode())
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror}") from error


def open_postgres(url: str) -> "PostgresStore":
    if not is_postgres(url):
        raise InvalidInputError("a database's URL looks like postgresql://USER@HOST/DATABASE")
    try:
        from tracekeep.ledger.storage.postgres.store import PostgresStore
    except ImportError as error:
        raise lacking_extra("postgres", "A ledger on PostgreSQL") from error
    return PostgresStore(url)
