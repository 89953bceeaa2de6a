"""The other writings of a Record that is forgotten. Runtimes write history again."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from tracekeep.evidence import erasure, rows
from tracekeep.evidence.files import ROWS, WHOLE
from tracekeep.evidence.store import Evidence, Source
from tracekeep.runtimes.base import Entry
from tracekeep.runtimes.decoding import recover
from tracekeep.runtimes.registry import runtimes


def other_versions(
    evidence: Evidence, named: dict[int, Source]
) -> tuple[set[int], set[tuple[int, bytes]]]:
    """The Records that write these again, and (Session, bytes) that any later such would hold.

    A Record of many entries, such as a whole history, takes along only those that it alone holds.
    """
    by_session: dict[int, dict[int, Source]] = defaultdict(dict)
    for record_id, source in named.items():
        if source.session_id is not None and source.framing != WHOLE:
            by_session[source.session_id][record_id] = source
    found: set[int] = set()
    kept_out: set[tuple[int, bytes]] = set()
    for session_id, records in by_session.items():
        alone: set[bytes] = set()
        among_others: list[set[bytes]] = []
        for record_id, source in records.items():
            entries = _entries(source, evidence.record(record_id) or b"")
            if len(entries) == 1:
                alone |= entries[0]
            else:
                among_others += entries
        for record_id, record in _records(evidence, session_id) if alone or among_others else ():
            if any(sign in record for sign in alone):
                found.add(record_id)
            elif record_id not in records:
                among_others = [e for e in among_others if not any(s in record for s in e)]
        kept_out.update((session_id, sign) for sign in alone.union(*among_others))
    return found, kept_out


def _entries(source: Source, record: bytes) -> list[set[bytes]]:
    """For each entry of history in the Record: the bytes by which it is known."""
    runtime, entries = runtimes().get(source.runtime), []
    with suppress(RecursionError):
        lines = recover(record)[0] if runtime else []
        entries = [_signs(e) for line in lines if runtime for e in runtime.entries(line) if e]
    if source.framing == ROWS and record:
        return [{rows.identity(record)}.union(*entries)]
    return entries


def _signs(entry: Entry) -> set[bytes]:
    return {
        f'"{name}":{space}{json.dumps(value, ensure_ascii=escaped)}'.encode()
        for name, value in entry
        for space in ("", " ")
        for escaped in (False, True)
    }


def _records(evidence: Evidence, session_id: int) -> Iterator[tuple[int, bytes]]:
    for frame in erasure.frames_of(evidence, "session_id = ? AND framing != 'whole'", session_id):
        content = evidence.content(frame)
        for index, (start, end) in enumerate(frame.extents()):
            yield frame.first_record_id + index, bytes(content[start:end])
