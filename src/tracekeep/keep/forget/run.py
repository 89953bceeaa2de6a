"""Forgetting Sessions, Records, an origin's history, or every Record that holds a secret."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from tracekeep.evidence import losses, names
from tracekeep.evidence.archive import Archive
from tracekeep.evidence.store import Evidence
from tracekeep.folder import printable
from tracekeep.keep.forget import check, report, secret
from tracekeep.keep.forget.ledger import LedgerErasure, send_spooled
from tracekeep.keep.forget.plan import Plan
from tracekeep.keep.forget.report import ForgetReport
from tracekeep.keep.forget.selection import Selection, add_selection, undecided_sessions, validate
from tracekeep.ledger.client.blotting import blot_out
from tracekeep.ledger.storage.location import name_of
from tracekeep.query.connection import IndexReader
from tracekeep.sync.indexing import update_index
from tracekeep.sync.report import FileProblem, Tracker
from tracekeep.sync.run import again_after_damage, capture_known, writing
from tracekeep.sync.scrub import check_room, scrub_if_needed
from tracekeep.sync.sealing import redact_names
from tracekeep.sync.workers import Workers

# Once a Record is erased, a reader may put the secret together from another that it passed over.
_MOST_LATER_SEARCHES = 4


def forget(folder: Path, selection: Selection, tracker: Tracker, *, dry_run: bool) -> ForgetReport:
    validate(selection)
    forgetting = _Forgetting(folder, selection, tracker, dry_run)
    forgetting.run()
    # One problem for each file: the first is the most specific.
    failed = {each.path: each for each in reversed(forgetting.report.failed)}
    forgetting.report.failed = list(reversed(failed.values()))
    return forgetting.report


class _Forgetting:
    def __init__(self, folder: Path, selection: Selection, tracker: Tracker, dry_run: bool) -> None:
        self.folder, self.selection, self.tracker = folder, selection, tracker
        self.dry_run = dry_run
        self.secret = secret.Secret.of(selection.secret) if selection.secret else None
        self.report = ForgetReport(dry_run)
        # A second try after damage must not choose again what the first has erased.
        self._is_erased = False
        # The secret was looked for in the archive as it was at this revision.
        self._searched_to = -1

    @again_after_damage
    def run(self) -> None:
        if self.secret and not self.dry_run:  # First, or a spooled step could bring it back.
            for text in self.secret.texts:
                blot_out(self.folder, text)
        if not self.dry_run:
            send_spooled(self.folder)
        with writing(self.folder, self.tracker) as (evidence, workers):
            if not self._is_erased:
                self._erase_selection(evidence, workers)
            if self.secret and not self.dry_run:
                self._erase_rest_of(self.secret, evidence, workers)
            set_aside = losses.set_aside(evidence)
        if not self.dry_run:
            self._check_folder(loss.path for loss in set_aside)

    def _erase_selection(self, evidence: Evidence, workers: Workers) -> None:
        self.report = ForgetReport(self.dry_run)
        # A secret has usually only just leaked, and a Session may be active since the last sync.
        if self.secret or self.selection.is_filtered:
            capture_known(evidence, workers, self.tracker)
        update_index(self.folder, evidence, workers, self.tracker)
        scrub_if_needed(self.folder, evidence)  # An earlier `forget` may have been killed.
        with closing(IndexReader(self.folder)) as index:
            plan = Plan(evidence, index)
            in_ledger = LedgerErasure(plan)
            named_records = add_selection(plan, in_ledger, self.selection)
            self.report.undecided_sessions = undecided_sessions(index, self.selection)
            if self.secret:
                secret.add_matches(plan, workers, self.secret, since_revision=-1)
                in_ledger.add_matches(self.secret.texts)
                self.report.paths = names.paths_holding(evidence, self.secret.as_word)
                report.add_similar(self.report, plan, self.secret)
            report.add_repeats(self.report, plan, workers, named_records)
            self._carry_out(plan, in_ledger)
        self._is_erased = True

    def _erase_rest_of(self, wanted: secret.Secret, evidence: Evidence, workers: Workers) -> None:
        for _ in range(_MOST_LATER_SEARCHES):
            update_index(self.folder, evidence, workers, self.tracker)
            with closing(IndexReader(self.folder)) as index:
                plan = Plan(evidence, index)
                in_ledger = LedgerErasure(plan)
                secret.add_matches(plan, workers, wanted, self._searched_to)
                if not plan:
                    self.report.failed += in_ledger.what_is_left(wanted.texts, wanted.as_word)
                    self.report.failed += check.names_holding(evidence, wanted)
                    return
                self._carry_out(plan, in_ledger)
        problem = "its stores still show the secret"
        self.report.failed.append(FileProblem(printable(str(self.folder)), problem))

    def _carry_out(self, plan: Plan, in_ledger: LedgerErasure) -> None:
        evidence, revision = plan.evidence, plan.evidence.header.revision
        report.add_plan(self.report, plan, in_ledger, self.secret and self.secret.anywhere)
        if not self.dry_run:
            if plan or self.secret or in_ledger:
                check_room(self.folder)
            with evidence.transaction():
                report.add_erased(self.report, in_ledger.carry_out())
                plan.carry_out()
                if self.secret:
                    archive = Archive(evidence)
                    redact_names(archive)
                    archive.request_scrub()  # Rows that were replaced long ago may have held it.
            self._searched_to = revision
        self.report.failed += in_ledger.failed

    def _check_folder(self, set_aside: Iterable[str]) -> None:
        problem = "this copy of a damaged archive may hold what was to be forgotten. Delete it."
        self.report.failed += [FileProblem(path, problem) for path in set_aside]
        ledger = name_of(self.folder)
        self.report.failed += [each for each in self.tracker.report.failed if each.path == ledger]
        if self.secret:
            check.clear_notes(self.folder, self.secret)
            self.report.failed += check.files_holding(self.folder, self.secret)
