"""The tombstone of a Session that may go on: it knows the lines that the Session has now."""

import json

from tracekeep.evidence import erasure
from tracekeep.evidence.archive import now_ms
from tracekeep.evidence.files import LINES, MAX_RECORD_BYTES, WHOLE
from tracekeep.evidence.lines import mark_of_line, mark_of_member, mark_of_name
from tracekeep.evidence.store import Evidence, Source, StoredFrame
from tracekeep.evidence.tombstones import Forgotten
from tracekeep.keep.forget_versions import entries_in
from tracekeep.secrets.signs import sign_of


def tombstone_of(evidence: Evidence, sources: list[Source], directory: str | None) -> Forgotten:
    # The mark of no name keeps it from looking like a Session that was never removed.
    tombstone, has_times = Forgotten(removed_at=now_ms(), marks={mark_of_name("")}), False
    for source in sources:
        if source.framing == WHOLE:
            tombstone.marks.add(mark_of_name(source.name))
            continue
        for frame in erasure.frames_of(evidence, "source_id = ?", source.source_id):
            has_times |= _add_lines(tombstone, evidence, source, frame)
        for _, position, tail in erasure.tails(evidence, "source_id = ?", source.source_id):
            tombstone |= erasure.tombstone_of_line(tail, position)
    if not (has_times or tombstone.members) and all(each.framing == LINES for each in sources):
        tombstone.horizon = max((source.records for source in sources), default=0)
    for escapes in (True, False) if directory else ():
        tombstone.directory.add(sign_of(json.dumps(directory, ensure_ascii=escapes)[1:-1].encode()))
    return tombstone


def _add_lines(
    tombstone: Forgotten, evidence: Evidence, source: Source, frame: StoredFrame
) -> bool:
    """Return whether they have times."""
    unread = range(len(frame.sizes)) if frame.sizes[0] > MAX_RECORD_BYTES else frame.lost
    tombstone.fingerprints.update(map(frame.fingerprint, set(unread).difference(frame.erased)))
    if len(unread) == len(frame.sizes):
        return False
    content = bytes(evidence.content(frame))
    for record in (content[start:end] for start, end in frame.extents() if end > start):
        tombstone.marks.add(mark_of_line(record))
        for name, value in (member for entry in entries_in(source, record) for member in entry):
            tombstone.members.add(name)
            tombstone.marks.add(mark_of_member(name, value))
    return b'"timestamp"' in content
