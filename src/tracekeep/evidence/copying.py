"""A checked copy of an archive, in today's format, of all that can be read in it.

Backups, upgrades and repairs all begin with one, and so does reading a damaged archive.
"""

import os
import shutil
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import apsw

from tracekeep.database import (
    CHECKSUM_BYTES,
    copy_rows,
    is_sound,
    remove_logs,
    store_errors,
    store_size,
    transaction,
)
from tracekeep.drafts import Drafts
from tracekeep.errors import DamagedError, StoreError
from tracekeep.evidence import journal, spares, stamp, tombstones
from tracekeep.evidence.archive import Archive
from tracekeep.evidence.mending import find_damage, is_all_intact
from tracekeep.evidence.salvage import keep_sequence, salvage
from tracekeep.evidence.store import GONE, Evidence, host_name
from tracekeep.figures import size

_BROKEN_SOURCES = """
SELECT source_id FROM sources AS s
WHERE NOT EXISTS (SELECT 1 FROM generations
        WHERE generation_id = s.generation_id AND source_id = s.source_id)
    OR session_id NOT IN (SELECT session_id FROM sessions) AND session_id NOT NULL
    OR EXISTS (SELECT 1 FROM generations AS g WHERE source_id = s.source_id AND (records, size) !=
        (SELECT total(records), total(size) FROM runs WHERE generation_id = g.generation_id))
UNION SELECT source_id FROM (
    SELECT source_id, position, start, first_record_id,
        total(runs.records) OVER before AS records_before,
        total(runs.size) OVER before AS size_before
    FROM runs JOIN generations USING (generation_id)
    WINDOW before AS (PARTITION BY generation_id ORDER BY position
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)) AS run
WHERE (position, start) != (records_before, size_before) OR source_id IS NOT coalesce(
    (SELECT source_id FROM frames WHERE first_record_id = run.first_record_id),
    (SELECT source_id FROM sealed WHERE first_record_id = run.first_record_id))"""
# Format 1 has no spares, but its seals' leaves say whose each Source is.
_REBUILD_FROM_LEAVES = """
CREATE TEMP VIEW leaves AS SELECT * FROM (SELECT source_id, CAST(leaf AS TEXT) AS leaf FROM sealed)
    WHERE json_valid(leaf);
INSERT OR IGNORE INTO sessions (session_id, runtime, key)
    SELECT session_id, runtime, leaf ->> 'session' FROM sources JOIN leaves USING (source_id)
    WHERE session_id NOT IN (SELECT session_id FROM sessions) AND session_id NOT NULL;
INSERT OR IGNORE INTO sources (source_id, runtime, session_id, kind, framing, name, generation_id,
        revision)
    SELECT source_id, leaf ->> 'runtime',
        (SELECT session_id FROM sessions
            WHERE (runtime, key) = (leaf ->> 'runtime', leaf ->> 'session')),
        leaf ->> 'kind', leaf ->> 'framing', leaf ->> 'name',
        (SELECT max(generation_id) FROM generations WHERE source_id = leaves.source_id),
        (SELECT revision FROM store)
    FROM leaves WHERE source_id NOT IN (SELECT source_id FROM sources);
DROP VIEW leaves"""
# Rows that damage has left without those that they belong to.
_DROP_BROKEN = f"""
DELETE FROM sources WHERE source_id IN ({_BROKEN_SOURCES});
DELETE FROM generations WHERE source_id NOT IN (SELECT source_id FROM sources);
DELETE FROM runs WHERE generation_id NOT IN (SELECT generation_id FROM generations);
DELETE FROM frames WHERE first_record_id NOT IN (SELECT first_record_id FROM runs);
DELETE FROM paths WHERE source_id NOT NULL AND source_id NOT IN (SELECT source_id FROM sources);
DELETE FROM imported_paths WHERE source_id NOT IN (SELECT source_id FROM sources);
INSERT INTO paths (path, source_id, missing)
    SELECT CAST(source_id || '/' || name AS BLOB), source_id, {GONE} FROM sources
    WHERE source_id NOT IN (SELECT source_id FROM paths WHERE source_id NOT NULL
        UNION SELECT source_id FROM imported_paths)"""
_MOVE_COUNTERS_ON = """
UPDATE store SET revision = max(revision, coalesce((SELECT max(revision) FROM sources), 0)),
    next_record_id = max(next_record_id,
        coalesce((SELECT max(first_record_id + records) FROM runs), 0),
        coalesce((SELECT max(first_record_id) + 1 FROM sealed), 0))"""


class Copied(NamedTuple):
    # Whether the original's pages are damaged, and whether that has cost no whole Source.
    is_salvaged: bool = False
    has_every_source: bool = True


def has_sound_tables(evidence: Evidence) -> bool:
    """Whether all of it is right, other than perhaps the bytes of Records."""
    db = evidence.db
    if not is_sound(db):
        return False
    if evidence.is_current:
        return db.reserve_bytes() == CHECKSUM_BYTES and spares.agree(db)
    with suppress(UnicodeDecodeError):  # It has no checksums, so its rows must at least make sense.
        for spare in spares.spares():
            deque(db.execute(f"SELECT {', '.join(spare.columns)} FROM {spare.table}"), 0)
        return not db.execute(_BROKEN_SOURCES).fetchall()
    return False


def copy_archive(path: Path, draft: Path) -> Copied:
    """Records whose bytes are damaged are marked as lost in the copy."""
    _check_room(path, draft.parent)
    with Evidence(draft.parent, write=True, name=draft.name) as copy:
        db = copy.db
        # Nobody else has it yet. As one file, it can also be read on a read-only disk.
        db.pragma("journal_mode", "memory")
        with transaction(db):
            is_salvaged = not _copy_if_sound(path, db)
            is_whole = not is_salvaged or salvage(path, db)
            before = db.total_changes()
            db.execute(_REBUILD_FROM_LEAVES)
            db.execute(_DROP_BROKEN)
            is_whole &= db.total_changes() == before
            db.execute(_MOVE_COUNTERS_ON)
            if not is_whole:
                db.execute("UPDATE store SET incomplete_before = next_record_id")
            keep_sequence(db, "sources", db.execute("SELECT max(source_id) FROM sealed").get or 0)
            _name_origin(db, host_name())
            find_damage(Archive(copy))
    remove_logs(draft)
    return Copied(is_salvaged, is_whole)


@contextmanager
def checked_archive(
    path: Path, folder: Path, *, records: bool = True
) -> Iterator[tuple[Evidence, Copied]]:
    """One snapshot of the archive or, if it is damaged, a copy that is kept in the data `folder`.

    Without `records` only its tables are checked now, and each Record when it is read.
    """
    with ExitStack() as stack:
        is_sound = False
        with suppress(DamagedError):
            evidence = stack.enter_context(Evidence(path.parent, name=path.name))
            stack.enter_context(evidence.snapshot())
            is_sound = has_sound_tables(evidence) and (not records or is_all_intact(evidence))
        if is_sound:
            yield evidence, Copied()
            return
    stamp.distrust(path.parent)
    with Drafts(folder) as drafts:
        scratch = folder if os.access(folder, os.W_OK) else Path(tempfile.gettempdir())
        draft = drafts.at(scratch, ".tracekeep-salvaged-")
        copied = copy_archive(path, draft)
        with Evidence(draft.parent, name=draft.name) as evidence:
            evidence.path = path  # What it lacks is the original's to answer for.
            yield evidence, copied


def _check_room(path: Path, folder: Path) -> None:
    if (free := shutil.disk_usage(folder).free) < (needed := store_size(path)):
        raise StoreError(
            f"a checked copy of {path} needs {size(needed)} in {folder}, "
            f"and the disk has {size(free)} free"
        )


def _copy_if_sound(path: Path, db: apsw.Connection) -> bool:
    """Copy one snapshot, or nothing if it is damaged."""
    with suppress(DamagedError), Evidence(path.parent, name=path.name) as old, old.snapshot():
        if has_sound_tables(old):
            with store_errors(Path(db.filename)):
                _copy_tables(old, db, host_name())
            return True
    return False


def adopt(evidence: Evidence, other: Evidence, origin: str, *, with_seals: bool) -> None:
    """Fill an empty archive with all of the other, ids included. It keeps its own folders."""
    db, roots, first_unused = evidence.db, evidence.roots(), evidence.header.next_record_id
    _copy_tables(other, db, origin)
    # With a new id it is an archive of its own, and no backup of the other.
    db.execute(
        "UPDATE store SET store_id = lower(hex(randomblob(16))), origin = ?,"
        " next_record_id = max(next_record_id, ?)",
        (host_name(), first_unused),
    )
    db.executemany("INSERT OR IGNORE INTO roots VALUES (?)", zip(map(os.fsencode, roots)))
    if not with_seals:  # They are in another ledger, so everything is sealed anew.
        db.execute("DELETE FROM sealed; DELETE FROM former_leaves")
        db.execute("DELETE FROM journal WHERE kind != ?", (journal.FORGOTTEN,))
    journal.log_again(evidence)


def _copy_tables(original: Evidence, db: apsw.Connection, origin: str) -> None:
    """Replace all that `db` holds. Rows that have no origin yet get this one."""
    for table in (*(each.table for each in spares.spares()), *spares.BULK_TABLES):
        db.execute(f"DELETE FROM {table}")
        copy_rows(original.db, db, table)
    for table, last_id in original.db.execute("SELECT name, seq FROM sqlite_sequence"):
        keep_sequence(db, table, last_id)
    if not original.is_current:  # Its tombstones are in other tables.
        upgraded = tombstones.Tombstones(original)
        for session_id in sorted(upgraded.session_ids()):
            tombstones.insert(db, tombstones.OURS, session_id, upgraded.of(session_id))
    _name_origin(db, origin)


def _name_origin(db: apsw.Connection, origin: str) -> None:
    for table in ("store", "sources"):
        db.execute(f"UPDATE {table} SET origin = ? WHERE origin IS NULL", (origin,))
