"""The other writings of a Record that is forgotten. Runtimes write history again."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from tracekeep.evidence import erasure, rows
from tracekeep.evidence.files import ROWS, WHOLE
from tracekeep.evidence.store import Evidence, Source
from tracekeep.runtimes.base import Entry
from tracekeep.runtimes.decoding import recover
from tracekeep.runtimes.registry import runtimes

# Each sign is tried at many places in every later Record of the Session.
_MOST_ENTRIES_KEPT_OUT = 200


def other_versions(
    evidence: Evidence, named: dict[int, Source]
) -> tuple[set[int], set[tuple[int, bytes]]]:
    """The Records that write these again, and (Session, bytes) that any later such would hold."""
    by_session: dict[int, dict[int, Source]] = defaultdict(dict)
    for record_id, source in named.items():
        if source.session_id is not None and source.framing != WHOLE:
            by_session[source.session_id][record_id] = source
    found: set[int] = set()
    kept_out: set[tuple[int, bytes]] = set()
    for session_id, records in by_session.items():
        versions, signs = _in_session(evidence, session_id, records)
        found |= versions
        kept_out.update((session_id, sign) for sign in signs)
    return found, kept_out


def _in_session(
    evidence: Evidence, session_id: int, named: dict[int, Source]
) -> tuple[set[int], set[bytes]]:
    """A Record of many entries, such as a whole history, takes along only those it alone holds."""
    signs: set[bytes] = set()
    among_many: list[set[bytes]] = []
    for record_id, source in named.items():
        record = evidence.record(record_id) or b""
        entries = entries_in(source, record)
        if source.framing == ROWS and record:
            signs.add(rows.identity(record))
        if len(entries) == 1:
            signs |= _signs(entries[0])
        else:
            among_many += [_signs(entry[:1]) for entry in entries[-_MOST_ENTRIES_KEPT_OUT:]]
    found = set()
    for record_id, record in _records(evidence, session_id) if signs or among_many else ():
        if any(sign in record for sign in signs):
            found.add(record_id)
        elif record_id not in named:
            among_many = [each for each in among_many if not any(s in record for s in each)]
    return found, signs.union(*among_many)


def entries_in(source: Source, record: bytes) -> list[Entry]:
    runtime = runtimes().get(source.runtime)
    with suppress(RecursionError):
        if runtime is not None:
            return [entry for line in _objects(record) for entry in runtime.entries(line) if entry]
    return []


def _objects(record: bytes) -> list[dict[str, Any]]:
    try:
        return [msgspec.json.decode(record, type=dict[str, Any])]
    except ValueError:
        return recover(record)[0]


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
