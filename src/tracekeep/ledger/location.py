"""Where a ledger and its key are: in a data folder, or in PostgreSQL."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from tracekeep.errors import InvalidInputError, StoreError, lacking_extra
from tracekeep.folder import StrPath, create_folder, data_folder
from tracekeep.ledger import keyfile, sqlite_store
from tracekeep.ledger.files import read_lines, replacing
from tracekeep.ledger.store import Store
from tracekeep.model.names import SEALS

if TYPE_CHECKING:
    from tracekeep.ledger.postgres.store import PostgresStore

# A data folder with this file has its ledger at the URL in it.
URL_FILE_NAME = "ledger.url"
# Archives that share a ledger each seal in a Trace of their own, which this file names.
SEALS_FILE_NAME = "seals.agent"
# The setting that tells one database from another, whatever URL leads to it.
LEDGER_ID = "ledger.id"


def is_postgres(where: object) -> bool:
    return isinstance(where, str) and where.strip().lower().startswith(("postgresql:", "postgres:"))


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
    return sqlite_store.SqliteStore(folder / sqlite_store.FILE_NAME)


def attached_url(folder: Path) -> str | None:
    path = folder / URL_FILE_NAME
    if not os.path.exists(path):
        return None
    lines = read_lines(path)
    if len(lines) != 1 or not is_postgres(lines[0]):
        raise StoreError(f"{path} should hold one postgresql:// URL")
    return lines[0]


def seals_agent(folder: Path) -> str:
    path = folder / SEALS_FILE_NAME
    return "".join(read_lines(path)) if os.path.exists(path) else SEALS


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
        from tracekeep.ledger.postgres.store import PostgresStore
    except ImportError as error:
        raise lacking_extra("postgres", "A ledger on PostgreSQL") from error
    return PostgresStore(url)
