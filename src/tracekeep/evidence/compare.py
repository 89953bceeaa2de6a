"""How much of an archived generation a file still begins with."""

import random
from hashlib import sha256
from typing import BinaryIO, NamedTuple, Protocol

from xxhash import xxh3_64

from tracekeep.evidence.files import FRAME_BYTES, UNCUT, open_decoded
from tracekeep.evidence.store import Evidence, Run, Source
from tracekeep.evidence.tombstones import Tombstones

# Of a larger file that has only grown, this much is read again: both ends, and runs at random.
SAMPLE_BYTES = 256 << 20


class Shared(NamedTuple):
    records: int
    # Counting a newline after each Record, even if the file ends without the last.
    size: int
    unterminated: bool = False


class _Hash(Protocol):
    def update(self, data: bytes, /) -> None: ...
    def digest(self) -> bytes: ...


def shared_prefix(evidence: Evidence, source: Source, path: str, *, sample: bool) -> Shared:
    """The Records that the file and the Source's current generation both begin with."""
    runs = evidence.runs(source.generation_id)
    share = SAMPLE_BYTES / max(source.size, 1) if sample else 1
    position, tombstones, is_uncut = 0, Tombstones(evidence), source.framing in UNCUT
    while position < len(runs):
        with open_decoded(path, runs[position].start) as stream:
            for run in runs[position:]:
                if share < 1 and run not in (runs[0], runs[-1]) and random.random() > share:
                    stream.seek(run.start + run.size)
                elif is_uncut or _digest(xxh3_64(), stream, run.size) != run.checksum:
                    break
                position += 1
            else:
                break
        if not is_uncut and run is runs[-1] and _lacks_only_its_newline(path, run):
            return Shared(source.records, source.size, unterminated=True)
        shared = _record_by_record(tombstones, source, path, run)
        if shared.unterminated or shared.records < run.position + run.records:
            return shared
        position += 1
    return Shared(source.records, source.size)


def _lacks_only_its_newline(path: str, run: Run) -> bool:
    """Many files end so, and comparing their Records one by one takes several times as long."""
    if run.size < 2:
        return False
    with open_decoded(path, run.start) as stream:
        hasher = xxh3_64()
        _digest(hasher, stream, run.size - 2)
        end = stream.read(2)
    hasher.update(end + b"\n")
    # The end of the file does not count as a blank line.
    return len(end) == 1 and end != b"\n" and hasher.digest() == run.checksum


def _record_by_record(tombstones: Tombstones, source: Source, path: str, run: Run) -> Shared:
    frame, indexes = tombstones.evidence.run_frame(run)
    records, size = run.position, run.start
    with open_decoded(path, run.start) as stream:
        for index in indexes:
            found = _digest(sha256(), stream, frame.sizes[index])
            after = stream.read(1)
            if index in frame.erased:
                same = tombstones.explains_hole(source.session_id, found)
            else:
                same = found == frame.fingerprint(index)
            if not same or (after and (after != b"\n" or source.framing in UNCUT)):
                break
            records, size = records + 1, size + frame.sizes[index] + 1
            if not after:
                # The end of the file does not count as a blank line.
                is_blank = not frame.sizes[index]
                return Shared(records - 1, size - 1) if is_blank else Shared(records, size, True)
    return Shared(records, size)


def _digest(hasher: _Hash, stream: BinaryIO, size: int) -> bytes:
    while size and (piece := stream.read(min(size, FRAME_BYTES))):
        hasher.update(piece)
        size -= len(piece)
    return hasher.digest()
