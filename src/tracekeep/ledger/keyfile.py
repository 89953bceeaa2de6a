"""Private keys on disk: one a line, readable by their owner alone."""

import os
from collections.abc import Iterable
from pathlib import Path

from tracekeep.errors import InvalidInputError
from tracekeep.ledger.errors import SigningKeyError
from tracekeep.ledger.files import read_lines, replacing
from tracekeep.ledger.note import Signer

FILE_NAME = "ledger.key"
VARIABLE = "TRACEKEEP_LEDGER_KEY"


def load_signers(path: Path) -> list[Signer]:
    """Return the keys in a file, or none if there is no file."""
    try:
        lines = read_lines(path) if path.exists() else []
        return [Signer.parse(line) for line in lines]
    except (InvalidInputError, OSError) as error:
        raise SigningKeyError(f"cannot use the key file {path}: {error}") from error


def save_signers(path: Path, signers: Iterable[Signer], *, only_new: bool = False) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path, only_new=only_new) as draft:
            draft.write_bytes("".join(f"{key.private_text()}\n" for key in signers).encode())
    except OSError as error:
        raise SigningKeyError(f"cannot write the key file {path}: {error.strerror}") from error


def load_signer(path: Path) -> Signer:
    if signers := load_signers(path):
        return signers[-1]
    raise SigningKeyError(f"{path} holds no key")


def load_or_create(path: Path, name: str) -> Signer:
    """Return the last key in a file, first making one called `name` if there is no file."""
    if not os.path.exists(path):
        save_signers(path, [Signer(name)], only_new=True)
    return load_signer(path)
