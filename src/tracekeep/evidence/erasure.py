"""Removing Records, half-written lines and Sources from the archive for good."""

from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Collection, Iterable
from hashlib import sha256

import msgspec

from tracekeep.evidence import journal
from tracekeep.evidence.archive import Archive
from tracekeep.evidence.capture import FORGOTTEN
from tracekeep.evidence.store import Evidence
from tracekeep.evidence.tombstones import Tombstone

# A shorter start could be any line's.
_SHORTEST_START = 8
_SOURCES_IN_A_NOTE = 1000


def with_equals(evidence: Evidence, record_ids: Iterable[int]) -> set[int]:
    """The Records that are not erased yet, and any with the same bytes in their Sessions."""
    wanted: dict[int | None, set[bytes]] = defaultdict(set)
    for frame, indexes in evidence.by_frame(record_ids):
        held = set(indexes).difference(frame.erased)
        wanted[evidence.source(frame.source_id).session_id].update(map(frame.fingerprint, held))
    return {
        frame.first_record_id + index
        for session_id, fingerprints in wanted.items()
        for frame in evidence.frames(evidence.sources("session_id IS ?", session_id))
        for index in range(len(frame.sizes))
        if frame.fingerprint(index) in fingerprints
    }


def tombstone_of_line(line: bytes, position: int) -> Tombstone:
    """A tombstone that recognises the line, also once it has grown or its line end has changed."""
    tombstone, start = Tombstone({sha256(line).digest()}), line.removeprefix(BOM_UTF8).rstrip()
    if len(start) >= _SHORTEST_START:
        tombstone.starts.add((position, len(start), sha256(start).digest()))
    return tombstone


def tombstones_of(evidence: Evidence, record_ids: Iterable[int]) -> dict[int | None, Tombstone]:
    """By Session: the tombstones that recognise these Records."""
    found: dict[int | None, Tombstone] = defaultdict(Tombstone)
    for frame, indexes in evidence.by_frame(record_ids):
        tombstone = found[evidence.source(frame.source_id).session_id]
        records, position = evidence.records(frame), evidence.locate(frame).position
        for index in set(indexes).difference(frame.erased):
            tombstone.fingerprints.add(frame.fingerprint(index))
            tombstone.starts |= tombstone_of_line(records[index], position + index).starts
    return found


def erase_records(archive: Archive, record_ids: Iterable[int]) -> None:
    for frame, indexes in archive.evidence.by_frame(record_ids):
        if held := sorted(set(indexes).difference(frame.erased)):
            archive.erase(frame, held)


def erase_tail(archive: Archive, generation_id: int) -> None:
    query = "UPDATE generations SET tail = NULL WHERE generation_id = ?"
    archive.db.execute(query, (generation_id,))
    archive.request_scrub()


def keep_uncounted(archive: Archive, keys: Iterable[str]) -> None:
    """Note history that is being erased, so that no fork's copy takes its model calls over."""
    archive.db.executemany("INSERT OR IGNORE INTO forgotten_marks VALUES (?)", zip(keys))


def keep_lineage(archive: Archive, session_id: int, data: bytes) -> None:
    archive.db.execute("INSERT OR REPLACE INTO kept_lineage VALUES (?, ?)", (session_id, data))


def remove_sources(archive: Archive, source_ids: Collection[int]) -> None:
    db, chosen = archive.db, {"sources": str(sorted(source_ids)), "problem": FORGOTTEN}
    sources = "(SELECT value FROM json_each(:sources))"
    its = f"source_id IN {sources}"
    spliced = db.execute(f"SELECT splices FROM frames WHERE {its} AND splices NOT NULL", chosen)
    digests = {digest for (splices,) in spliced for _, digest in msgspec.msgpack.decode(splices)}
    sessions = f"SELECT DISTINCT session_id FROM sources WHERE {its} AND session_id NOT NULL"
    session_ids = [session_id for (session_id,) in db.execute(sessions, chosen)]
    ordered = sorted(source_ids)
    for start in range(0, len(ordered), _SOURCES_IN_A_NOTE):
        noted = ordered[start : start + _SOURCES_IN_A_NOTE]
        journal.add(archive.evidence, journal.FORGOTTEN, {"source_ids": noted})
    db.execute(
        f"""DELETE FROM runs
            WHERE generation_id IN (SELECT generation_id FROM generations WHERE {its});
        DELETE FROM generations WHERE {its};
        DELETE FROM accepted_losses
            WHERE first_record_id IN (SELECT first_record_id FROM frames WHERE {its});
        DELETE FROM frames WHERE {its};
        DELETE FROM imported_paths WHERE {its};
        UPDATE sealed SET leaf = NULL WHERE {its};
        UPDATE journal SET path = NULL WHERE path NOT NULL AND data ->> 'source_id' IN {sources};
        DELETE FROM paths WHERE {its} AND missing;
        UPDATE paths SET source_id = NULL, place = NULL, records = 0, problem = :problem
            WHERE {its};
        DELETE FROM sources WHERE {its};
        UPDATE store SET revision = revision + 1, removed_at = revision + 1""",
        chosen,
    )
    for session_id in session_ids:
        for source in archive.evidence.sources_of(session_id):
            archive.read_again(source.source_id)
    archive.drop_unused_values(digests)
    archive.request_scrub()


def clear_session(archive: Archive, session_id: int) -> None:
    """Remove all but the id of a Session whose Sources have gone."""
    archive.db.execute(
        """DELETE FROM kept_lineage WHERE session_id = :session;
        DELETE FROM session_metadata WHERE (runtime, native_id) IN (
            SELECT runtime, key FROM sessions WHERE session_id = :session UNION ALL
            SELECT runtime, substr(key, 1, instr(key, '@') - 1) FROM sessions
            WHERE session_id = :session);
        UPDATE sessions SET working_directory = NULL WHERE session_id = :session""",
        {"session": session_id},
    )
