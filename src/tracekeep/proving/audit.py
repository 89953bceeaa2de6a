"""Checking the ledger, the archive and the runtimes' files against the seals."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from tracekeep import lock
from tracekeep.errors import DamagedError, InvalidInputError, NotFoundError, StoreError
from tracekeep.evidence import journal
from tracekeep.evidence.copying import checked_archive
from tracekeep.evidence.losses import accept_losses
from tracekeep.evidence.store import Evidence
from tracekeep.folder import EVIDENCE_FILE, printable
from tracekeep.ledger.signing.key_texts import Given
from tracekeep.ledger.storage.location import has_ledger, name_of
from tracekeep.proving.audit_archive import ArchiveAudit
from tracekeep.proving.audit_files import FileAudit
from tracekeep.proving.findings import ARCHIVE, CHANGED, CUT, EDITED, FAILURES, AuditReport, Finding
from tracekeep.proving.signed import Signed
from tracekeep.sync.missing import refuse_without_ledger
from tracekeep.sync.report import Tracker
from tracekeep.sync.run import repair, sync, writing
from tracekeep.sync.sealing import record_id_of, seal

_DAMAGED = "damaged"


def audit(folder: Path, key: Given = (), checkpoint: Given = ()) -> AuditReport:
    """It changes nothing, and does not wait for a writer."""
    refuse_without_ledger(folder)
    if not ((folder / EVIDENCE_FILE).exists() or has_ledger(folder)):
        raise NotFoundError(f"there is nothing to audit in {folder}")
    for _ in range(3):
        report, settled = _audit_once(folder, key, checkpoint)
        if settled:
            break
    return report


def _audit_once(
    folder: Path, key: Given, checkpoint: Given, *, files: bool = True
) -> tuple[AuditReport, bool]:
    """Also return whether the result is final. A sync during the audit looks like a mismatch."""
    report = AuditReport()
    path = folder / EVIDENCE_FILE
    before = _progress(folder)
    signed = Signed(folder, key, checkpoint, report)
    found = list(signed.faults)
    with checked_archive(path, folder, records=False) as (evidence, copied):
        settled = journal.progress(evidence) == before or copied.is_salvaged
        if copied.is_salvaged:
            message = "some of its pages are not what was written; `tracekeep sync` repairs it"
            found.append(Finding(_DAMAGED, ARCHIVE, printable(str(path)), None, message))
        try:
            archive = ArchiveAudit(evidence, signed, report)
            settled &= not (archive.is_unsigned() and lock.is_held(folder, lock.WRITER))
            found += archive.findings()
            if files:
                found += FileAudit(evidence, report, evidence.sources()).findings()
        except (LookupError, TypeError, ValueError, StoreError, msgspec.DecodeError) as error:
            message = f"it is too damaged to check in full ({error})"
            found.append(Finding(_DAMAGED, ARCHIVE, printable(str(path)), None, message))
    accepted = {name for data in signed.of_kind(journal.ACCEPTED) for name in data["findings"]}
    # Of a file that its runtime rewrites, one mention is enough.
    for finding in {(f.path if f.kind == CHANGED else f.id, f.path): f for f in found}.values():
        if finding.kind not in FAILURES:
            report.notes.append(finding)
        else:
            (report.accepted if finding.id in accepted else report.failures).append(finding)
    report.ok = not report.failures
    report.not_checked = [
        "That sealed history is true or complete: only that it is unchanged since."
    ]
    if not checkpoint:
        report.not_checked.append(
            "That the key's holder has not signed everything anew:"
            " only a checkpoint kept elsewhere shows that."
        )
    return report, settled or report.ok


def failures_of_stores(folder: Path) -> set[str]:
    """The ids of the archive's failures, which say nothing of the runtimes' files."""
    report = _audit_once(folder, (), (), files=False)[0]
    return {each.id for each in report.failures if each.kind == ARCHIVE}


def _progress(folder: Path) -> journal.Progress | None:
    with suppress(DamagedError), Evidence(folder) as evidence:
        return journal.progress(evidence)
    return None


def accept(folder: Path, names: Sequence[str] | None) -> list[Finding]:
    """Log that the user accepts these failures, named by id or path, or with None all of them."""
    failures = audit(folder).failures
    if any(each.kind == ARCHIVE for each in failures):  # What can be mended is not given up.
        repair(folder, Tracker())
        failures = audit(folder).failures
    shown = _chosen(failures, names)
    # A change to a live file is captured first, so that exactly that change is accepted.
    live = [each.path for each in shown if each.kind in (EDITED, CUT) and os.path.exists(each.path)]
    if live:
        sync(folder, live, Tracker(), remember=False)
    tracker = Tracker()
    if any(each.kind == ARCHIVE for each in shown):
        with writing(folder, tracker) as (evidence, workers):
            if evidence.is_incomplete:  # The seals that damage took are given up.
                seal(evidence, workers, tracker, earlier_too=True)
    with writing(folder, tracker) as (evidence, _), evidence.transaction():
        if any(each.id.startswith("unlogged:") for each in shown):
            _log_again(evidence)
        lasting = [each for each in shown if each.kind in (EDITED, CUT, ARCHIVE)]
        given_up = [each.id.split(":")[1] for each in lasting if each.id.startswith("frame:")]
        accept_losses(evidence, map(int, given_up))
        if shown:
            journal.add(evidence, journal.ACCEPTED, {"findings": [each.id for each in lasting]})
    for failure in tracker.report.failed:
        if failure.path == name_of(folder):
            raise InvalidInputError(f"the acceptance is not logged: {failure.problem}")
    return shown


def _chosen(failures: list[Finding], names: Sequence[str] | None) -> list[Finding]:
    def matches(finding: Finding, name: str) -> bool:
        return finding.id == name or finding.path == os.path.realpath(os.path.expanduser(name))

    for name in names or ():
        if not any(matches(finding, name) for finding in failures):
            raise NotFoundError(f"no failure of the audit has the id or path {name!r}")
    chosen = [each for each in failures if names is None or any(matches(each, n) for n in names)]
    for finding in chosen:
        if finding.id.startswith(("trace:", _DAMAGED)):
            raise InvalidInputError(
                f"{finding.path}: {finding.message}. That cannot be accepted: put a backup back."
            )
    return chosen


def _log_again(evidence: Evidence) -> None:
    """Queue the entries that the ledger has lost, as when it was put back from a backup."""
    signed = Signed(evidence.path.parent, (), (), AuditReport()).statements
    lost = (each for each in journal.entries(evidence) if record_id_of(each) not in signed)
    journal.set_logged(evidence, lost, logged=False)
