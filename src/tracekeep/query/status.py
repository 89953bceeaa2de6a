"""What is kept, and what was not understood."""

from contextlib import closing, suppress
from pathlib import Path

import apsw
import msgspec
from msgspec import Struct

from tracekeep import lock
from tracekeep.errors import NoIndexError, StoreError
from tracekeep.evidence.losses import losses
from tracekeep.evidence.signatures import known_files
from tracekeep.evidence.store import Evidence
from tracekeep.folder import (
    EVIDENCE_FILE,
    INDEX_FILE,
    LAST_BACKUP_FILE,
    LEDGER_FILE,
    LEDGER_URL_FILE,
    VECTORS_FILE,
    printable,
)
from tracekeep.query.connection import IndexReader
from tracekeep.query.meaning.status import SemanticStatus, read_semantic_status
from tracekeep.sync.freshness import noted_left_out
from tracekeep.sync.missing import refuse_if_behind


class RuntimeCounts(Struct):
    runtime: str
    sources: int
    missing: int
    records: int
    bytes: int
    sessions: int = 0
    loops: int = 0
    items: int = 0


class OddRecords(Struct):
    """Records that are archived but were not simply read, and where the first of them is."""

    runtime: str
    status: str
    # For the status "unknown": the kind of line.
    kind: str | None
    count: int
    record_id: int
    path: str
    line: int


class FileNote(Struct):
    path: str
    problem: str


class LastBackup(Struct):
    folder: str
    at: int
    # False if it met damage.
    whole: bool


class Status(Struct):
    data_folder: str
    # A store's file name -> its bytes on disk.
    stores: dict[str, int]
    # Remembered folders, besides the runtimes' standard ones.
    folders: list[str]
    watching: bool
    syncing: bool
    # Where the ledger is, if it is on PostgreSQL. A ledger.db among the stores is then frozen.
    ledger_database: str | None = None
    # Sources whose latest bytes are archived and not yet indexed.
    behind: int = 0
    runtimes: list[RuntimeCounts] = []
    odd_records: list[OddRecords] = []
    # Kept, but yielding no Item.
    without_items: list[FileNote] = []
    # Ending in a half-written line.
    unfinished: list[FileNote] = []
    skipped: list[FileNote] = []
    failed: list[FileNote] = []
    # What damage has cost the archive.
    damaged: list[FileNote] = []
    # The origin of what is captured here.
    origin: str = ""
    last_backup: LastBackup | None = None
    # What runtimes keep that may be history and is not archived, as the last sync found it.
    left_out: list[FileNote] = []
    # None while search by meaning is off.
    semantic: SemanticStatus | None = None
    # Sources whose files were deleted since the last sync. They count as missing.
    newly_missing: list[int] = []
    # The holes that `forget` left.
    erased_records: int = 0


def read_status(folder: Path) -> Status:
    stores = {
        name: sum(
            path.stat().st_size for path in (folder / name, folder / f"{name}-wal") if path.exists()
        )
        for name in (EVIDENCE_FILE, LEDGER_FILE, INDEX_FILE, VECTORS_FILE)
        if (folder / name).exists()
    }
    with Evidence(folder) as evidence:
        folders = [printable(root) for root in evidence.roots(redacted=True)]
        watching, syncing = lock.is_held(folder, lock.WATCHER), lock.is_held(folder, lock.WRITER)
        status = Status(printable(str(folder)), stores, folders, watching, syncing)
        if (folder / LEDGER_URL_FILE).exists():  # Else spare the import of the ledger's package.
            from tracekeep.ledger.storage.location import name_of

            status.ledger_database = name_of(folder)
        status.origin = evidence.origin
        if (semantic := read_semantic_status(folder)).on:
            status.semantic = semantic
        status.damaged = [FileNote(*loss) for loss in losses(evidence)]
        try:
            refuse_if_behind(folder)
        except StoreError as error:
            status.damaged.append(FileNote(printable(str(evidence.path)), printable(str(error))))
        with suppress(OSError, msgspec.DecodeError):
            noted = (folder / LAST_BACKUP_FILE).read_bytes()
            status.last_backup = msgspec.json.decode(noted, type=LastBackup)
        _add_files(status, evidence)
        for path, (size, is_named) in noted_left_out(folder).items():
            if is_named:
                status.left_out.append(FileNote(path, f"{size:,} bytes" if size else "a link"))
        try:
            with closing(IndexReader(folder)) as db, db:
                _add_index(status, db)
                _add_vanished(status, folder, db)
                status.behind = _behind(evidence, db)
        except NoIndexError:
            status.behind = len(evidence.sources())
    return status


def _add_files(status: Status, evidence: Evidence) -> None:
    for notes, skipped in ((status.skipped, True), (status.failed, False)):
        problems = evidence.file_problems(skipped=skipped)
        notes.extend(FileNote(printable(path), problem) for path, problem in problems.items())
    for each in evidence.with_tails():
        if each.generation_id == evidence.source(each.source_id).generation_id:
            path = printable(evidence.path_of(each.source_id))
            status.unfinished.append(FileNote(path, "its last line is half written"))


def _add_vanished(status: Status, folder: Path, db: apsw.Connection) -> None:
    with known_files(folder) as known:
        vanished = sorted(known.vanished_sources())
    counts = {each.runtime: each for each in status.runtimes}
    query = "SELECT source_id, runtime FROM _sources WHERE source_id = ? AND NOT missing"
    for source_id, runtime in db.executemany(query, zip(vanished)):
        counts[runtime].missing += 1
        status.newly_missing.append(source_id)


def _behind(evidence: Evidence, db: apsw.Connection) -> int:
    changed = evidence.sources_changed_after(db.execute("SELECT finished FROM _progress").get)
    current = "SELECT 1 FROM _sources WHERE source_id = ? AND revision = ?"
    return sum(not db.execute(current, (each.source_id, each.revision)).get for each in changed)


def _add_index(status: Status, db: apsw.Connection) -> None:
    rows = db.execute(
        """SELECT runtime, sources, missing, records, size, coalesce(sessions, 0),
            coalesce(loops, 0), coalesce(items, 0)
        FROM (SELECT runtime, count(*) AS sources, sum(missing) AS missing, sum(records) AS records,
            sum(size) AS size FROM _sources GROUP BY runtime)
        LEFT JOIN (SELECT runtime, count(*) AS sessions, sum(loops) AS loops, sum(items) AS items
            FROM _sessions GROUP BY runtime) USING (runtime)"""
    )
    status.runtimes = [RuntimeCounts(*row) for row in rows]
    rows = db.execute(
        """SELECT runtime, status, o.kind, count(*), min(record_id), locator, source_position + 1
        FROM _oddities AS o CROSS JOIN _records USING (record_id)
        CROSS JOIN _sources USING (source_id)
        GROUP BY runtime, status, o.kind ORDER BY count(*) DESC"""
    )
    odd = [OddRecords(*row) for row in rows]
    status.odd_records = [each for each in odd if each.status != "erased"]
    status.erased_records = sum(each.count for each in odd if each.status == "erased")
    rows = db.execute(
        """SELECT locator,
            iif(s.session_id IS NULL, 'it names no Session', 'its Session has no Items')
        FROM _sources AS s LEFT JOIN _sessions USING (session_id)
        WHERE kind = 'trace' AND coalesce(items, 0) = 0 AND problem IS NULL ORDER BY locator"""
    )
    status.without_items = [FileNote(*row) for row in rows]
    rows = db.execute(
        "SELECT locator, problem FROM _sources WHERE problem NOT NULL ORDER BY locator"
    )
    status.failed += [FileNote(*row) for row in rows]
