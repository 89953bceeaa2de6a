"""Finding what must go from the archive, and removing it for good."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import groupby

import msgspec

from tracekeep.compression import decompress
from tracekeep.evidence import seals
from tracekeep.evidence.archive import Archive, now_ms
from tracekeep.evidence.capture import FORGOTTEN
from tracekeep.evidence.needle import Needle
from tracekeep.evidence.store import Evidence, StoredFrame


def frames_of(evidence: Evidence, where: str = "1", *bindings: int | None) -> Iterator[StoredFrame]:
    query = f"SELECT first_record_id FROM frames JOIN sources USING (source_id) WHERE {where}"
    for (first,) in list(evidence.db.execute(query, bindings)):
        yield evidence.frame(first)


def records_holding(
    evidence: Evidence, needle: Needle, frames: Iterable[StoredFrame]
) -> Iterator[int]:
    """The Records, of any generation, that hold the text."""
    for frame in frames:
        if len(frame.sizes) == 1:  # It may be too long to hold: overlapping pieces are searched.
            before = b""
            for piece in evidence.pieces(frame):
                if needle.is_in(before + piece):
                    yield frame.first_record_id
                    break
                before = (before + piece)[-(1 << 18) :]
        elif needle.may_be_in(content := evidence.content(frame)):
            for index, (start, end) in enumerate(frame.extents()):
                if needle.is_in(content[start:end]):
                    yield frame.first_record_id + index


def tails_holding(evidence: Evidence, needle: Needle) -> list[int]:
    """The generations whose half-written last line holds the text."""
    rows = evidence.db.execute("SELECT generation_id, tail FROM generations WHERE tail NOT NULL")
    return [generation_id for generation_id, tail in rows if needle.is_in(decompress(tail))]


def erase_tail(archive: Archive, generation_id: int) -> None:
    tail = archive.evidence.tail(generation_id)
    session_id, position = archive.db.execute(
        "SELECT session_id, records FROM generations JOIN sources USING (source_id)"
        " WHERE generations.generation_id = ?",
        (generation_id,),
    ).get
    archive.add_tombstone(sha256(tail).digest(), None)
    archive.add_erased_start(tail, session_id, position)
    archive.db.execute(
        "UPDATE generations SET tail = NULL WHERE generation_id = ?", (generation_id,)
    )
    archive.needs_scrubbing()


def with_equals(evidence: Evidence, record_ids: Iterable[int]) -> set[int]:
    """The Records that are not erased yet, and any with the same bytes in their Sessions."""
    wanted: dict[int | None, set[bytes]] = {}
    for record_id in record_ids:
        frame = evidence.frame(record_id)
        if (index := record_id - frame.first_record_id) not in frame.erased:
            (source,) = evidence.sources("source_id = ?", frame.source_id)
            wanted.setdefault(source.session_id, set()).add(frame.fingerprint(index))
    return {
        frame.first_record_id + index
        for session_id, fingerprints in wanted.items()
        for frame in frames_of(evidence, "session_id IS ?", session_id)
        for index in range(len(frame.sizes))
        if frame.fingerprint(index) in fingerprints
    }


def erase_records(archive: Archive, record_ids: Iterable[int], *, everywhere: bool) -> None:
    """Erase Records, and keep their like out of their own Sessions or out of `everywhere`."""
    evidence = archive.evidence
    for first, ids in groupby(
        sorted(record_ids), key=lambda each: evidence.frame(each).first_record_id
    ):
        frame = evidence.frame(first)
        (source,) = evidence.sources("source_id = ?", frame.source_id)
        indexes = [each - first for each in ids if each - first not in frame.erased]
        position = archive.db.execute(
            "SELECT position FROM generations JOIN runs USING (generation_id)"
            " WHERE source_id = ? AND first_record_id = ? ORDER BY number DESC LIMIT 1",
            (source.source_id, first),
        ).get
        content, extents = evidence.content(frame), frame.extents()
        for index in indexes:
            archive.add_tombstone(
                frame.fingerprint(index), None if everywhere else source.session_id
            )
            archive.add_erased_start(
                bytes(content[slice(*extents[index])]), source.session_id, position + index
            )
        if indexes:
            archive.erase(frame, indexes)


def keep_uncounted(archive: Archive, marks: Iterable[str]) -> None:
    """Note history that is being erased, so that no fork's copy takes its model calls over."""
    archive.db.executemany("INSERT OR IGNORE INTO forgotten_marks VALUES (?)", zip(marks))


def keep_lineage(archive: Archive, session_id: int, data: bytes) -> None:
    archive.db.execute("INSERT OR REPLACE INTO kept_lineage VALUES (?, ?)", (session_id, data))


def remove_session(archive: Archive, session_id: int) -> None:
    """Remove all of a Session, and leave a tombstone that keeps it out."""
    db = archive.db
    digests = {
        digest
        for (splices,) in db.execute(
            "SELECT splices FROM frames JOIN sources USING (source_id)"
            " WHERE session_id = ? AND splices NOT NULL",
            (session_id,),
        )
        for _, digest in msgspec.msgpack.decode(splices)
    }
    source_ids = [each.source_id for each in archive.evidence.sources("session_id = ?", session_id)]
    seals.note(archive.evidence, seals.FORGOTTEN, {"source_ids": source_ids})
    sources = "(SELECT source_id FROM sources WHERE session_id = :session)"
    its = f"source_id IN {sources}"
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
        DELETE FROM sources WHERE session_id = :session;
        DELETE FROM erased_texts WHERE session_id = :session;
        DELETE FROM kept_lineage WHERE session_id = :session;
        DELETE FROM session_metadata WHERE EXISTS (SELECT 1 FROM sessions AS s
            WHERE session_id = :session AND s.runtime = session_metadata.runtime
            AND (key = native_id OR instr(key, native_id || '@') = 1));
        UPDATE sessions SET forgotten_at = :now WHERE session_id = :session;
        UPDATE store SET revision = revision + 1, removed_at = revision + 1""",
        {"session": session_id, "problem": FORGOTTEN, "now": now_ms()},
    )
    archive.drop_unused_values(digests)
    archive.needs_scrubbing()
