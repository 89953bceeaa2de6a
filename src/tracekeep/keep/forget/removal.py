"""The tombstone of a Session that is removed and may be resumed."""

import json
from collections.abc import Iterator

from tracekeep.evidence import erasure
from tracekeep.evidence.archive import now_ms
from tracekeep.evidence.files import MAX_RECORD_BYTES, WHOLE
from tracekeep.evidence.old_lines import (
    hash_entries,
    hash_line,
    hash_line_at,
    hash_member,
    hash_name,
)
from tracekeep.evidence.store import Evidence, Source
from tracekeep.evidence.tombstones import Tombstone
from tracekeep.index import lineage
from tracekeep.keep.forget.plan import Plan
from tracekeep.query.sessions import Session
from tracekeep.runtimes.base import OUTPUT, Runtime
from tracekeep.runtimes.decoding import objects_in
from tracekeep.runtimes.registry import runtimes
from tracekeep.text_hash import hash_text


def tombstone_of(plan: Plan, session: Session, sources: list[Source]) -> Tombstone:
    """A tombstone that recognises the lines that these Sources have now."""
    evidence, tombstone = plan.evidence, Tombstone(removed_at=now_ms())
    runtime = runtimes().get(session.runtime) or Runtime()
    for source in sources:
        if source.framing == WHOLE:
            tombstone.lines.add(hash_name(source.name))
            continue
        records = _records(evidence, source, tombstone)
        is_untimed = source.kind in runtime.untimed_kinds
        if is_untimed and source.kind == OUTPUT:
            hashes = [hash_line_at(record, position) for position, record in records]
            tombstone.output_lines.update(hashes)
            tombstone.output_ends.update(hashes[-1:])
        else:
            _add_lines(tombstone, runtime, records)
            if is_untimed:
                tombstone.line_count = max(tombstone.line_count, source.records)
        for each in evidence.with_tails([source]):
            tail = evidence.tail(each.generation_id)
            tombstone.update(erasure.tombstone_of_line(tail, each.records))
    if directory := session.working_directory:
        spellings = {json.dumps(directory, ensure_ascii=each)[1:-1] for each in (True, False)}
        tombstone.working_directory.update(hash_text(each.encode()) for each in spellings)
    if totals := lineage.reported_totals(plan.index, session.session_id):
        tombstone.totals = tombstone.removed_at, totals
    return tombstone


def _add_lines(
    tombstone: Tombstone, runtime: Runtime, records: Iterator[tuple[int, bytes]]
) -> None:
    for _, record in records:
        tombstone.lines.update([hash_line(record), *hash_entries(record)])
        for line in objects_in(record):
            for name, value in runtime.identifiers(line):
                tombstone.id_members.add(name)
                tombstone.lines.add(hash_member(name, value))


def _records(
    evidence: Evidence, source: Source, tombstone: Tombstone
) -> Iterator[tuple[int, bytes]]:
    """Each Record with its position. The tombstone gets the fingerprints of unreadable ones."""
    for frame in evidence.frames([source]):
        unread = range(len(frame.sizes)) if frame.sizes[0] > MAX_RECORD_BYTES else frame.lost
        tombstone.fingerprints.update(map(frame.fingerprint, set(unread).difference(frame.erased)))
        if len(unread) < len(frame.sizes):
            records = enumerate(evidence.records(frame), evidence.locate(frame).position)
            yield from ((position, record) for position, record in records if record)
