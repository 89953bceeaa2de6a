"""Finding the Records that hold a text."""

from collections.abc import Callable, Iterable
from itertools import chain

from tracekeep.evidence.files import LONG_RECORD_BYTES
from tracekeep.evidence.store import Evidence, StoredFrame
from tracekeep.secrets.matching import Matcher
from tracekeep.secrets.spellings import has_parts, is_streamed, joined_parts

# The bytes of a frame, which need not be stored yet.
Pieces = Callable[[StoredFrame], Iterable[bytes]]

_OVERLAP_BYTES = 1 << 18
# How far back a streamed text is followed.
_FRAMES_BACK = 1000
_STREAMED_BYTES = 1 << 14


def records_holding(
    evidence: Evidence, matcher: Matcher, frames: Iterable[StoredFrame]
) -> set[int]:
    found = (records_in_frame(evidence, matcher, frame, evidence.pieces) for frame in frames)
    return set(chain.from_iterable(found))


def records_in_frame(
    evidence: Evidence, matcher: Matcher, frame: StoredFrame, pieces: Pieces
) -> set[int]:
    """The frame's Records that hold a text or a part of one, and earlier Records that began it."""
    if frame.sizes[0] >= LONG_RECORD_BYTES and len(frame.sizes) == 1:
        return {frame.first_record_id} if is_in_pieces(matcher, pieces(frame)) else set()
    content, found = b"".join(pieces(frame)), set()
    if matcher.is_in(content):
        records = enumerate(frame.split(content), frame.first_record_id)
        found = {record_id for record_id, each in records if matcher.is_in(each)}
    if parts := _parts(frame, content):
        if is_streamed(content):
            parts = _streamed_before(evidence, frame) + parts
        found |= {parts[index][0] for index in matcher.among([text for _, text in parts])}
    return found


def is_in_pieces(matcher: Matcher, pieces: Iterable[bytes]) -> bool:
    before = b""
    for piece in pieces:
        if matcher.is_in(both := before + piece):
            return True
        before = both[-_OVERLAP_BYTES:]
    return False


def _parts(frame: StoredFrame, content: bytes) -> list[tuple[int, bytes]]:
    records = enumerate(frame.split(content), frame.first_record_id) if has_parts(content) else ()
    return [(record_id, text) for record_id, each in records if (text := joined_parts(each))]


def _streamed_before(evidence: Evidence, frame: StoredFrame) -> list[tuple[int, bytes]]:
    query = "SELECT first_record_id FROM frames WHERE source_id = ? AND first_record_id < ?"
    bindings = frame.source_id, frame.first_record_id, _FRAMES_BACK
    parts: list[tuple[int, bytes]] = []
    for (first,) in list(evidence.db.execute(f"{query} ORDER BY 1 DESC LIMIT ?", bindings)):
        earlier = evidence.frame(first)
        if earlier.sizes[0] >= LONG_RECORD_BYTES:
            break
        parts[:0] = found = _parts(earlier, bytes(evidence.content(earlier)))
        if not found or sum(len(text) for _, text in parts) >= _STREAMED_BYTES:
            break
    return parts
