"""Verifying a proof of raw Records as users hold it: in a file."""

from typing import TYPE_CHECKING, Any

from tracekeep.ledger.proofs.files import ProofSource, pin, proof_lines
from tracekeep.ledger.signing.key_texts import Given
from tracekeep.proving.sessions.verifier import (
    ProvenLine,
    SessionReport,
    SessionVerificationError,
    verify_lines,
)

if TYPE_CHECKING:
    from tracekeep.query.reading.transcript import Transcript

__all__ = ["SessionReport", "SessionVerificationError", "open_session", "verify_session"]


def verify_session(proof: ProofSource, key: Given, **trust: Any) -> SessionReport:
    """Check the proof offline, or raise `SessionVerificationError`.

    `trust` takes the options of the ledger's `verify`. With `partial=True` Records in scope may
    be missing; the others apply to each seal.
    """
    return verify_lines(proof_lines(proof), pin(key, **trust), None)


def open_session(
    proof: ProofSource, key: Given, **trust: Any
) -> "tuple[SessionReport, Transcript]":
    """Check the proof as `verify_session` does, and read the Records that it shows."""
    from tracekeep.proving.sessions.transcript import proven_transcript

    proven: list[ProvenLine] = []
    report = verify_lines(proof_lines(proof), pin(key, **trust), proven)
    return report, proven_transcript(report, proven)
