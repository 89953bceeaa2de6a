"""Mending an archive from another: a backup of it, or any that has the same Records.

The other must have been checked. The caller holds the transaction.
"""

from collections.abc import Iterator

from tracekeep.database import copy_rows
from tracekeep.evidence import mending, seals
from tracekeep.evidence.archive import Archive
from tracekeep.evidence.losses import lost_sources
from tracekeep.evidence.origins import erase_forgotten, is_copy_of
from tracekeep.evidence.store import GONE, REPLACED, Evidence, Source


def mend_from(archive: Archive, other: Evidence) -> None:
    evidence, revision = archive.evidence, archive.evidence.header.revision
    if evidence.is_incomplete and is_copy_of(evidence, other):
        _bring_back_seals(archive, other)
        _bring_back_paths(archive, other)
    for source_id in lost_sources(evidence):
        if _is_sealed_alike(evidence, other, "source_id = ?", source_id):
            _bring_back(archive, other, source_id)
    for first in seals.broken(evidence):
        if _is_sealed_alike(evidence, other, "first_record_id = ?", first):
            _take_head(archive, other, first)
    for source in mending.damaged_sources(evidence):
        mending.mend_records(archive, source, _records_like(other, source))
    imported = "source_id IN (SELECT source_id FROM imported_paths)"
    erase_forgotten(archive, evidence.sources(f"revision > ? AND {imported}", revision))


def set_complete(evidence: Evidence) -> None:
    """Note that a backup has restored the rows that a repair lost."""
    evidence.db.execute("UPDATE store SET incomplete_before = NULL")


def _is_sealed_alike(evidence: Evidence, other: Evidence, where: str, value: int) -> bool:
    """Seals are salted, so only a copy of this very archive has the same."""
    query = f"""WITH frame AS (
            SELECT min(first_record_id) FROM sealed WHERE {where} AND leaf NOT NULL)
        SELECT hash FROM sealed WHERE first_record_id IN frame
        UNION SELECT hash FROM former_leaves WHERE first_record_id IN frame"""
    ours, theirs = (set(each.db.execute(query, (value,))) for each in (evidence, other))
    return not ours.isdisjoint(theirs)


def _bring_back_seals(archive: Archive, other: Evidence) -> None:
    """Only those that this archive once had: the other may have gone on by itself."""
    last = archive.db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'journal'").get or 0
    copy_rows(other.db, archive.db, "journal", "entry_id <= ?", last)
    ours = dict(archive.db.execute("SELECT entry_id, nonce FROM journal"))
    for entry_id, nonce in other.db.execute("SELECT entry_id, nonce FROM journal").fetchall():
        if ours.get(entry_id) == nonce:
            for table in ("sealed", "former_leaves"):
                copy_rows(other.db, archive.db, table, "entry_id = ?", int(entry_id or 0))


def _bring_back_paths(archive: Archive, other: Evidence) -> None:
    """Restore the real paths of the Sources for which a repair made one up."""
    made_up = """SELECT path_id, source_id FROM paths JOIN sources USING (source_id)
        WHERE path = CAST(source_id || '/' || name AS BLOB)"""
    for path_id, source_id in list(archive.db.execute(made_up)):
        if _is_sealed_alike(archive.evidence, other, "source_id = ?", source_id):
            archive.db.execute("DELETE FROM paths WHERE path_id = ?", (path_id,))
            _copy_paths(archive, other, source_id)
            archive.touch(source_id)


def _copy_paths(archive: Archive, other: Evidence, source_id: int) -> None:
    copy_rows(other.db, archive.db, "imported_paths", "source_id = ?", source_id)
    archive.db.executemany(
        "INSERT INTO paths (path, source_id, place, records, missing) VALUES (?1, ?2, ?3, ?4,"
        f" iif(EXISTS (SELECT 1 FROM paths WHERE path = ?1), {REPLACED}, max(?5, {GONE})))",
        other.db.execute(
            "SELECT path, source_id, place, records, missing FROM paths WHERE source_id = ?",
            (source_id,),
        ),
    )


def _bring_back(archive: Archive, other: Evidence, source_id: int) -> None:
    """Restore a whole Source, under the ids that it had."""
    evidence, db = archive.evidence, archive.db
    for theirs in other.sources("source_id = ?", source_id):
        session_id = archive.session(theirs.runtime, theirs.key)
        if archive.tombstones.of(session_id).permanent:
            return
        for table in ("sources", "generations", "frames"):
            copy_rows(other.db, archive.db, table, "source_id = ?", source_id)
        generations = "SELECT generation_id FROM generations WHERE source_id = ?"
        copy_rows(other.db, archive.db, "runs", f"generation_id IN ({generations})", source_id)
        _copy_paths(archive, other, source_id)
        db.execute(
            "UPDATE sources SET session_id = ?, origin = ? WHERE source_id = ?",
            (session_id, theirs.origin or evidence.origin, source_id),
        )
        source = theirs._replace(session_id=session_id)
        for frame in evidence.frames([source]):
            archive.store_values(other.large_values(frame))
            mending.note_mending(archive, source, frame.first_record_id, len(frame.sizes))


def _take_head(archive: Archive, other: Evidence, first: int) -> None:
    """Take the other's row for a frame, if it is the one that the seal was made from."""
    if seals.holds(other, first):
        frame = other.frame(first)
        archive.store_values(other.large_values(frame))
        held = mending.held_records(archive.evidence, archive.evidence.frame(first))
        columns = "sizes, erased, fingerprints, salts, kept, splices, lost, data"
        archive.db.execute(
            f"UPDATE frames SET ({columns}) = (?, ?, ?, ?, ?, ?, ?, ?) WHERE first_record_id = ?",
            other.db.execute(
                f"SELECT {columns}, first_record_id FROM frames WHERE first_record_id = ?", (first,)
            ).get,
        )
        source = archive.evidence.source(frame.source_id)
        mending.note_mending(archive, source, first, len(frame.sizes))
        mending.mend_records(archive, source, held.values())


def _records_like(other: Evidence, source: Source) -> Iterator[bytes]:
    """Every Record that the other has of the Source's Session."""
    theirs = other.sources("sources.runtime = ? AND key IS ?", source.runtime, source.key)
    for frame in other.frames(theirs):
        yield from mending.held_records(other, frame).values()
