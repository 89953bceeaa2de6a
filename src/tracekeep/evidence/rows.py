"""Capturing a Session that lives in a database, as a log of its rows' versions.

A Record is `{"table", "id", "changed", "row"}`. One without a `row` says that the row was deleted.
"""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import NamedTuple

import msgspec

from tracekeep.evidence.archive import Archive
from tracekeep.evidence.capture import Capture, FoundFile, Outcome
from tracekeep.evidence.files import ROWS, WHOLE, cut_records
from tracekeep.evidence.generations import records_of
from tracekeep.evidence.store import PRESENT, Source


class Row(NamedTuple):
    table: str
    id: str
    record: bytes
    # If the row has BLOBs: the Record that release 0.1.0 made of it, with those as text.
    text_record: bytes | None = None

    @property
    def forms(self) -> tuple[bytes, ...]:
        """Each Record that the archive may hold for this version of the row."""
        return (self.record, self.text_record) if self.text_record else (self.record,)


class _Version(msgspec.Struct, gc=False):
    table: str
    id: str
    changed: float = 0


_decode = msgspec.json.Decoder(_Version).decode


def _version(record: bytes) -> tuple[_Version, bool]:
    """Decode only the members before the row, which may be damaged. Say whether there is a row."""
    head, has_row, _ = record.partition(b',"row":')
    return _decode(head + b"}" if has_row else head), bool(has_row)


def identity(record: bytes) -> bytes:
    """The bytes that every version of the row begins with."""
    version = _version(record)[0]
    return msgspec.json.encode({"table": version.table, "id": version.id})[:-1]


def is_deletion(record: bytes) -> bool:
    return not _version(record)[1]


def capture_rows(
    capture: Capture, seen: FoundFile, rows: Iterable[Row], changed: float, is_native: bool
) -> Outcome:
    """Add the rows that differ from the log, and return the outcome.

    `changed` is when the last of them changed, or 0 if they have no times. `is_native` says that
    the database is in its runtime's own folder.
    """
    archive = capture.archive
    session_id = archive.session(seen.label.runtime, seen.label.key)
    known = capture.known(seen.path)
    wanted = seen.label._replace(framing=WHOLE) if seen.by_name else seen.label
    logs = [each for each in archive.candidates(wanted, session_id) if each.framing == ROWS]
    logs.sort(key=lambda each: known is None or each.source_id != known.source_id)
    if not logs and archive.tombstones.of(session_id).removed_at:
        if known is not None and known.signature == seen.signature:
            return Outcome.UNCHANGED
        rows = list(rows)
        if archive.keeps_all_out(seen.label, session_id, (row.record for row in rows)):
            capture.note(seen.path, seen.signature)
            return Outcome.KEPT_OUT
    source = logs[0] if logs else archive.add_source(seen.label, session_id)
    log = _Log(archive, source)
    # An old copy of the database may add rows that were never seen, and must undo nothing.
    current = changed >= log.changed
    if current and not changed and not is_native:  # Without times, only a last copy prevails.
        others = (at for at in capture.evidence.places(source.source_id) if at.path != seen.path)
        current = not any(at.missing == PRESENT and not at.origin for at in others)
    current = current or (known is not None and known.records == source.records)
    if not logs:  # So that the Source has a path even if reading fails.
        capture.place(seen._replace(signature=f"{seen.signature} unread"), source, 0)
    try:
        grown = archive.append(source, cut_records(log.differences(rows, current)))
    except OSError:
        archive.touch(source.source_id)
        raise
    if not logs:
        result = Outcome.NEW
        archive.kept_out.update(log.left_out)
    elif grown.records > source.records:
        result = Outcome.APPENDED
    else:
        result = Outcome.COPY if known is None else Outcome.UNCHANGED
    records = grown.records if current else 0
    if result != Outcome.UNCHANGED or known != (source.source_id, records, seen.signature):
        capture.place(seen, grown, records)
    return result


class _Log:
    def __init__(self, archive: Archive, source: Source) -> None:
        evidence, self._filters = archive.evidence, archive.filters(source)
        # The reason for each forgotten row that was passed over.
        self.left_out: list[str] = []
        # (table, id) -> the fingerprint of its latest version, or None if it was deleted.
        self.latest: dict[tuple[str, str], bytes | None] = {}
        self.changed = 0.0
        logged = records_of(evidence, source.generation_id, partial=True, by_checksum=True)
        for fingerprint, record in logged:
            if record is None:
                continue
            version, has_row = _version(record)
            self.latest[version.table, version.id] = fingerprint if has_row else None
            self.changed = max(self.changed, version.changed)

    def differences(self, rows: Iterable[Row], current: bool) -> Iterator[bytes]:
        unseen = self.latest
        for row in rows:
            if (row.table, row.id) in unseen:
                latest = unseen.pop((row.table, row.id))
                if not current or latest in [sha256(form).digest() for form in row.forms]:
                    continue
            reasons = (each.seen_before(form, 0) for each in self._filters for form in row.forms)
            if reason := next(filter(None, reasons), None):
                self.left_out.append(reason)
            else:
                yield row.record
        for (table, row_id), latest in unseen.items():
            if current and latest is not None:
                yield msgspec.json.encode({"table": table, "id": row_id})
