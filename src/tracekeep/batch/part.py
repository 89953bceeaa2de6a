"""A worker's main task: sync one part's files into a scratch data folder, and export that."""

import gc
import os
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from tracekeep.batch.groups import find_groups
from tracekeep.batch.job import Job, Part, check_worker
from tracekeep.batch.mirror import Mirror
from tracekeep.batch.receipts import Receipt
from tracekeep.batch.scratch import scratch_folder
from tracekeep.database import snapshot, store_errors
from tracekeep.evidence import scratch
from tracekeep.evidence.files import file_of
from tracekeep.evidence.store import Evidence
from tracekeep.export.parquet.relations import open_for, write_relations
from tracekeep.folder import PRICES_FILE
from tracekeep.index.store import open_index
from tracekeep.model.ids import STRIDE, id_range
from tracekeep.sync.archiving import Archiving
from tracekeep.sync.indexing import check_index, update_index
from tracekeep.sync.report import SyncReport, Tracker
from tracekeep.sync.workers import Workers


class Indexed(NamedTuple):
    receipt: Receipt
    # Problems, by the names of their files.
    skipped: dict[str, str]
    failed: dict[str, str]


class TooFewIds(NamedTuple):
    """Some files hold many Sessions, as a database does."""

    needed: int


def index_part(job: Job, part: Part) -> Indexed | TooFewIds:
    check_worker(job)
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)  # Rows hold no cycles, and there are millions of them.
    try:
        with scratch_folder() as folder, store_errors(folder):
            return _index(job, part, folder)
    finally:
        gc.set_threshold(*thresholds)


def _index(job: Job, part: Part, folder: Path) -> Indexed | TooFewIds:
    mirror = Mirror(job.input, folder)
    (folder / PRICES_FILE).write_bytes(job.prices)
    failed = {file.name: problem for file in part.files if (problem := mirror.fetch(file.name))}
    with Evidence(folder, write=True) as evidence:
        # Which worker read a file says nothing of where it came from.
        origin = str(job.input).rstrip("/")
        scratch.prepare(evidence, origin, part.first_id, id_range(part.first_id)[0])
        report = _sync(folder, evidence, mirror, part)
        if isinstance(report, TooFewIds):
            return report
        skipped = {mirror.name_of(each.path): each.problem for each in report.skipped}
        failed |= {mirror.name_of(file_of(each.path)): each.problem for each in report.failed}
        with closing(open_index(folder)) as db:
            groups = find_groups(part, mirror, evidence, db, set(failed))
            db.execute(
                "UPDATE _sources SET locator = ? || replace(substr(locator, ?), ?, '/')",
                (origin, len(str(mirror.root)) + 1, os.sep),
            )
    with closing(open_for(folder, job.content)) as db, snapshot(db), job.output.errors():
        files = write_relations(db, folder, job.output, job.content)
    return Indexed(Receipt(job.recipe, part.first_id, part.ids, groups, files), skipped, failed)


def _sync(folder: Path, evidence: Evidence, mirror: Mirror, part: Part) -> SyncReport | TooFewIds:
    """Sync without seals and search, which only a lasting data folder needs."""
    tracker, workers = Tracker(), Workers(1)  # Ray gave this task one core.
    tracker.for_questions = False
    check_index(folder, evidence, tracker)
    Archiving(evidence, workers, tracker, {}).run([str(mirror.top)], everywhere=False)
    last_id = max(scratch.last_id(evidence), evidence.header.next_record_id // STRIDE)
    needed = last_id + 1 - part.first_id
    if needed > part.ids:
        return TooFewIds(needed)
    update_index(folder, evidence, workers, tracker)
    return tracker.report
