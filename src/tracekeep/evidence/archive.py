"""Writing to the archive: Sources, generations and frames. The caller holds the transaction."""

import os
import time
from bisect import bisect_left
from codecs import BOM_UTF8
from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import NamedTuple

import msgspec

from tracekeep.compression import compress
from tracekeep.evidence import seals
from tracekeep.evidence.erased_texts import erased_texts
from tracekeep.evidence.files import WHOLE, Ending, Piece
from tracekeep.evidence.frames import FINGERPRINT_BYTES, SALT_BYTES, Frame, Value, repack
from tracekeep.evidence.store import Evidence, Source, StoredFrame

# A shorter start could be any line's.
_SHORTEST_START = 8


class Label(NamedTuple):
    """Whose a file is."""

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


def _begins_with(content: bytes | bytearray, size: int, digest: bytes) -> bool:
    return sha256(content.removeprefix(BOM_UTF8)[:size]).digest() == digest


class Archive:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.db = evidence.db
        self.records_added = 0
        self.bytes_added = 0
        self.records_mended = 0
        self._tombstones = {
            found for (found,) in self.db.execute("SELECT fingerprint FROM tombstones")
        }

    def session(self, label: Label) -> tuple[int | None, bool]:
        """The id of the label's Session, made if need be, and whether that was forgotten."""
        if label.key is None:
            return None, False
        row = self.db.execute(
            "SELECT session_id, forgotten_at FROM sessions WHERE runtime = ? AND key = ?", label[:2]
        ).fetchone()
        if row is not None:
            return row[0], row[1] is not None
        self.db.execute("INSERT INTO sessions (runtime, key) VALUES (?, ?)", label[:2])
        return self.db.last_insert_rowid(), False

    def next_revision(self) -> int:
        revision: int = self.db.execute(
            "UPDATE store SET revision = revision + 1 RETURNING revision"
        ).get
        return revision

    def touch(self, source_id: int) -> None:
        """Have the index look at the Source again."""
        self.db.execute(
            "UPDATE sources SET revision = ? WHERE source_id = ?", (self.next_revision(), source_id)
        )

    def candidates(self, label: Label, session_id: int | None) -> list[Source]:
        """The Sources that a file with this label may be a copy of."""
        by_name = session_id is None or label.framing == WHOLE
        return self.evidence.sources(
            f"session_id IS ?1 AND {'name = ?2' if by_name else '?2 NOT NULL'}"
            " AND sources.runtime = ?3 AND kind = ?4 ORDER BY records DESC",
            session_id, label.name, label.runtime, label.kind,
        )  # fmt: skip

    def add_source(self, label: Label, session_id: int | None, origin: str = "") -> Source:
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
        self.db.execute(
            "INSERT INTO generations (source_id, number, captured_at, records, size)"
            " SELECT ?1, coalesce(max(number), 0) + 1, ?2, ?3, ?4 FROM generations"
            " WHERE source_id = ?1",
            (source.source_id, now_ms(), records, size),
        )
        generation_id = self.db.last_insert_rowid()
        if records:
            self.db.execute(
                "INSERT INTO runs SELECT :new, position, start, min(size, :size - start),"
                " first_record_id, min(records, :records - position),"
                " iif(position + records <= :records, checksum, NULL)"
                " FROM runs WHERE generation_id = :old AND position < :records",
                {
                    "new": generation_id,
                    "old": source.generation_id,
                    "records": records,
                    "size": size,
                },
            )
        self.db.execute(
            "UPDATE sources SET generation_id = ? WHERE source_id = ?",
            (generation_id, source.source_id),
        )
        return source._replace(generation_id=generation_id, records=records, size=size, erasures=0)

    def append(self, source: Source, pieces: Iterable[Piece]) -> Source:
        """Add to the current generation. If reading fails, what came before it is kept."""
        records, size, ending = source.records, source.size, Ending()
        try:
            for piece in pieces:
                if isinstance(piece, Value):
                    self.store_value(piece)
                elif isinstance(piece, Frame):
                    size += self._add_frame(source, piece, records, size)
                    records += len(piece.sizes)
                else:
                    ending = piece
        finally:
            if self.db.in_transaction:  # A full disk has rolled it back already.
                self.end(source._replace(records=records, size=size), ending)
        return source._replace(records=records, size=size)

    def end(self, source: Source, ending: Ending) -> None:
        tail = ending.tail
        if tail and self._tombstones:
            starts = self._erased_starts(
                source.session_id, range(source.records, source.records + 1)
            )
            erased = any(_begins_with(tail, size, digest) for _, size, digest in starts)
            for text in erased_texts(self.db, source.session_id):
                erased |= next(text.offsets_in(tail), None) is not None
            if erased or self.evidence.is_tombstoned(sha256(tail).digest(), source.session_id):
                tail = b""
        self.db.execute(
            "UPDATE generations SET records = ?, size = ?, unterminated = ?, tail = ?"
            " WHERE generation_id = ?",
            (source.records, source.size, ending.unterminated, compress(tail) if tail else None,
             source.generation_id),
        )  # fmt: skip

    def store_value(self, value: Value) -> None:
        # The one that is there may be damaged, and must not spoil a new Record.
        self.db.execute(
            "INSERT INTO large_values VALUES (?1, ?2)"
            " ON CONFLICT DO UPDATE SET data = ?2 WHERE data != ?2",
            value,
        )

    def _add_frame(self, source: Source, frame: Frame, position: int, start: int) -> int:
        count = len(frame.sizes)
        size = sum(frame.sizes) + count
        first = self.db.execute(
            "UPDATE store SET next_record_id = next_record_id + ?1 RETURNING next_record_id - ?1",
            (count,),
        ).get
        self.db.execute(
            "INSERT INTO frames VALUES (?, ?, ?, ?, ?, ?, ?, NULL, ?, ?)",
            (first, source.source_id, *map(listed, (frame.sizes, frame.erased, frame.splices)),
             frame.fingerprints, os.urandom(SALT_BYTES * count), listed(frame.lost), frame.data),
        )  # fmt: skip
        self.db.execute(
            "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?)",
            (source.generation_id, position, start, size, first, count, frame.checksum),
        )
        if frame.erased:
            self._note_erasure(first, frame.erased)
        if self._tombstones:
            self.erase_again(self.evidence.frame(first), source.session_id, position)
        self.records_added += count
        self.bytes_added += size
        return size

    # Erasing

    def needs_scrubbing(self) -> None:
        """Note that free pages and logs may hold erased bytes, until the stores are rewritten."""
        self.db.execute("UPDATE store SET unscrubbed = 1")

    def add_tombstone(self, fingerprint: bytes, session_id: int | None) -> None:
        self.db.execute(
            "INSERT OR IGNORE INTO tombstones VALUES (?, ?)", (fingerprint, session_id or 0)
        )
        self._tombstones.add(fingerprint)

    def add_erased_start(self, content: bytes, session_id: int | None, position: int) -> None:
        start = content.removeprefix(BOM_UTF8).rstrip()
        if len(start) >= _SHORTEST_START:
            row = (session_id or 0, position, len(start), sha256(start).digest())
            self.db.execute("INSERT OR IGNORE INTO erased_starts VALUES (?, ?, ?, ?)", row)

    def _erased_starts(
        self, session_id: int | None, positions: range
    ) -> list[tuple[int, int, bytes]]:
        query = """SELECT position, size, digest FROM erased_starts
            WHERE session_id = ? AND position BETWEEN ? AND ?"""
        return list(self.db.execute(query, (session_id or 0, positions[0], positions[-1])))

    def erase_again(self, frame: StoredFrame, session_id: int | None, position: int) -> None:
        """Drop what was forgotten from a frame that has just been added at `position`."""
        starts = self._erased_starts(session_id, range(position, position + len(frame.sizes)))
        texts = erased_texts(self.db, session_id)
        content = self.evidence.content(frame) if starts or texts else b""
        ends = [end for _, end in frame.extents()] if texts else []
        for offset in (offset for text in texts for offset in text.offsets_in(content)):
            self.add_tombstone(frame.fingerprint(bisect_left(ends, offset)), session_id)
        for at, size, digest in starts:
            if _begins_with(content[slice(*frame.extents()[at - position])], size, digest):
                self.add_tombstone(frame.fingerprint(at - position), session_id)
        doomed = [
            index
            for index, fingerprint in enumerate(map(frame.fingerprint, range(len(frame.sizes))))
            if fingerprint in self._tombstones
            and self.evidence.is_tombstoned(fingerprint, session_id)
        ]
        if doomed:
            self.erase(frame, doomed)

    def erase(self, frame: StoredFrame, indexes: list[int]) -> None:
        erased = sorted({*frame.erased, *indexes})
        content = self.evidence.content(frame) if len(erased) < len(frame.sizes) else b""
        values, packed = repack(content, frame.extents(), set(erased))
        for value in values:
            self.store_value(value)
        first = frame.first_record_id
        commitments, salts = (
            seals.commitments_of(self.evidence, first),
            seals.salts_of(self.evidence, first),
        )
        fingerprints = list(map(frame.fingerprint, range(len(salts))))
        for index in erased:
            salts[index], fingerprints[index] = bytes(SALT_BYTES), bytes(FINGERPRINT_BYTES)
        kept = msgspec.msgpack.encode({index: commitments[index] for index in erased})
        self.db.execute(
            "UPDATE frames SET erased = ?, splices = ?, fingerprints = ?, salts = ?, kept = ?,"
            " lost = ?, data = ? WHERE first_record_id = ?",
            (listed(erased), listed(packed.splices), b"".join(fingerprints), b"".join(salts),
             kept, listed(sorted(set(frame.lost) - set(erased))), packed.data, first),
        )  # fmt: skip
        self._note_erasure(first, indexes)
        self.db.execute(
            "UPDATE generations SET erasures = erasures + 1 WHERE source_id = :source;"
            "UPDATE runs SET checksum = NULL WHERE generation_id IN (SELECT generation_id FROM"
            " generations WHERE source_id = :source)"
            " AND first_record_id - :first BETWEEN 0 AND :last",
            {
                "source": frame.source_id,
                "first": frame.first_record_id,
                "last": len(frame.sizes) - 1,
            },
        )
        self.touch(frame.source_id)
        self.needs_scrubbing()
        if frame.splices:
            self.drop_unused_values({digest for _, digest in frame.splices})

    def _note_erasure(self, first_record_id: int, indexes: Sequence[int]) -> None:
        record_ids = [first_record_id + index for index in indexes]
        seals.note(self.evidence, seals.FORGOTTEN, {"record_ids": record_ids})

    def drop_unused_values(self, digests: set[bytes]) -> None:
        for (splices,) in self.db.execute("SELECT splices FROM frames WHERE splices IS NOT NULL"):
            digests.difference_update(digest for _, digest in msgspec.msgpack.decode(splices))
        self.db.executemany("DELETE FROM large_values WHERE digest = ?", [(d,) for d in digests])
