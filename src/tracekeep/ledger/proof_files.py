"""Proofs, keys and checkpoints as users hold them: in files, or as text."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from tracekeep.errors import InvalidInputError, StoreError
from tracekeep.folder import StrPath
from tracekeep.ledger import limits
from tracekeep.ledger.anchors.judge import Roots
from tracekeep.ledger.anchors.trust import Trust
from tracekeep.ledger.files import read_checkpoint, replacing
from tracekeep.ledger.key_texts import Given, each, load_keys
from tracekeep.ledger.note import Checkpoint, Verifier
from tracekeep.ledger.proof import AnchorLine, decode_line
from tracekeep.ledger.report import Report
from tracekeep.ledger.verifier import Opened, verify_lines

PUBLIC_PROOF = "trace.proof"  # Its name in a public folder.

# A path, the proof's bytes, or its lines.
ProofSource = StrPath | bytes | Iterable[bytes]


def verify(
    proof: ProofSource,
    key: Given,
    *,
    checkpoint: Given = (),
    agent_key: Given = (),
    trust: Trust | None = None,
) -> Report:
    """Check a proof offline, a line at a time. Raise `VerificationError` if it fails.

    `key` is the log's verifier key, got from someone you trust. With an earlier `checkpoint`
    the log must have only grown since. With `agent_key` the agent must have signed every record.
    `trust` says whose anchors count. A folder is checked as a public Trace.
    """
    return _check(proof, _pinned(key), checkpoint, agent_key, trust, keep=False).report


def open_proof(
    proof: ProofSource,
    key: Given | None,
    *,
    checkpoint: Given = (),
    agent_key: Given = (),
    trust: Trust | None = None,
) -> Opened:
    """Check a proof as `verify` does, and return its records and content too.

    With `key=None` the proof is only checked against itself, and `report.ok` stays false.
    """
    keys = None if key is None else _pinned(key)
    return _check(proof, keys, checkpoint, agent_key, trust, keep=True)


def anchored_checkpoints(path: StrPath) -> Iterator[Checkpoint]:
    """Yield the anchor log's checkpoints in a proof or a public folder. None is verified."""
    proof = Path(path, PUBLIC_PROOF) if os.path.isdir(path) else path
    open_proof(proof, None)
    for text in proof_lines(proof):
        with suppress(msgspec.DecodeError):
            if type(line := decode_line(text)) is AnchorLine:
                yield Checkpoint.parse(line.checkpoint)


def load_checkpoints(given: Given) -> list[Checkpoint]:
    checkpoints = []
    for item in each(given):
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
    proof: ProofSource,
    keys: list[Verifier] | None,
    checkpoint: Given,
    agent_key: Given,
    trust: Trust | None,
    keep: bool,
) -> Opened:
    check = partial(
        verify_lines,
        keys=keys,
        earlier=load_checkpoints(checkpoint),
        agent_keys=load_keys(agent_key),
        roots=Roots(trust.receipt_checks(), trust.level) if trust else None,
    )
    if not (isinstance(proof, str | os.PathLike) and os.path.isdir(proof)):
        return check(proof_lines(proof), keep=keep)
    from tracekeep.ledger.public import check_folder

    return check_folder(Path(proof), lambda path: check(proof_lines(path), keep=True))


def proof_lines(proof: ProofSource) -> Iterator[bytes]:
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
    if keys := load_keys(given):
        return keys
    raise InvalidInputError("no key was given; `tracekeep ledger key` prints a log's key")
