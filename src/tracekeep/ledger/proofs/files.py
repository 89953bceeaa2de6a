"""Proofs, keys and checkpoints as users hold them: in files, or as text."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tracekeep.errors import InvalidInputError, StoreError
from tracekeep.folder import StrPath
from tracekeep.ledger.anchors.judge import Roots
from tracekeep.ledger.anchors.trust import Trust
from tracekeep.ledger.files import read_checkpoint, replacing
from tracekeep.ledger.proofs.report import Report
from tracekeep.ledger.proofs.verifier import Holdings, Opened, Pinned, Sink, Verified, verify_lines
from tracekeep.ledger.records import limits
from tracekeep.ledger.signing.key_texts import Given, each, load_keys
from tracekeep.ledger.signing.note import Checkpoint, Verifier

if TYPE_CHECKING:
    from tracekeep.ledger.scoring.model import Score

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
    return _check(proof, pin(key, checkpoint, agent_key, trust)).report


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
    holdings = Holdings()
    pinned = _with_keys(None if key is None else _log_keys(key), checkpoint, agent_key, trust)
    return holdings.opened(_check(proof, pinned, holdings))


def score_proof(proof: ProofSource, key: Given) -> "tuple[Report, Score]":
    """Check a proof of a whole Trace, or a public folder, and score it as it is read."""
    from tracekeep.ledger.proofs.public import check_folder
    from tracekeep.ledger.scoring.scorer import Scorer

    if folder := _folder(proof):
        verified, scored = check_folder(folder, pin(key))
        return verified.report, scored
    with Scorer() as scorer:
        verified = _check(proof, pin(key), scorer)
        return verified.report, scorer.finish(verified)


def pin(
    key: Given, checkpoint: Given = (), agent_key: Given = (), trust: Trust | None = None
) -> Pinned:
    """Read what `verify` is told to trust."""
    return _with_keys(_log_keys(key), checkpoint, agent_key, trust)


def anchored_checkpoints(path: StrPath) -> list[Checkpoint]:
    """Return the anchor log's checkpoints in a proof or a public folder. None is verified."""
    lines = proof_lines(Path(path, PUBLIC_PROOF) if os.path.isdir(path) else path)
    return [Checkpoint.parse(one.checkpoint) for one in verify_lines(lines, Pinned(None)).anchors]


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


def _check(proof: ProofSource, pinned: Pinned, *sinks: Sink) -> Verified:
    if folder := _folder(proof):
        from tracekeep.ledger.proofs.public import check_folder

        return check_folder(folder, pinned, *sinks)[0]
    return verify_lines(proof_lines(proof), pinned, *sinks)


def _folder(proof: ProofSource) -> Path | None:
    return Path(proof) if isinstance(proof, str | os.PathLike) and os.path.isdir(proof) else None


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


def _with_keys(
    keys: list[Verifier] | None, checkpoint: Given, agent_key: Given, trust: Trust | None
) -> Pinned:
    roots = Roots(trust.receipt_checks(), trust.level) if trust else Roots()
    return Pinned(keys, load_checkpoints(checkpoint), load_keys(agent_key), roots)


def _log_keys(given: Given) -> list[Verifier]:
    if given and (keys := load_keys(given)):
        return keys
    raise InvalidInputError("no key was given; `tracekeep ledger key` prints a log's key")
