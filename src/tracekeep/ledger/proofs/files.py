"""Proofs, keys and checkpoints as users hold them: in files, or as text."""

import functools
import os
from collections.abc import Generator, Iterable
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from tracekeep.drafts import replacing
from tracekeep.errors import InvalidInputError, StoreError
from tracekeep.folder import StrPath, data_folder
from tracekeep.ledger.anchors.judge import Roots
from tracekeep.ledger.anchors.trust import Trust
from tracekeep.ledger.records import limits
from tracekeep.ledger.signing.key_texts import Given, each, load_keys, read_checkpoint
from tracekeep.ledger.signing.note import Checkpoint, Verifier
from tracekeep.ledger.verifying.report import Report
from tracekeep.ledger.verifying.verifier import (
    Holdings,
    Opened,
    Pinned,
    Sink,
    Verified,
    verify_lines,
)

if TYPE_CHECKING:
    from tracekeep.ledger.scoring.model import Score

# A path, a URL, the proof's bytes, or its lines.
ProofSource = StrPath | bytes | Iterable[bytes]


def verify(
    proof: ProofSource,
    key: Given,
    *,
    checkpoint: Given = (),
    agent_key: Given = (),
    trust: Trust | None = None,
    agent: str | None = None,
    partial: bool = False,
    data: StrPath | None = None,
) -> Report:
    """Check a proof offline, a line at a time. Raise `VerificationError` if it fails.

    It fails unless all in its scope is shown or was erased under a signed notice; `partial`
    accepts less. `key` is the log's verifier key, got from someone you trust. With an earlier
    `checkpoint` the log must have only grown since. With `agent_key` the agent must have signed
    every record. `trust` says whose anchors count. `agent` is the id, or the signed name, that
    the Trace must have. A folder is checked as a public Trace.

    A URL is fetched, and must extend what was accepted of that Trace before. Its checkpoint is
    remembered in the data folder `data`, by default the usual one.
    """
    pinned = pin(key, checkpoint, agent_key, trust, agent, partial)
    return _check(proof, pinned, data=data).report


def open_proof(
    proof: ProofSource,
    key: Given | None,
    *,
    checkpoint: Given = (),
    agent_key: Given = (),
    trust: Trust | None = None,
    agent: str | None = None,
    partial: bool = False,
    data: StrPath | None = None,
) -> Opened:
    """Check a proof as `verify` does, and return its records and content too.

    With `key=None` the proof is only checked against itself, and `report.ok` stays false.
    """
    holdings, keys = Holdings(), None if key is None else _log_keys(key)
    pinned = Pinned(keys, *_demands(checkpoint, agent_key, trust), agent, partial)
    return holdings.opened(_check(proof, pinned, holdings, data=data))


def score_proof(
    proof: ProofSource,
    key: Given,
    *,
    agent: str | None = None,
    partial: bool = False,
    data: StrPath | None = None,
) -> "tuple[Report, Score]":
    """Check a proof of a whole Trace, or a public folder, and score it as it is read."""
    from tracekeep.ledger.scoring.scorer import Scorer

    pinned = pin(key, agent=agent, partial=partial)
    if folder := _folder(proof):
        verified, scored = _check_folder(folder, pinned)
        return verified.report, scored
    with Scorer() as scorer:
        verified = _check(proof, pinned, scorer, data=data)
        return verified.report, scorer.finish(verified)


def pin(
    key: Given,
    checkpoint: Given = (),
    agent_key: Given = (),
    trust: Trust | None = None,
    agent: str | None = None,
    partial: bool = False,
) -> Pinned:
    """Read what `verify` is told to trust."""
    return Pinned(_log_keys(key), *_demands(checkpoint, agent_key, trust), agent, partial)


def anchored_checkpoints(path: StrPath) -> list[Checkpoint]:
    """Return the anchor log's checkpoints in a proof or a public folder. None is verified."""
    from tracekeep.ledger.public.folder import PUBLIC_PROOF

    lines = proof_lines(Path(path, PUBLIC_PROOF) if os.path.isdir(path) else path)
    anchors = verify_lines(lines, Pinned(None, partial=True)).anchors
    return [Checkpoint.parse(one.checkpoint) for one in anchors]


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
        is_device = target.exists() and not target.is_file()  # A pipe or a device must stay one.
        place = nullcontext(target) if is_device else replacing(target)
        with place as draft, draft.open("wb", buffering=limits.MIB) as file:
            file.writelines(lines)
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror}") from error


def _check(
    proof: ProofSource, pinned: Pinned, *sinks: Sink, data: StrPath | None = None
) -> Verified:
    if is_url(proof):
        from tracekeep.ledger.public.following import check_url

        return check_url(str(proof), pinned, data_folder(data), *sinks)
    if folder := _folder(proof):
        return _check_folder(folder, pinned, *sinks)[0]
    # A proof that is refused part of the way through must let go of its ledger's snapshot.
    with closing(proof_lines(proof)) as lines:
        return verify_lines(lines, pinned, *sinks)


def _check_folder(folder: Path, pinned: Pinned, *sinks: Sink) -> "tuple[Verified, Score]":
    from tracekeep.ledger.public.folder import PUBLIC_PROOF, check_folder

    return check_folder(folder, proof_lines(folder / PUBLIC_PROOF), pinned, *sinks)


def is_url(proof: ProofSource) -> bool:
    return isinstance(proof, str) and proof.lower().startswith(("http://", "https://"))


def _folder(proof: ProofSource) -> Path | None:
    return Path(proof) if isinstance(proof, str | os.PathLike) and os.path.isdir(proof) else None


def proof_lines(proof: ProofSource) -> Generator[bytes, None, None]:
    if isinstance(proof, bytes):
        yield from proof.split(b"\n")
    elif isinstance(proof, str | os.PathLike):
        try:
            with open(proof, "rb", buffering=limits.MIB) as file:
                yield from iter(functools.partial(file.readline, limits.PROOF_LINE_BYTES), b"")
        except OSError as error:
            raise InvalidInputError(f"cannot read {proof}: {error.strerror}") from error
    else:
        yield from proof


def _demands(
    checkpoint: Given, agent_key: Given, trust: Trust | None
) -> tuple[list[Checkpoint], list[Verifier], Roots]:
    roots = Roots(trust.receipt_checks(), trust.level) if trust else Roots()
    return load_checkpoints(checkpoint), load_keys(agent_key), roots


def _log_keys(given: Given) -> list[Verifier]:
    if given and (keys := load_keys(given)):
        return keys
    raise InvalidInputError("no key was given; `tracekeep ledger key` prints a log's key")
