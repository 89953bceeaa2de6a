"""Verifying a proof of raw Records as users hold it: in a file."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Any

from tracekeep.ledger.proofs.files import ProofSource, pin, proof_lines
from tracekeep.ledger.signing.key_texts import Given
from tracekeep.ledger.verifying.reader import type_of
from tracekeep.ledger.verifying.report import Fault
from tracekeep.proving.sessions.lines import HEADER
from tracekeep.proving.sessions.scope import place_in_file
from tracekeep.proving.sessions.verifier import (
    ProvenLine,
    SessionReport,
    SessionVerificationError,
    verify_lines,
)

if TYPE_CHECKING:
    from tracekeep.query.reading.transcript import Transcript

__all__ = [
    "SessionReport",
    "SessionVerificationError",
    "open_session",
    "verify_session",
    "verify_sessions",
]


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


def verify_sessions(
    proof: ProofSource, key: Given, *, read: bool = False, **trust: Any
) -> "list[tuple[SessionReport, Transcript | None]]":
    """Check a file that may hold the proofs of several Sessions, as `blame --prove` writes them.

    It fails if one is missing, unless `partial` is set. With `read`, each has its transcript.
    """
    checked: list[tuple[SessionReport, Transcript | None]] = [
        open_session(each, key, **trust) if read else (verify_session(each, key, **trust), None)
        for each in _proofs_in(proof)
    ]
    if not checked:
        verify_session([], key, **trust)  # Says that it is no proof.
    first, places = checked[0][0], [place_in_file(report.scope) for report, _ in checked]
    total = places[0][1]
    if places != [(number, total) for number in range(1, len(places) + 1)] or len(places) != total:
        fault = Fault(
            "incomplete", f"the file does not have its {total} proofs, each once in order"
        )
        if not trust.get("partial"):
            raise SessionVerificationError(SessionReport(faults=[fault]))
        first.partial, first.missing = True, [*first.missing, fault]
    return checked


def _proofs_in(file: ProofSource) -> Iterator[Iterator[bytes]]:
    """Any other header stays with the lines before it, and so fails their proof."""
    begun = 0

    def number(line: bytes) -> int:
        nonlocal begun
        is_header = b"(proof " in line[:1000] and type_of(line) == HEADER
        begun += is_header
        return max(begun, 1)

    return (lines for _, lines in groupby(proof_lines(file), number))
