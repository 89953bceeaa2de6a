"""Proofs, keys and checkpoints as users hold them: in files, or as text."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from tracekeep.errors import InvalidInputError, StoreError
from tracekeep.folder import StrPath
from tracekeep.ledger import limits
from tracekeep.ledger.files import read_checkpoint, read_lines, replacing
from tracekeep.ledger.note import Checkpoint, Verifier
from tracekeep.ledger.report import Report
from tracekeep.ledger.verifier import Opened, verify_lines

# A path, the proof's bytes, or its lines.
ProofSource = StrPath | bytes | Iterable[bytes]
# One or several, each as its text or as the path of a file that holds it.
Given = StrPath | Sequence[StrPath]


def verify(
    proof: ProofSource, key: Given, *, checkpoint: Given = (), agent_key: Given = ()
) -> Report:
    """Check a proof offline, a line at a time. Raise `VerificationError` if it fails.

    `key` is the log's verifier key, got from someone you trust. With an earlier `checkpoint`
    the log must have only grown since. With `agent_key` the agent must have signed every record.
    """
    return _check(proof, _pinned(key), checkpoint, agent_key, keep=False).report


def open_proof(
    proof: ProofSource, key: Given | None, *, checkpoint: Given = (), agent_key: Given = ()
) -> Opened:
    """Check a proof as `verify` does, and return its records and content too.

    With `key=None` the proof is only checked against itself, and `report.ok` stays false.
    """
    keys = None if key is None else _pinned(key)
    return _check(proof, keys, checkpoint, agent_key, keep=True)


def load_checkpoints(given: Given) -> list[Checkpoint]:
    checkpoints = []
    for item in _each(given):
        is_text = isinstance(item, str) and "\n" in item
        note = str(item) if is_text else read_checkpoint(item)
        try:
            checkpoints.append(Checkpoint.parse(note))
        except InvalidInputError as error:
            raise InvalidInputError(f"{'the text' if is_text else item} is {error}") from None
    return checkpoints


def save_proof(lines: Iterable[bytes], path: StrPath) -> None:
    target = Path(path)
    try:
        if target.exists() and not target.is_file():  # A pipe or a device must stay one.
            _write(lines, target)
        else:
            with replacing(target) as draft:
                _write(lines, draft)
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror}") from error


def _write(lines: Iterable[bytes], path: Path) -> None:
    with path.open("wb", buffering=limits.MIB) as file:
        file.writelines(lines)


def _check(
    proof: ProofSource, keys: list[Verifier] | None, checkpoint: Given, agent_key: Given, keep: bool
) -> Opened:
    earlier, agent_keys = load_checkpoints(checkpoint), _load_keys(agent_key)
    return verify_lines(_lines(proof), keys, earlier=earlier, agent_keys=agent_keys, keep=keep)


def _lines(proof: ProofSource) -> Iterator[bytes]:
    if isinstance(proof, bytes):
        yield from proof.split(b"\n")
    elif isinstance(proof, str | os.PathLike):
        try:
            with open(proof, "rb", buffering=limits.MIB) as file:
                yield from iter(partial(file.readline, limits.PROOF_LINE_BYTES), b"")
        except OSError as error:
            raise InvalidInputError(f"cannot read {proof}: {error.strerror}") from error
    else:
        yield from proof


def _pinned(given: Given) -> list[Verifier]:
    if keys := _load_keys(given):
        return keys
    raise InvalidInputError("no key was given; `tracekeep ledger key` prints a log's key")


def _load_keys(given: Given) -> list[Verifier]:
    keys = []
    for item in _each(given):
        is_text = isinstance(item, str) and "+" in item and not os.path.exists(item)
        texts = str(item).split() if is_text else read_lines(item)
        if not texts:  # Read as "no agent key", an empty file would switch a check off.
            raise InvalidInputError(f"{item} holds no key")
        for text in texts:
            try:
                keys.append(Verifier.parse(text))
            except InvalidInputError as error:
                raise InvalidInputError(f"{'the key' if is_text else item}: {error}") from None
    return keys


def _each(given: Given) -> Sequence[StrPath]:
    return [given] if isinstance(given, str | os.PathLike) else given
