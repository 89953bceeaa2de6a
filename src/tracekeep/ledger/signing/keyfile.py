"""Private keys on disk: one a line, readable by their owner alone."""

import os
from collections.abc import Iterable
from pathlib import Path

from tracekeep.drafts import replacing
from tracekeep.errors import InvalidInputError
from tracekeep.ledger.errors import SigningKeyError
from tracekeep.ledger.signing.key_texts import read_lines
from tracekeep.ledger.signing.note import Signer

FILE_NAME = "ledger.key"
# Its own file, so that copying it to a host never overwrites the key of that host's own ledger.
POSTGRES_FILE_NAME = "postgres.key"
VARIABLE = "TRACEKEEP_LEDGER_KEY"

_IN_USE = "# For a ledger on PostgreSQL. No new ledger takes a key from this file."


def load_signers(path: Path) -> list[Signer]:
    """Return the keys in a file, or none if there is no file."""
    try:
        lines = read_lines(path) if path.exists() else []
        return [Signer.parse(line) for line in lines if not line.startswith("#")]
    except (InvalidInputError, OSError) as error:
        raise SigningKeyError(f"cannot use the key file {path}: {error}") from error


def save_signers(
    path: Path, signers: Iterable[Signer], *, only_new: bool = False, shared: bool = False
) -> None:
    """A file that was saved as `shared` stays so."""
    lines = [signer.private_text() for signer in signers]
    lines += [_IN_USE] if shared or is_shared(path) else []
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path, only_new=only_new) as draft:
            draft.write_bytes("".join(f"{line}\n" for line in lines).encode())
    except OSError as error:
        raise SigningKeyError(f"cannot write the key file {path}: {error.strerror}") from error


def add_signer(path: Path, signer: Signer, *, shared: bool = False) -> Signer:
    others = [each for each in load_signers(path) if str(each.verifier) != str(signer.verifier)]
    save_signers(path, [*others, signer], shared=shared)
    return signer


def is_shared(path: Path) -> bool:
    return os.path.isfile(path) and _IN_USE in read_lines(path)


def load_signer(path: Path) -> Signer:
    if signers := load_signers(path):
        return signers[-1]
    raise SigningKeyError(f"{path} holds no key")


def load_or_create(path: Path, name: str) -> Signer:
    """Return the last key in a file, first making one called `name` if there is no file."""
    if not os.path.exists(path):
        save_signers(path, [Signer(name)], only_new=True)
    return load_signer(path)
