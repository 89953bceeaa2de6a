"""A generation as the file that it was."""

import os
from collections.abc import Iterator
from typing import BinaryIO

from tracekeep.evidence.store import Evidence


def write_generation(
    evidence: Evidence,
    generation_id: int,
    out: BinaryIO,
    *,
    partial: bool = False,
    first: int | None = None,
) -> list[int]:
    """Return the lines, from 1, that are left out: forgotten ones and, if `partial`, lost ones.

    With `first`, only that many lines are written.
    """
    left_out, lines = [], 0
    for run in evidence.runs(generation_id):
        frame, indexes = evidence.run_frame(run)
        if first is not None and not (indexes := indexes[: max(first - run.position, 0)]):
            break
        lines, holes = run.position + run.records, frame.holes
        if len(frame.sizes) == 1 and not holes:
            out.writelines(evidence.pieces(frame))
            continue
        content, extents = memoryview(evidence.content(frame)), frame.extents()
        for index in indexes:
            if index not in holes:
                out.write(content[extents[index][0] : extents[index][1] + 1])
            elif partial or index not in frame.lost:
                left_out.append(run.position + index - indexes.start + 1)
            else:
                raise evidence.lost(frame.first_record_id + index)
    if first is not None:
        return left_out
    if evidence.generation(generation_id).unterminated and lines and lines not in left_out[-1:]:
        out.truncate(out.seek(-1, os.SEEK_CUR))
    out.write(evidence.tail(generation_id))
    return left_out


def records_of(
    evidence: Evidence, generation_id: int, *, partial: bool = False, by_checksum: bool = False
) -> Iterator[tuple[bytes, bytes | None]]:
    """Each Record's fingerprint and its bytes; None if `write_generation` leaves it out.

    To check the bytes `by_checksum` is quicker, and does not show that the fingerprints are theirs.
    """
    for run in evidence.runs(generation_id):
        frame, indexes = evidence.run_frame(run)
        content = memoryview(evidence.content(frame, run.checksum if by_checksum else None))
        extents, holes = frame.extents(), frame.holes
        for index in indexes:
            if index in frame.lost and not partial:
                raise evidence.lost(frame.first_record_id + index)
            record = None if index in holes else bytes(content[slice(*extents[index])])
            yield frame.fingerprint(index), record
