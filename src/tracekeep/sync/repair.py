"""Opening the archive for its writer: checked when in doubt, upgraded, and mended from files."""

import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import apsw

from tracekeep import database
from tracekeep.database import connect, delete_store, is_blank, store_files
from tracekeep.drafts import Drafts, put_in_place
from tracekeep.errors import BusyError, DamagedError, StoreError
from tracekeep.evidence import mending
from tracekeep.evidence.archive import Archive
from tracekeep.evidence.copying import Copied, copy_archive, has_sound_tables
from tracekeep.evidence.files import READ_ERRORS, ROWS, file_of, open_decoded, records_in
from tracekeep.evidence.losses import SET_ASIDE
from tracekeep.evidence.stamp import checked
from tracekeep.evidence.store import Evidence, Source
from tracekeep.folder import EVIDENCE_FILE
from tracekeep.runtimes.registry import runtimes
from tracekeep.sync.report import Tracker


@contextmanager
def open_archive(folder: Path, tracker: Tracker, *, check: bool = False) -> Iterator[Evidence]:
    """The caller holds the writer's lock."""
    with (
        checked(folder, lambda: _check(folder, tracker), force=check, hurry=tracker.has_deadline),
        Evidence(folder, write=True) as evidence,
    ):
        yield evidence


def _check(folder: Path, tracker: Tracker) -> None:
    tracker.begin("checking")
    is_usable = False
    with suppress(DamagedError), Evidence(folder) as evidence:
        is_usable = not evidence.exists or (evidence.is_current and has_sound_tables(evidence))
    if is_usable:
        with Evidence(folder, write=True) as evidence, evidence.transaction():
            mending.find_damage(Archive(evidence))
    else:
        tracker.report.repaired = _replace_with_a_copy(folder).is_salvaged


def _replace_with_a_copy(folder: Path) -> Copied:
    """A kill at any point leaves either file in place, whole."""
    path = folder / EVIDENCE_FILE
    try:
        with Drafts(folder) as drafts:
            draft = drafts.at(folder, ".repairing-")
            copied = copy_archive(path, draft)
            _empty_the_log(path)
            aside = folder / SET_ASIDE.replace("*", time.strftime("%Y%m%d-%H%M%S"))
            if not (copied.has_every_source and is_blank(store_files(path)[0])):
                database.copy_as_it_is(path, aside)
            # Readers that have the old file open keep its log, and never see the new one's.
            database.remove_logs(path)
            put_in_place(draft, path)
            if copied.has_every_source:  # It was kept only in case of a kill just now.
                delete_store(aside)
    except OSError as error:
        raise StoreError(f"cannot replace {path}: {error.strerror}") from error
    return copied


def _empty_the_log(path: Path) -> None:
    with suppress(apsw.Error), closing(connect(path, write=True)) as db:  # It may not open at all.
        db.pragma("checksum_verification", False)
        try:
            db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
        except apsw.BusyError as error:
            raise BusyError(
                f"{path} must be written anew, and another program is reading it. Try again when "
                "that has finished."
            ) from error


def mend_from_files(evidence: Evidence, tracker: Tracker) -> None:
    """Put back the lost Records that the runtimes' files still have."""
    for source in mending.damaged_sources(evidence):
        archive = Archive(evidence)
        paths = {file_of(at.path) for at in evidence.places(source.source_id) if not at.origin}
        with evidence.transaction():
            for path in filter(os.path.isfile, sorted(paths)):
                with suppress(*READ_ERRORS):  # Capturing the file reports that.
                    is_rows = source.framing == ROWS
                    held = _rows_in(path, source) if is_rows else records_in(path, source.framing)
                    mending.mend_records(archive, source, held)
                    _mend_whole_frames(archive, source, path)
        tracker.report.mended += archive.records_mended


def _rows_in(path: str, source: Source) -> Iterator[bytes]:
    from tracekeep.evidence.lists import entries_in, is_list
    from tracekeep.sync.foreign import ForeignDatabase

    if is_list(source):
        yield from (row.record for row in entries_in(path))
        return
    runtime = runtimes().get(source.runtime)
    with closing(ForeignDatabase(path)) as foreign:
        if runtime and foreign.select(runtime.tables):
            for row in foreign.rows(source.key or ""):
                yield from row.forms


def _mend_whole_frames(archive: Archive, source: Source, path: str) -> None:
    """Those whose fingerprints are lost too are known by where they were in the file."""
    damaged = {each.first_record_id for each in mending.damaged_frames(archive.evidence, source)}
    for run in mending.first_runs(archive.evidence, source):
        if run.first_record_id in damaged:
            with open_decoded(path, run.start) as stream:
                mending.mend_run(archive, source, run, stream.read(run.size - 1) + b"\n")
