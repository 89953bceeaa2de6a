"""Writing to the archive: Sources, generations and frames. The caller holds the transaction."""

from __future__ import annotations

import io
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from tracekeep.compression import compress
from tracekeep.database import rewrite
from tracekeep.evidence import journal, seals
from tracekeep.evidence.files import DOCUMENT, WHOLE, Ending, Piece, cut
from tracekeep.evidence.frames import ERASED_FINGERPRINT, SALT_BYTES, Frame, Value, repack, unpack
from tracekeep.evidence.redaction import redact
from tracekeep.evidence.store import Evidence, Source, StoredFrame
from tracekeep.evidence.tombstones import OLD, OURS, SESSION, Tombstones
from tracekeep.folder import printable

if TYPE_CHECKING:
    from tracekeep.evidence.record_filter import RecordFilter

# Large values wait until their frame has been filtered. Beyond this they are stored first.
_WAITING_BYTES = 32 << 20


class Label(NamedTuple):
    """What a file is: its runtime, its Session's key, and its part in that Session."""

    runtime: str
    key: str | None
    kind: str
    framing: str
    name: str
    started_at: int | None


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def listed(values: Sequence[object]) -> bytes | None:
    return msgspec.msgpack.encode(values) if values else None


def _without(frame: StoredFrame, erased: set[int]) -> bytes:
    """The frame's fingerprints, with zeros for the erased Records."""
    indexes = range(len(frame.sizes))
    return b"".join(ERASED_FINGERPRINT if i in erased else frame.fingerprint(i) for i in indexes)


class Archive:
    """With an `origin`, what is written is filtered by that origin's tombstones as well as ours."""

    def __init__(self, evidence: Evidence, origin: str = OURS) -> None:
        self.evidence = evidence
        self.db, self.origin = evidence.db, origin
        self.records_added = 0
        self.bytes_added = 0
        self.records_mended = 0
        # How many lines were kept out, by their reasons.
        self.kept_out: Counter[str] = Counter()
        self.tombstones = Tombstones(evidence)
        self.theirs = Tombstones(evidence, origin) if origin != OURS else self.tombstones
        self._filters: tuple[tuple[int | None, str, str], list[RecordFilter]] | None = None
        self._waiting: dict[bytes, bytes] = {}

    def redact(self, path: str) -> str:
        """The path or name as it may be stored."""
        for tombstones in self._in_force():
            if secrets := tombstones.secrets():
                path = redact(path, secrets)
        return path

    def stored(self, path: str) -> bytes:
        """The path as a column holds it."""
        return os.fsencode(self.redact(path))

    def _in_force(self) -> Iterator[Tombstones]:
        return filter(None, dict.fromkeys((self.tombstones, self.theirs)))

    def session(self, runtime: str, key: str | None) -> int | None:
        """The id of the Session with this key, made if need be."""
        if key is None:
            return None
        name = runtime, self.redact(key)
        query = "SELECT session_id FROM sessions WHERE runtime = ? AND key = ?"
        found: int | None = self.db.execute(query, name).get
        if found is None and self.origin != OURS and self.theirs.secrets():
            found = self._sessions_as_redacted.get(name)
        if found is None:
            self.db.execute("INSERT INTO sessions (runtime, key) VALUES (?, ?)", name)
        return found or self.db.last_insert_rowid()

    def has_session(self, runtime: str, key: str) -> bool:
        """Also if it was forgotten."""
        query = "SELECT 1 FROM sessions WHERE runtime = ? AND key = ?"
        return bool(self.db.execute(query, (runtime, self.redact(printable(key)))).get)

    def tie(self, source: Source, session_id: int | None, started_at: int | None) -> Source:
        """Give a Source to the Session that has turned out to be its own."""
        query = "UPDATE sources SET session_id = ?, started_at = ? WHERE source_id = ?"
        self.db.execute(query, (session_id, started_at, source.source_id))
        self.touch(source.source_id)
        return source._replace(session_id=session_id)

    def add_root(self, path: str) -> None:
        self.db.execute("INSERT OR IGNORE INTO roots VALUES (?)", (self.stored(path),))

    def remove_root(self, path: str) -> None:
        self.db.execute("DELETE FROM roots WHERE path = ?", (self.stored(path),))

    @cached_property
    def _sessions_as_redacted(self) -> dict[tuple[str, str], int]:
        """A Session that others hold keeps its key here, though the origin has redacted that."""
        rows = self.db.execute("SELECT session_id, runtime, key FROM sessions")
        return {(runtime, self.redact(key)): session_id for session_id, runtime, key in rows}

    def next_revision(self) -> int:
        # RETURNING would make a temporary table, which costs more than a second statement.
        query = "UPDATE store SET revision = revision + 1; SELECT revision FROM store"
        return int(self.db.execute(query).get)

    def set_next_record_id(self, record_id: int) -> None:
        self.db.execute("UPDATE store SET next_record_id = ?", (record_id,))

    def touch(self, source_id: int) -> None:
        """Have the index look at the Source again."""
        query = "UPDATE sources SET revision = ? WHERE source_id = ?"
        self.db.execute(query, (self.next_revision(), source_id))

    def read_again(self, source_id: int) -> None:
        """Have the index read the Source from its start, and keep nothing that it had of it."""
        query = "UPDATE generations SET erasures = erasures + 1 WHERE source_id = ?"
        self.db.execute(query, (source_id,))
        self.touch(source_id)

    def candidates(self, label: Label, session_id: int | None) -> list[Source]:
        """The Sources that a file with this label may be a copy of."""
        by_name = session_id is None or label.framing == WHOLE
        where = f"""session_id IS ?1 AND {"name = ?2" if by_name else "?2 NOT NULL"}
            AND sources.runtime = ?3 AND kind = ?4 ORDER BY records DESC"""
        name = self.redact(label.name)
        return self.evidence.sources(where, session_id, name, label.runtime, label.kind)

    def add_source(self, label: Label, session_id: int | None, origin: str = "") -> Source:
        label = label._replace(name=self.redact(label.name))
        revision, origin = self.next_revision(), origin or self.evidence.origin
        self.db.execute(
            "INSERT INTO sources VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL, ?, ?)",
            (label.runtime, session_id, *label[2:], revision, origin),
        )
        source_id = self.db.last_insert_rowid()
        source = Source(
            source_id, label.runtime, session_id, *label[1:], revision, 0, 0, 0, 0, origin
        )
        return self.add_generation(source, 0, 0)

    def add_generation(self, source: Source, records: int, size: int) -> Source:
        """Start a generation with the first Records of the current one, and make it current."""
        query = "SELECT max(number) FROM generations WHERE source_id = ?"
        last = self.db.execute(query, (source.source_id,)).get
        self.db.execute(
            "INSERT INTO generations (source_id, number, captured_at, records, size)"
            " VALUES (?, ?, ?, ?, ?)",
            (source.source_id, (last or 0) + 1, now_ms(), records, size),
        )
        generation_id, old = self.db.last_insert_rowid(), source.generation_id
        if records:
            self.db.execute(
                "INSERT INTO runs SELECT :new, position, start, min(size, :size - start),"
                " first_record_id, min(records, :records - position),"
                " iif(position + records <= :records, checksum, NULL)"
                " FROM runs WHERE generation_id = :old AND position < :records",
                {"new": generation_id, "old": old, "records": records, "size": size},
            )
        self.make_current(source.source_id, generation_id)
        return source._replace(generation_id=generation_id, records=records, size=size, erasures=0)

    def make_current(self, source_id: int, generation_id: int) -> None:
        query = "UPDATE sources SET generation_id = ? WHERE source_id = ?"
        self.db.execute(query, (generation_id, source_id))

    def append(self, source: Source, pieces: Iterable[Piece]) -> Source:
        """Add to the current generation. If reading fails, what came before it is kept."""
        records, size, ending = source.records, source.size, Ending()
        filters, waiting = self.filters(source), 0
        try:
            for piece in pieces:
                if isinstance(piece, Value):
                    waiting += len(piece.data)
                    if filters and waiting < _WAITING_BYTES:
                        self._waiting[piece.digest] = piece.data
                    else:
                        self.store_values([piece])
                elif isinstance(piece, Frame):
                    frame = self._filtered(source, piece, records) if filters else piece
                    size += self._add_frame(source, frame, records, size)
                    if waiting >= _WAITING_BYTES and frame.splices != piece.splices:
                        self.drop_unused_values({digest for _, digest in piece.splices})
                        self.request_scrub()
                    records, waiting = records + len(frame.sizes), 0
                else:
                    ending = piece
        finally:
            self._waiting.clear()
            if self.db.in_transaction:  # A full disk has rolled it back already.
                self.end(source._replace(records=records, size=size), ending)
        return source._replace(records=records, size=size)

    def end(self, source: Source, ending: Ending) -> None:
        tail = ending.tail
        for each in self.filters(source):
            if tail and (reason := each.excludes_tail(tail, source.records)):
                self.kept_out[reason] += 1
                tail = b""
            if each.tombstone.is_resumable:  # Half a line may be an old one.
                tail = b""
            if each.working_directory:
                self.note_directory(source.session_id, each.working_directory)
        packed = compress(tail) if tail else None
        self.db.execute(
            "UPDATE generations SET records = ?, size = ?, unterminated = ?, tail = ?"
            " WHERE generation_id = ?",
            (source.records, source.size, ending.unterminated, packed, source.generation_id),
        )

    def note_directory(self, session_id: int | None, directory: str) -> None:
        query = "UPDATE sessions SET working_directory = ? WHERE session_id = ?"
        self.db.execute(query, (printable(self.redact(directory)), session_id))

    def store_values(self, values: Iterable[Value]) -> None:
        # One that is there may be damaged, and must not spoil a new Record.
        update = "ON CONFLICT DO UPDATE SET data = ?2 WHERE data != ?2"
        self.db.executemany(f"INSERT INTO large_values VALUES (?1, ?2) {update}", values)

    def _add_frame(self, source: Source, frame: Frame, position: int, start: int) -> int:
        count = len(frame.sizes)
        size = sum(frame.sizes) + count
        first = self.db.execute("SELECT next_record_id FROM store").get
        self.set_next_record_id(first + count)
        lists = map(listed, (frame.sizes, frame.erased, frame.splices, frame.lost))
        salts = os.urandom(SALT_BYTES * count)
        self.db.execute(
            "INSERT INTO frames VALUES (?1, ?2, ?3, ?4, ?5, ?7, ?8, NULL, ?6, ?9)",
            (first, source.source_id, *lists, frame.fingerprints, salts, frame.data),
        )
        self.db.execute(
            "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?)",
            (source.generation_id, position, start, size, first, count, frame.checksum),
        )
        if frame.erased:
            self._note_erasure(first, frame.erased)
        self.records_added += count
        self.bytes_added += size
        return size

    # Keeping out

    def filters(self, source: Source) -> list[RecordFilter]:
        """The filters for the Source's Records. There are none if nothing was forgotten."""
        return self.filters_for(source.session_id, source.framing, source.name)

    def filters_for(self, session_id: int | None, framing: str, name: str) -> list[RecordFilter]:
        key = session_id, framing, name
        if self._filters is None or self._filters[0] != key:
            self._filters = key, []
            for tombstones in self._in_force():
                from tracekeep.evidence.record_filter import RecordFilter

                made = RecordFilter(tombstones, session_id, framing, self.redact(name))
                self._filters[1].append(made)
        return self._filters[1]

    def is_resumed(self, session_id: int | None) -> bool:
        """Whether the Session was removed, so that only its new work is taken."""
        return any(each.of(session_id).is_resumable for each in self._in_force())

    def begin_alike(self, session_id: int | None, generation_id: int, new: Iterable[bytes]) -> bool:
        """Whether the generation begins with the `new` fingerprints, or they with it.

        A hole here matches only a Record that would be kept out: another origin may have made it.
        """
        for ours, theirs in zip(self.evidence.fingerprints(generation_id), new, strict=False):
            explained = (each.explains_hole(session_id, theirs) for each in self._in_force())
            is_hole = ours == ERASED_FINGERPRINT
            if theirs not in (ours, ERASED_FINGERPRINT) and not (is_hole and any(explained)):
                return False
        return True

    def keeps_all_out(self, label: Label, session_id: int | None, records: Iterable[bytes]) -> bool:
        """Whether a file has nothing but what was forgotten. If so, that counts as kept out."""
        if any(each.of(session_id).permanent for each in self._in_force()):
            self.kept_out[SESSION] += 1
            return True
        filters = self.filters_for(session_id, label.framing, label.name)
        # A file without a Session can have been forgotten whole, with its origin.
        if not (self.is_resumed(session_id) or (filters and session_id is None)):
            return False
        reasons: Counter[str] = Counter()
        for position, record in enumerate(records):
            if record.strip():
                found = (each.seen_before(record, position) for each in filters)
                reason = next(filter(None, found), None)
                if reason is None:
                    return False
                reasons[reason] += 1
        self.kept_out += reasons
        return bool(reasons) or session_id is not None

    def _filtered(self, source: Source, frame: Frame, position: int) -> Frame:
        """The frame without what was forgotten, whose bytes thus never reach the disk."""
        is_whole_document = source.framing == DOCUMENT and not (frame.erased or frame.lost)
        if is_whole_document and self.is_resumed(source.session_id):
            frame = self._with_new_messages_only(source, frame)
        first = self.evidence.header.next_record_id
        lists = frame.sizes, [*frame.erased], frame.splices, [*frame.lost]
        head = StoredFrame(first, source.source_id, *lists, frame.fingerprints)
        if excluded := self._excluded(source, head, position, frame):
            erased = sorted({*frame.erased, *excluded})
            content = b"".join(self._unpacked(frame)) if len(erased) < len(frame.sizes) else b""
            values, packed = repack(head.split(content), set(erased))
            self._waiting = dict(values)
            frame = packed._replace(
                sizes=frame.sizes,
                fingerprints=_without(head, {*erased}),
                checksum=None,
                erased=erased,
                lost=sorted(set(frame.lost) - set(erased)),
            )
        self.store_values(map(Value._make, self._waiting.items()))
        self._waiting.clear()
        return frame

    def _unpacked(self, frame: Frame) -> Iterator[bytes]:
        stored = self.evidence.large_value
        return unpack(frame.data, frame.splices, lambda key: self._waiting.get(key) or stored(key))

    def _with_new_messages_only(self, source: Source, frame: Frame) -> Frame:
        document = b"".join(self._unpacked(frame))[:-1]
        if (rest := self.without_old_messages(source, document)) == document:
            return frame
        self.kept_out[OLD] += 1
        *values, packed, _ = cut(io.BytesIO(rest), DOCUMENT)
        assert isinstance(packed, Frame)
        self._waiting = dict(each for each in values if isinstance(each, Value))
        return packed

    def without_old_messages(self, source: Source, document: bytes) -> bytes:
        for each in self.filters(source):
            document = each.without_old_messages(document) or document
        return document

    def _excluded(
        self, source: Source, head: StoredFrame, position: int, incoming: Frame | None
    ) -> list[int]:
        """The indexes of the frame's forgotten Records. Earlier parts of a secret are erased."""
        evidence, first, found = self.evidence, head.first_record_id, dict[int, str]()
        pieces = evidence.pieces if incoming is None else lambda _: self._unpacked(incoming)

        def fingerprint(record_id: int) -> bytes:
            frame = head if record_id >= first else evidence.frame(record_id)
            return frame.fingerprint(record_id - frame.first_record_id)

        for each in self.filters(source):
            if reasons := each.excluded(head, position, pieces):
                each.remember((fingerprint(record_id), why) for record_id, why in reasons.items())
                found |= reasons
        self.kept_out.update(found.values())
        for earlier, indexes in evidence.by_frame(each for each in found if each < first):
            self.erase(earlier, indexes)
        return [each - first for each in found if each >= first]

    def erase_again(self, source: Source, frame: StoredFrame, position: int) -> None:
        """Drop what was forgotten from a stored frame, whose Records begin at `position`."""
        if excluded := self._excluded(source, frame, position, None):
            self.erase(frame, excluded)

    # Erasing

    def request_scrub(self) -> None:
        """Note that free pages and logs may hold erased bytes, until the stores are rewritten."""
        self.db.execute("UPDATE store SET unscrubbed = 1")

    def end_scrubbing(self) -> None:
        self.db.execute("UPDATE store SET unscrubbed = 0")

    def scrub(self) -> None:
        """Rewrite the file without its free pages, and without all that no Record needs."""
        self.db.execute("DELETE FROM remains")  # Nobody can tell what damage has left of a Record.
        digests = self.db.execute("SELECT digest FROM large_values")
        self.drop_unused_values({digest for (digest,) in digests})
        rewrite(self.db)

    def erase(self, frame: StoredFrame, indexes: list[int]) -> None:
        erased = sorted({*frame.erased, *indexes})
        content = self.evidence.content(frame) if len(erased) < len(frame.sizes) else b""
        values, packed = repack(frame.split(content), set(erased))
        self.store_values(values)
        first = frame.first_record_id
        commitments = seals.commitments_of(self.evidence, first)
        salts = seals.salts_of(self.evidence, first)
        for index in erased:
            salts[index] = bytes(SALT_BYTES)
        kept = msgspec.msgpack.encode({index: commitments[index] for index in erased})
        lists = listed(erased), listed(packed.splices), listed(sorted({*frame.lost} - {*erased}))
        self.db.execute(
            "UPDATE frames SET erased = ?, splices = ?, lost = ?, fingerprints = ?, salts = ?,"
            " kept = ?, data = ? WHERE first_record_id = ?",
            (*lists, _without(frame, {*erased}), b"".join(salts), kept, packed.data, first),
        )
        self._note_erasure(first, indexes)
        self.db.execute(
            "UPDATE runs SET checksum = NULL WHERE generation_id IN (SELECT generation_id FROM"
            " generations WHERE source_id = ?) AND first_record_id BETWEEN ? AND ?",
            (frame.source_id, first, first + len(frame.sizes) - 1),
        )
        self.read_again(frame.source_id)
        self.request_scrub()
        if frame.splices:
            self.drop_unused_values({digest for _, digest in frame.splices})

    def _note_erasure(self, first_record_id: int, indexes: Sequence[int]) -> None:
        record_ids = [first_record_id + index for index in indexes]
        journal.add(self.evidence, journal.FORGOTTEN, {"record_ids": record_ids})

    def drop_unused_values(self, digests: set[bytes]) -> None:
        for (splices,) in self.db.execute("SELECT splices FROM frames WHERE splices IS NOT NULL"):
            digests.difference_update(digest for _, digest in msgspec.msgpack.decode(splices))
        self.db.executemany("DELETE FROM large_values WHERE digest = ?", [(d,) for d in digests])
