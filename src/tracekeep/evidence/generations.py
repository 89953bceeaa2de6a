"""A generation as the file that it was."""

import os
from collections.abc import Iterator
from hashlib import sha256
from typing import BinaryIO

from tracekeep.evidence.store import Evidence, StoredFrame


def write_generation(evidence: Evidence, generation_id: int, out: BinaryIO) -> list[int]:
    """Write it out, checking every Record. Return the lines, from 1, that were forgotten."""
    holes, lines = [], 0
    for run in evidence.runs(generation_id):
        frame = evidence.frame(run.first_record_id)
        lines = run.position + run.records
        if len(frame.sizes) == 1 and not frame.erased:
            if lone_fingerprint(evidence, frame, out) != frame.fingerprint(0):
                raise evidence.damaged(frame.first_record_id)
            continue
        content, extents = memoryview(evidence.content(frame)), frame.extents()
        first = run.first_record_id - frame.first_record_id
        for index in range(first, first + run.records):
            start, end = extents[index]
            if index in frame.erased:
                holes.append(run.position + index - first + 1)
            elif sha256(content[start:end]).digest() == frame.fingerprint(index):
                out.write(content[start : end + 1])
            else:
                raise evidence.damaged(frame.first_record_id + index)
    query = "SELECT unterminated FROM generations WHERE generation_id = ?"
    if evidence.db.execute(query, (generation_id,)).get and lines and lines not in holes[-1:]:
        out.truncate(out.seek(-1, os.SEEK_CUR))
    out.write(evidence.tail(generation_id))
    return holes


def lone_fingerprint(evidence: Evidence, frame: StoredFrame, copy: BinaryIO | None = None) -> bytes:
    """Hash a frame's only Record piece by piece, since it may be too long to hold in memory."""
    fingerprint, left = sha256(), frame.sizes[0]
    for piece in evidence.pieces(frame):
        if copy is not None:
            copy.write(piece)
        fingerprint.update(memoryview(piece)[:left])
        left = max(left - len(piece), 0)
    return fingerprint.digest()


def records_of(evidence: Evidence, generation_id: int) -> Iterator[tuple[bytes, bytes | None]]:
    """Each Record's fingerprint and its bytes, checked; None for those of a forgotten one."""
    for run in evidence.runs(generation_id):
        frame = evidence.frame(run.first_record_id)
        content, extents = memoryview(evidence.content(frame)), frame.extents()
        first = run.first_record_id - frame.first_record_id
        for index in range(first, first + run.records):
            record = None if index in frame.erased else bytes(content[slice(*extents[index])])
            if record is not None and sha256(record).digest() != frame.fingerprint(index):
                raise evidence.damaged(frame.first_record_id + index)
            yield frame.fingerprint(index), record
