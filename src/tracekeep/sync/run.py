"""A sync: archive what is new, durably, and then index it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

from tracekeep import drafts, lock
from tracekeep.errors import DamagedError, InvalidInputError, NotFoundError
from tracekeep.evidence import journal, stamp
from tracekeep.evidence.archive import Archive
from tracekeep.evidence.losses import losses
from tracekeep.evidence.signatures import modified_at
from tracekeep.evidence.store import Evidence
from tracekeep.folder import (
    EVIDENCE_FILE,
    INDEX_FILE,
    LEDGER_FILE,
    LEDGER_STAMP,
    StrPath,
    printable,
)
from tracekeep.runtimes.registry import unloadable
from tracekeep.sync import missing
from tracekeep.sync.archiving import Archiving
from tracekeep.sync.freshness import follows, note_absent, note_folders, noted_left_out
from tracekeep.sync.indexing import check_index, stamp_index, update_index
from tracekeep.sync.left_out import Survey
from tracekeep.sync.places import is_within, roots_of, standard_places
from tracekeep.sync.project_files import present, project_files
from tracekeep.sync.repair import mend_from_files, open_archive
from tracekeep.sync.report import FileProblem, SyncReport, Tracker, Unarchived
from tracekeep.sync.scrub import scrub_if_needed
from tracekeep.sync.sealing import seal
from tracekeep.sync.workers import Workers

P = ParamSpec("P")
T = TypeVar("T")


def again_after_damage(job: Callable[P, T]) -> Callable[P, T]:
    """Try a writer's job again if it finds the archive damaged, after a full check."""

    @wraps(job)
    def run(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return job(*arguments, **options)
        except DamagedError as error:
            if error.path.name != EVIDENCE_FILE:
                raise
            stamp.distrust(error.path.parent)
            return job(*arguments, **options)

    return run


def writers_turn(
    folder: Path, tracker: Tracker, *, wait: bool = True
) -> AbstractContextManager[None]:
    return lock.hold(folder, wait=wait, waiting=lambda: tracker.begin("waiting"))


@contextmanager
def writing(
    folder: Path, tracker: Tracker, *, wait: bool = True, rebuild: bool = False
) -> Iterator[tuple[Evidence, Workers]]:
    """Change the archive as its only writer. The index is brought up to date afterwards."""
    with writers_turn(folder, tracker, wait=wait):
        missing.refuse_without_ledger(folder)
        with changing(folder, tracker, rebuild=rebuild) as opened:
            yield opened


@contextmanager
def changing(
    folder: Path, tracker: Tracker, *, rebuild: bool = False
) -> Iterator[tuple[Evidence, Workers]]:
    """Like `writing`, for a caller that holds the writer's lock."""
    missing.refuse_if_behind(folder)
    missing.note_ledger(folder)
    with open_archive(folder, tracker, check=rebuild) as evidence, Workers(tracker.jobs) as workers:
        drafts.sweep(folder)
        mend_from_files(evidence, tracker)
        missing.skip_record_ids(evidence, missing.first_unused_record_id(folder))
        check_index(folder, evidence, tracker)
        yield evidence, workers
        mend_from_files(evidence, tracker)  # A file may have turned up at another path.
        seal(evidence, workers, tracker)
        update_index(folder, evidence, workers, tracker, rebuild=rebuild)
        if tracker.report.complete:
            scrub_if_needed(folder, evidence)
        stamp_index(folder)
        tracker.report.failed += [FileProblem(*loss) for loss in losses(evidence)]


@again_after_damage
def sync(
    folder: Path,
    paths: Sequence[StrPath],
    tracker: Tracker,
    *,
    wait: bool = True,
    remember: bool = True,
) -> SyncReport:
    """Sync these files and folders or, with none, the standard places and the remembered ones."""
    # Paths that an earlier sync found may lead through a link, and keep their names.
    absolute = os.path.realpath if remember else os.path.abspath
    given = [absolute(os.path.expanduser(path)) for path in paths]
    if remember:
        for path in given:
            if not os.path.exists(path):
                raise NotFoundError(f"there is no file or folder {printable(path)}")
    places = standard_places()
    standard = roots_of(places)
    with writing(folder, tracker, wait=wait) as (evidence, workers):
        archiving = Archiving(evidence, workers, tracker, places)
        if remember:
            for path in filter(os.path.isdir, given):
                if not is_within(path, [*standard, *evidence.roots()]):
                    archiving.archive.add_root(path)
        roots = given or [*standard, *evidence.roots()]
        tracker.report.looked_in = [printable(archiving.archive.redact(root)) for root in roots]
        for name, cause in unloadable().items():
            tracker.fail(name, f"this runtime cannot be loaded, so its files are not read: {cause}")
        possible = [] if given else project_files(folder)
        archiving.times |= {path: modified_at(path) for path in possible}
        in_projects = present([path for path in possible if archiving.times[path] is not None])
        archiving.run([*roots, *in_projects], everywhere=not given)
        if tracker.report.complete and not given:
            _look_around(folder, archiving, evidence.roots())
    if tracker.report.sessions:  # They may be the first to name a project.
        unseen = sorted(set(project_files(folder)).difference(possible))
        note_absent(folder, unseen)
        if not given and tracker.report.complete and (files := present(unseen)):
            _sync_too(folder, files, tracker, wait)
    return tracker.finish()


def _sync_too(folder: Path, files: list[str], tracker: Tracker, wait: bool) -> None:
    report = tracker.report
    records, size = report.records, report.bytes
    report.records = report.bytes = 0
    with writing(folder, tracker, wait=wait) as (evidence, workers):
        Archiving(evidence, workers, tracker, standard_places()).run(files, everywhere=False)
    report.records, report.bytes = report.records + records, report.bytes + size


def _look_around(folder: Path, archiving: Archiving, remembered: list[str]) -> None:
    """Archive what else the runtimes' homes have of their Sessions, and name the rest."""
    archive, report = archiving.archive, archiving.tracker.report
    survey = Survey(archiving.places, [os.path.realpath(folder), *remembered], archive.has_session)
    times = dict(archiving.times)
    if survey.of_sessions:
        archiving.run(survey.of_sessions, everywhere=False)
    before, now = noted_left_out(folder), {}
    for path, size in sorted((archiving.left_out | survey.left_out).items()):
        shown, is_sure = printable(archive.redact(path)), path not in survey.doubtful
        old_size, was_named = before.get(shown, (-1 if is_sure else size, is_sure))
        now[shown] = size, was_named or size > old_size
        if now[shown][1]:
            report.left_out.append(Unarchived(shown, size, size > old_size))
    note_folders(folder, times, now, archive.tombstones.holds_secret)


@again_after_damage
def catch_up(folder: Path, tracker: Tracker) -> SyncReport:
    """The sync that runs by itself before a question. It waits for no other writer."""
    standard, remembered = follows(folder)
    if standard:
        return sync(folder, (), tracker, wait=False)
    with writing(folder, tracker, wait=False) as (evidence, workers):
        roots = evidence.roots() if remembered else []
        Archiving(evidence, workers, tracker, standard_places()).run(roots, everywhere=False)
    return tracker.finish()


def capture_known(evidence: Evidence, workers: Workers, tracker: Tracker) -> None:
    """Archive what is new in the places that history has been captured from, and nowhere else."""
    places = standard_places()
    archiving = Archiving(evidence, workers, tracker, places)
    known = list(archiving.capture.signatures())
    used = [place for place in roots_of(places) if any(is_within(k, [place]) for k in known)]
    roots = [*used, *evidence.roots()]
    archiving.run(roots + [path for path in known if not is_within(path, roots)], everywhere=False)


@again_after_damage
def rebuild(folder: Path, tracker: Tracker) -> SyncReport:
    """Derive the index from the archive alone. Readers see the old one until it is done."""
    with writing(folder, tracker, rebuild=True):
        pass
    return tracker.finish()


@again_after_damage
def repair(folder: Path, tracker: Tracker) -> None:
    """Make the archive and the index fit to be read, with or without a ledger."""
    with writers_turn(folder, tracker):
        if missing.ledger_is_missing(folder):  # So that no seal begins a new log.
            (folder / LEDGER_STAMP).touch(0o600)
        with changing(folder, tracker):
            pass


def start_over(folder: Path, tracker: Tracker) -> list[str]:
    """Go on without a store that has gone. Return the names of those that are begun anew."""
    with writers_turn(folder, tracker):
        lost = {
            EVIDENCE_FILE: missing.archive_is_missing(folder),
            INDEX_FILE: missing.archive_is_behind(folder),
            LEDGER_FILE: missing.ledger_is_missing(folder),
        }
        if not any(lost.values()):
            raise InvalidInputError(f"no store of {folder} is missing, so none is begun anew")
        first_unused = 1
        if lost[EVIDENCE_FILE] or lost[INDEX_FILE]:
            first_unused = missing.give_up(folder, archive=lost[EVIDENCE_FILE])
        with open_archive(folder, tracker) as evidence:
            missing.skip_record_ids(evidence, first_unused)
            if lost[LEDGER_FILE]:
                journal.log_again(evidence)
                missing.give_up_ledger(folder)
    return [name for name, is_lost in lost.items() if is_lost]


@contextmanager
def editing(folder: Path) -> Iterator[Evidence]:
    """Change something in the archive that the index does not follow."""
    tracker = Tracker(seconds=0)  # With a deadline, it puts off a check that is merely due.
    with writers_turn(folder, tracker), open_archive(folder, tracker) as evidence:
        yield evidence


def remove_folder(folder: Path, path: StrPath) -> None:
    """Stop syncing a remembered folder. What was captured from it stays."""
    root = os.path.realpath(os.path.expanduser(path))
    with Evidence(folder) as evidence:
        if root not in evidence.roots():
            raise NotFoundError(
                f"{printable(root)} is not a remembered folder; `status` lists them"
            )
    with editing(folder) as evidence:
        Archive(evidence).remove_root(root)
