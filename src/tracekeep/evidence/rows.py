"""Capturing a Session that lives in a database, as a log of its rows' versions.

A Record is `{"table", "id", "changed", "row"}`. One without a `row` says that the row was deleted.
"""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from tracekeep.evidence.capture import (
    APPENDED,
    COPY,
    FORGOTTEN,
    NEW,
    UNCHANGED,
    Capture,
    Sighting,
)
from tracekeep.evidence.files import ROWS, cut_records
from tracekeep.evidence.generations import records_of
from tracekeep.evidence.store import Evidence, Source

if TYPE_CHECKING:
    from tracekeep.evidence.gate import Gate


class Row(NamedTuple):
    table: str
    id: str
    record: bytes


class _Version(msgspec.Struct, gc=False):
    table: str
    id: str
    changed: float = 0


_decode = msgspec.json.Decoder(_Version).decode


def _version(record: bytes) -> tuple[_Version, bool]:
    """What stands before the row, which may be damaged, and whether there is a row."""
    head, has_row, _ = record.partition(b',"row":')
    return _decode(head + b"}" if has_row else head), bool(has_row)


def identity(record: bytes) -> bytes:
    """How every version of the row begins."""
    version = _version(record)[0]
    return msgspec.json.encode({"table": version.table, "id": version.id})[:-1]


def is_deletion(record: bytes) -> bool:
    return not _version(record)[1]


def capture_rows(capture: Capture, seen: Sighting, rows: Iterable[Row], changed: float) -> str:
    """Add the rows that differ from the log, and say what the Session was.

    `changed` is when the last of them changed.
    """
    archive = capture.archive
    session_id, forgotten = archive.session(seen.label)
    known = capture.known(seen.path)
    if forgotten:
        capture.note(seen.path, seen.signature)
        return UNCHANGED if known and known.signature == seen.signature else FORGOTTEN
    logs = [each for each in archive.candidates(seen.label, session_id) if each.framing == ROWS]
    logs.sort(key=lambda each: known is None or each.source_id != known.source_id)
    gates = archive.gates(session_id, ROWS, seen.label.name)
    if not logs and any(gate.forgotten.marks for gate in gates):
        rows = (row for row in rows if not _was_forgotten(gates, row.record))
        if (first := next(rows, None)) is None:
            capture.note(seen.path, seen.signature)
            return UNCHANGED
        rows = chain([first], rows)
    source = logs[0] if logs else archive.add_source(seen.label, session_id)
    log = _Log(capture.evidence, source, gates)
    # An old copy of the database may add rows that were never seen, and must undo nothing.
    current = changed >= log.changed or (known is not None and known.records == source.records)
    if not logs:  # So that the Source has a path even if reading fails.
        capture.place(seen._replace(signature=f"{seen.signature} unread"), source, 0)
    try:
        grown = archive.append(source, cut_records(log.differences(rows, current)))
    except OSError:
        archive.touch(source.source_id)
        raise
    if not logs:
        result = NEW
    elif grown.records > source.records:
        result = APPENDED
    else:
        result = COPY if known is None else UNCHANGED
    records = grown.records if current else 0
    if result != UNCHANGED or known != (source.source_id, records, seen.signature):
        capture.place(seen, grown, records)
    return result


def _was_forgotten(gates: "list[Gate]", record: bytes) -> bool:
    return any(gate.is_old(record, 0) or gate.knows(sha256(record).digest(), 0) for gate in gates)


class _Log:
    def __init__(self, evidence: Evidence, source: Source, gates: "list[Gate]") -> None:
        self.gates = gates
        # (table, id) -> the fingerprint of its latest version, or None if it was deleted.
        self.latest: dict[tuple[str, str], bytes | None] = {}
        self.changed = 0.0
        for fingerprint, record in records_of(evidence, source.generation_id, partial=True):
            if record is None:
                continue
            version, has_row = _version(record)
            self.latest[version.table, version.id] = fingerprint if has_row else None
            self.changed = max(self.changed, version.changed)

    def differences(self, rows: Iterable[Row], current: bool) -> Iterator[bytes]:
        unseen = self.latest
        for table, row_id, record in rows:
            if (table, row_id) in unseen:
                latest = unseen.pop((table, row_id))
                if not current or latest == sha256(record).digest():
                    continue
            if not _was_forgotten(self.gates, record):
                yield record
        for (table, row_id), latest in unseen.items():
            if current and latest is not None:
                yield msgspec.json.encode({"table": table, "id": row_id})
