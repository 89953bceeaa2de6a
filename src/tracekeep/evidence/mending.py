"""Finding the Records whose bytes are damaged, and putting the right bytes back.

A damaged frame is packed again with those of its Records that match their fingerprints. The others
are *lost* until bytes with their fingerprints turn up. The caller holds the transaction.
"""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Any

import msgspec
import zstandard
from xxhash import xxh3_64_digest

from tracekeep.errors import DamagedError, NotFoundError
from tracekeep.evidence import journal
from tracekeep.evidence.archive import Archive, listed
from tracekeep.evidence.files import UNCUT
from tracekeep.evidence.frames import FINGERPRINT_BYTES, SALT_BYTES, repack
from tracekeep.evidence.store import PRESENT, Evidence, Run, Source, StoredFrame

# Stands for a fingerprint that damage has taken too.
_UNKNOWN = b"\xff" * FINGERPRINT_BYTES


def find_damage(archive: Archive) -> None:
    """Check every Record and half-written line."""
    evidence = archive.evidence
    for source in evidence.sources():
        for run in first_runs(evidence, source):
            if not _is_intact(evidence, run):
                _repack_damaged(archive, source, run)
    for generation in evidence.with_tails():
        try:
            evidence.tail(generation.generation_id)
        except DamagedError:  # If the file is there, it is read again.
            evidence.db.execute(
                "UPDATE generations SET tail = NULL WHERE generation_id = ?;"
                f"UPDATE paths SET signature = NULL WHERE missing = {PRESENT} AND source_id = ?",
                (generation.generation_id, generation.source_id),
            )


def is_all_intact(evidence: Evidence) -> bool:
    """Whether `find_damage` would find nothing new."""
    with suppress(DamagedError):
        for generation in evidence.with_tails():
            evidence.tail(generation.generation_id)
        runs = (run for source in evidence.sources() for run in first_runs(evidence, source))
        return all(_is_intact(evidence, run) for run in runs)
    return False


def first_runs(evidence: Evidence, source: Source) -> list[Run]:
    """For each of the Source's frames, the run that it was captured as."""
    rows = evidence.db.execute(
        "SELECT position, start, runs.size, first_record_id, max(runs.records), checksum"
        " FROM generations JOIN runs USING (generation_id) WHERE source_id = ? GROUP BY 4",
        (source.source_id,),
    )
    return list(map(Run._make, rows))


def _is_intact(evidence: Evidence, run: Run) -> bool:
    """Whether the frame is as it says, with whatever losses it lists."""
    with suppress(DamagedError):
        if (frame := _head(evidence, run)) is not None:
            evidence.check(frame)
            return True
    return False


def _head(evidence: Evidence, run: Run) -> StoredFrame | None:
    with suppress(DamagedError, NotFoundError):
        frame = evidence.frame(run.first_record_id)
        extent = frame.first_record_id, len(frame.sizes), sum(frame.sizes) + len(frame.sizes)
        if extent == (run.first_record_id, run.records, run.size):
            return frame
    return None


def _repack_damaged(archive: Archive, source: Source, run: Run) -> None:
    db, first = archive.db, run.first_record_id
    data, splices = db.execute(
        "SELECT data, splices FROM frames WHERE first_record_id = ?", (first,)
    ).get or (b"", None)
    block = b"".join(_what_decodes(archive.evidence, data, splices))
    if _head(archive.evidence, run) is None:
        _make_head(archive, source, run)
    if not _store_run(archive, source, run, block):
        frame = archive.evidence.frame(first)
        records = [block[:-1]] if source.framing in UNCUT else block.split(b"\n")
        _store(archive, frame, {sha256(record).digest(): record for record in records})
        if archive.evidence.frame(first).lost and data:
            db.execute("INSERT OR IGNORE INTO remains VALUES (?, ?)", (first, data))


def _what_decodes(evidence: Evidence, data: Any, splices: Any) -> Iterator[bytes]:
    block, position = _decoded_start(data), 0
    with suppress(msgspec.DecodeError, TypeError, ValueError):
        for offset, digest in msgspec.msgpack.decode(splices or b"\x90"):
            yield block[position:offset]
            yield _decoded_start(evidence.large_value(digest))
            position = offset
    yield block[position:]


def _decoded_start(data: Any) -> bytes:
    """As much as comes before the damage stops the decoder."""
    decoded = bytearray()
    with suppress(zstandard.ZstdError, TypeError):
        stream = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(data), read_size=64)
        while piece := stream.read1(1 << 16):
            decoded += piece
    return bytes(decoded)


def _make_head(archive: Archive, source: Source, run: Run) -> None:
    """Make a new row for a frame whose own is lost. Its run gives its count and size."""
    query = "SELECT salts FROM frames WHERE first_record_id = ? AND length(salts) = ?"
    size = SALT_BYTES * run.records
    salts = archive.db.execute(query, (run.first_record_id, size)).get or os.urandom(size)
    sizes = [run.size - run.records, *[0] * (run.records - 1)]
    archive.db.execute(
        "REPLACE INTO frames (first_record_id, source_id, sizes, fingerprints, salts, data)"
        " VALUES (?, ?, ?, ?, ?, x'')",
        (run.first_record_id, source.source_id, listed(sizes), _UNKNOWN * run.records, salts),
    )


def _store(archive: Archive, frame: StoredFrame, found: dict[bytes, bytes]) -> None:
    """Pack the frame again with the Records that are `found` by their fingerprints."""
    erased = set(frame.erased)
    records = [
        b"" if index in erased else found.get(frame.fingerprint(index))
        for index in range(len(frame.sizes))
    ]
    lost = [index for index, record in enumerate(records) if record is None]
    values, packed = repack([record or b"" for record in records])
    archive.store_values(values)
    archive.db.execute(
        "UPDATE frames SET splices = ?, lost = ?, data = ? WHERE first_record_id = ?",
        (listed(packed.splices), listed(lost), packed.data, frame.first_record_id),
    )


def damaged_sources(evidence: Evidence) -> list[Source]:
    return evidence.sources("source_id IN (SELECT source_id FROM frames WHERE lost NOT NULL)")


def damaged_frames(evidence: Evidence, source: Source) -> list[StoredFrame]:
    query = "SELECT first_record_id FROM frames WHERE lost NOT NULL AND source_id = ?"
    return [evidence.frame(first) for (first,) in list(evidence.db.execute(query, source[:1]))]


def mend_records(archive: Archive, source: Source, candidates: Iterable[bytes]) -> None:
    """Put back the Source's lost Records that are among the candidates."""
    frames = damaged_frames(archive.evidence, source)
    wanted = {frame.fingerprint(index) for frame in frames for index in frame.lost}
    found = {}
    for record in candidates if wanted else ():
        if (fingerprint := sha256(record).digest()) in wanted:
            found[fingerprint] = record
    for frame in frames:
        if mended := [index for index in frame.lost if frame.fingerprint(index) in found]:
            _store(archive, frame, found | held_records(archive.evidence, frame))
            note_mending(archive, source, frame.first_record_id, len(mended))


def held_records(evidence: Evidence, frame: StoredFrame) -> dict[bytes, bytes]:
    """The frame's Records by fingerprint, without its holes."""
    records, holes = enumerate(evidence.records(frame)), frame.holes
    return {frame.fingerprint(index): each for index, each in records if index not in holes}


def mend_run(archive: Archive, source: Source, run: Run, block: bytes) -> None:
    """Put back a whole frame if these are its bytes. Its fingerprints need not have survived."""
    lost = len(archive.evidence.frame(run.first_record_id).lost)
    if _store_run(archive, source, run, block):
        note_mending(archive, source, run.first_record_id, lost)


def _store_run(archive: Archive, source: Source, run: Run, block: bytes) -> bool:
    if xxh3_64_digest(block) != run.checksum:
        return False
    records = [block[:-1]] if source.framing in UNCUT else block[:-1].split(b"\n")
    fingerprints, sizes = [sha256(each).digest() for each in records], list(map(len, records))
    archive.db.execute(
        "UPDATE frames SET source_id = ?, sizes = ?, fingerprints = ?, erased = NULL, kept = NULL"
        " WHERE first_record_id = ?",
        (source.source_id, listed(sizes), b"".join(fingerprints), run.first_record_id),
    )
    frame = archive.evidence.frame(run.first_record_id)
    _store(archive, frame, dict(zip(fingerprints, records, strict=True)))
    return True


def note_mending(archive: Archive, source: Source, first_record_id: int, records: int) -> None:
    evidence, db = archive.evidence, archive.db
    archive.records_mended += records
    journal.add(evidence, journal.MENDED, {"first_record_id": first_record_id, "records": records})
    # What was forgotten while it could not be read must not come back with it.
    frame = evidence.frame(first_record_id)
    archive.erase_again(source, frame, evidence.locate(frame).position)
    if not evidence.frame(first_record_id).lost:
        for table in ("remains", "accepted_losses"):
            db.execute(f"DELETE FROM {table} WHERE first_record_id = ?", (first_record_id,))
    archive.read_again(source.source_id)
