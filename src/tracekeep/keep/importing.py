"""Taking in a backup, or another machine's archive."""

import os
from contextlib import closing, suppress
from pathlib import Path

from msgspec import Struct

from tracekeep.database import is_blank, remove_logs
from tracekeep.drafts import Drafts, put_in_place
from tracekeep.errors import DamagedError, InvalidInputError, NotFoundError, StoreError
from tracekeep.evidence import journal, origins
from tracekeep.evidence.archive import Archive
from tracekeep.evidence.capture import Capture
from tracekeep.evidence.copying import adopt, checked_archive
from tracekeep.evidence.finding import records_holding
from tracekeep.evidence.losses import losses
from tracekeep.evidence.merge import merge
from tracekeep.evidence.metadata import metadata_state
from tracekeep.evidence.recovery import mend_from, set_complete
from tracekeep.evidence.store import Evidence
from tracekeep.evidence.tombstones import EVERYWHERE, OURS, Tombstones
from tracekeep.folder import EVIDENCE_FILE, LEDGER_FILE, LEDGER_STAMP, printable
from tracekeep.keep.backup import is_backup
from tracekeep.keep.forget.ledger import LedgerErasure
from tracekeep.keep.forget.origin import add_forgotten, add_metadata
from tracekeep.keep.forget.plan import Plan
from tracekeep.keep.forget.report import ForgetReport, add_erased, add_plan, refs
from tracekeep.keep.prices import copy_prices
from tracekeep.ledger import LedgerAdmin, LedgerReader
from tracekeep.ledger.signing import keyfile
from tracekeep.ledger.storage.location import SEALS_FILE_NAME, attached_url
from tracekeep.query.connection import IndexReader
from tracekeep.sync import missing
from tracekeep.sync.indexing import check_index, update_index
from tracekeep.sync.repair import open_archive
from tracekeep.sync.report import FileProblem, Tracker
from tracekeep.sync.run import again_after_damage, changing, writers_turn
from tracekeep.sync.scrub import check_room
from tracekeep.sync.sealing import redact_names

_LONGEST_ORIGIN = 100


class ImportReport(Struct):
    # What was new to this archive.
    sources: int = 0
    records: int = 0
    # Whether the ledger came too; None if there was none. Signed logs cannot be merged.
    ledger: bool | None = None
    # Whose history it was taken to be.
    origin: str = ""
    # Records whose bytes were lost here, and have them back.
    mended: int = 0
    # The damage there, and what is still damaged here. All else was imported.
    failed: list[FileProblem] = []
    # What the origin has forgotten since its last import, and what of that went or stays here.
    forgotten: ForgetReport | None = None
    # Lines that were left out, having been forgotten here or by the origin.
    kept_out: int = 0


@again_after_damage
def import_archive(
    folder: Path, given: Path, tracker: Tracker, *, origin: str | None, history_alone: bool
) -> ImportReport:
    """Merge a backup, another data folder or its `evidence.db` into this archive."""
    given = given.expanduser().absolute()
    path = given / EVIDENCE_FILE if given.is_dir() else given
    has_ledger = (given / LEDGER_FILE).is_file()
    if not (has_ledger or (path.is_file() and not is_blank(path))):
        raise NotFoundError(f"there is no archive at {path}")
    if origin is not None:
        _check_origin(origin)
    report = ImportReport(ledger=False if has_ledger else None)
    with writers_turn(folder, tracker), checked_archive(path, folder) as (other, copied):
        importing = _Import(folder, other, tracker, report)
        if history_alone or origin is not None:
            importing.merge(origin)
        else:
            if is_blank(folder / EVIDENCE_FILE):  # A restore, not a merge.
                copy_prices(path.parent, folder)
            importing.restore_or_merge(given if has_ledger and is_backup(given) else None)
        report.failed += [FileProblem(*loss) for loss in losses(other, path)]
    if copied.is_salvaged:
        outcome = "" if copied.has_every_source else " Some of its Sources cannot be read."
        problem = f"some of its pages are damaged, and what is sound was imported.{outcome}"
        report.failed.append(FileProblem(printable(str(path)), problem))
    report.mended += tracker.report.mended
    report.failed += tracker.report.failed
    return report


def _check_origin(name: str) -> None:
    if not (name.isprintable() and name == name.strip() and 0 < len(name) <= _LONGEST_ORIGIN):
        raise InvalidInputError(
            f"an origin is a name of 1 to {_LONGEST_ORIGIN} printable characters, not {name!r}"
        )


class _Import:
    """The caller has the writer's turn."""

    def __init__(
        self, folder: Path, other: Evidence, tracker: Tracker, report: ImportReport
    ) -> None:
        self.folder, self.other, self.tracker, self.report = folder, other, tracker, report

    def restore_or_merge(self, backup_with_ledger: Path | None) -> None:
        """What this folder lacks altogether is taken whole: the archive, the ledger or both."""
        folder, first_unused = self.folder, 1
        lost_archive = missing.archive_is_missing(folder) and self.other.exists
        if backup_with_ledger is None:
            missing.refuse_without_ledger(folder)
        if lost_archive or missing.archive_is_behind(folder):
            first_unused = missing.give_up(folder, archive=lost_archive)
        with open_archive(folder, self.tracker) as evidence:
            missing.skip_record_ids(evidence, first_unused)
            is_empty = not (
                evidence.header.revision or metadata_state(evidence).rows or Tombstones(evidence)
            )
            has_same_seals = is_empty or origins.is_copy_of(evidence, self.other)
            # A folder in use goes on signing, and two holders of one log would sign two histories.
            lacks_ledger = is_blank(folder / LEDGER_FILE) and not attached_url(folder)
            if backup_with_ledger and lacks_ledger and has_same_seals:
                self._take_ledger(backup_with_ledger, evidence)
            elif backup_with_ledger and is_empty and not lost_archive:
                # An earlier try may have got that far.
                self.report.ledger = _holds_ledger_of(folder, backup_with_ledger)
        if is_empty and self.other.exists:
            self._adopt(with_seals=lost_archive or bool(self.report.ledger))
        else:
            self.merge(None)

    def _take_ledger(self, backup: Path, evidence: Evidence) -> None:
        try:
            with Drafts(self.folder) as drafts:
                _put_ledger_back(backup, self.folder, drafts.at(self.folder, ".partial-"))
        except DamagedError as error:
            problem = f"it is damaged, and was left out: {error.how}"
            self.report.failed.append(FileProblem(printable(str(error.path)), problem))
            return
        (self.folder / LEDGER_STAMP).touch(0o600)
        journal.log_again(evidence)  # The ledger lacks the entries since the backup.
        self.report.ledger = True

    def merge(self, origin: str | None) -> None:
        missing.refuse_without_ledger(self.folder)
        report = self.report
        with changing(self.folder, self.tracker) as (evidence, workers):
            report.origin = origin or origins.default_origin(evidence, self.other)
            is_own = report.origin == evidence.origin
            if not is_own:
                update_index(self.folder, evidence, workers, self.tracker)
            with evidence.transaction():
                origins.remember_origin(evidence, self.other, report.origin)
                mend_from(mending := Archive(evidence), self.other)
                if is_own:
                    self._take_our_tombstones(evidence)
                else:
                    self._follow_its_forgetting(evidence, report.origin)
                before = _holdings(evidence)
                archive = Archive(evidence, OURS if is_own else report.origin)
                merge(archive, self.other, report.origin)
                redact_names(Archive(evidence))  # Mending copies names as they are.
                after = _holdings(evidence)
                if origins.is_copy_of(evidence, self.other):
                    set_complete(evidence)
        report.sources, report.records = after[0] - before[0], after[1] - before[1]
        report.mended, report.kept_out = mending.records_mended, archive.kept_out.total()

    def _take_our_tombstones(self, evidence: Evidence) -> None:
        """Our own backup erases nothing here, so say where the secrets that it forgot still are."""
        archive = Archive(evidence)
        known = set(archive.tombstones.everywhere.secrets)
        origins.import_tombstones(archive, self.other)
        if (secrets := archive.tombstones.secrets()) and secrets.hashes != known:
            redact_names(archive)
            if left := records_holding(evidence, secrets, evidence.frames(evidence.sources())):
                remaining = refs(evidence, left, secrets)
                self.report.forgotten = ForgetReport(dry_run=False, remaining_records=remaining)

    def _follow_its_forgetting(self, evidence: Evidence, origin: str) -> None:
        archive = Archive(evidence, origin)
        changed = origins.import_tombstones(archive, self.other)
        held = origins.sources_held_by(evidence, origin)
        with closing(IndexReader(self.folder)) as index:
            plan = Plan(evidence, index)
            affected = (s for s in held if EVERYWHERE in changed or s.session_id in changed)
            add_forgotten(plan, affected, leaving={})
            add_metadata(plan, self.other, origin)
            if plan or plan.shared_records:
                self.report.forgotten = report = ForgetReport(dry_run=False)
                in_ledger = LedgerErasure(plan)
                in_ledger.add_published()
                add_plan(report, plan, in_ledger, archive.theirs.secrets())
                if plan:
                    check_room(self.folder)
                    add_erased(report, in_ledger.carry_out())
                    plan.carry_out()
                    report.failed += in_ledger.failed
                    self.report.failed += in_ledger.failed
        if EVERYWHERE in changed:
            redact_names(archive)

    def _adopt(self, *, with_seals: bool) -> None:
        """An empty archive takes the other whole, so that Record ids stay what they were."""
        missing.refuse_without_ledger(self.folder)
        with changing(self.folder, self.tracker) as (evidence, _):
            self.report.origin = self.other.header.origin or evidence.origin
            with evidence.transaction():
                adopt(evidence, self.other, self.report.origin, with_seals=with_seals)
                capture = Capture(archive := Archive(evidence))
                redact_names(archive)  # The folders that were remembered here may hold a secret.
                origins.remember_origin(evidence, self.other, self.report.origin)
                for path in capture.signatures():
                    if not os.path.exists(path):
                        capture.gone(path)
            check_index(self.folder, evidence, self.tracker)
            self.report.sources, self.report.records = _holdings(evidence)


def _put_ledger_back(backup: Path, folder: Path, draft: Path) -> None:
    """The ledger goes last, so that it is never there without its key."""
    with LedgerAdmin(backup, key_file=backup / keyfile.FILE_NAME) as admin:
        admin.backup(draft, include_key=True)
    for signer in keyfile.load_signers(draft / keyfile.FILE_NAME):
        keyfile.add_signer(folder / keyfile.FILE_NAME, signer)
    remove_logs(folder / LEDGER_FILE)
    for file in (draft / SEALS_FILE_NAME, draft / LEDGER_FILE):
        if file.exists():
            put_in_place(file, folder / file.name)


def _holds_ledger_of(folder: Path, backup: Path) -> bool:
    with suppress(StoreError), LedgerReader(folder) as ours, LedgerReader(backup) as theirs:
        last = theirs.last_sequence
        return bool(last) and ours.leaf_hash_at(last) == theirs.leaf_hash_at(last)
    return False


def _holdings(evidence: Evidence) -> tuple[int, int]:
    return len(evidence.source_ids()), evidence.record_count()
