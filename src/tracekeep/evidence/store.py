"""Reading the archive."""

import os
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
import zstandard

from tracekeep.compression import decompress
from tracekeep.database import open_store
from tracekeep.errors import NotFoundError, StoreError
from tracekeep.evidence.frames import FINGERPRINT_BYTES, Splice, unpack
from tracekeep.evidence.schema import FORMAT
from tracekeep.folder import EVIDENCE_FILE

PRESENT, GONE, REPLACED = 0, 1, 2


class Source(NamedTuple):
    """A Source and its current generation."""

    source_id: int
    runtime: str
    session_id: int | None
    key: str | None
    kind: str
    framing: str
    name: str
    started_at: int | None
    revision: int
    generation_id: int
    records: int
    size: int
    erasures: int


class Place(NamedTuple):
    """A path that holds a Source, or did."""

    path: str
    place: str | None
    records: int
    missing: int


class Run(NamedTuple):
    position: int
    start: int
    size: int
    first_record_id: int
    records: int
    checksum: bytes | None


class StoredFrame(NamedTuple):
    first_record_id: int
    source_id: int
    sizes: list[int]
    erased: list[int]
    splices: list[Splice]
    fingerprints: bytes

    def fingerprint(self, index: int) -> bytes:
        return self.fingerprints[index * FINGERPRINT_BYTES : (index + 1) * FINGERPRINT_BYTES]

    def extents(self) -> list[tuple[int, int]]:
        """Where each Record lies in the frame's bytes. An erased one is empty there."""
        extents, start, erased = [], 0, set(self.erased)
        for index, size in enumerate(self.sizes):
            end = start if index in erased else start + size
            extents.append((start, end))
            start = end + 1
        return extents


_SOURCES = """
SELECT source_id, sources.runtime, session_id, key, kind, framing, name, started_at, revision,
       generation_id, records, size, erasures
FROM sources JOIN generations USING (generation_id, source_id) LEFT JOIN sessions USING (session_id)
"""


class Evidence:
    """An open `evidence.db`."""

    def __init__(self, folder: Path, *, write: bool = False, name: str = EVIDENCE_FILE) -> None:
        self.path = folder / name
        self.db = open_store(self.path, FORMAT, write=write)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.db.close(force=True)

    def state(self) -> tuple[str, int]:
        """The store's id and its revision."""
        found: tuple[str, int] = self.db.execute("SELECT store_id, revision FROM store").get
        return found

    def sources(self, where: str = "1", *bindings: Any) -> list[Source]:
        return list(map(Source._make, self.db.execute(f"{_SOURCES} WHERE {where}", bindings)))

    def places(self, source_id: int) -> list[Place]:
        """The Source's paths, the one that best stands for it first."""
        rows = self.db.execute(
            "SELECT path, place, records, missing FROM paths WHERE source_id = ?"
            " ORDER BY missing, records DESC, CAST(path AS TEXT) LIKE '%.zst', place IS NULL, path",
            (source_id,),
        )
        return [
            Place(os.fsdecode(path), place and os.fsdecode(place), records, missing)
            for path, place, records, missing in rows
        ]

    def roots(self) -> list[str]:
        return [os.fsdecode(path) for (path,) in self.db.execute("SELECT path FROM roots")]

    def runs(self, generation_id: int, from_position: int = 0) -> list[Run]:
        """The generation's runs, from the one that holds that position."""
        rows = self.db.execute(
            "SELECT position, start, size, first_record_id, records, checksum FROM runs"
            " WHERE generation_id = ?1 AND position + records > ?2 AND position >= (SELECT"
            " max(position) FROM runs WHERE generation_id = ?1 AND position <= ?2)"
            " ORDER BY position",
            (generation_id, from_position),
        )
        return list(map(Run._make, rows))

    def frame(self, record_id: int) -> StoredFrame:
        """The frame that holds a Record, without its bytes."""
        row = self.db.execute(
            "SELECT first_record_id, source_id, sizes, erased, splices, fingerprints FROM frames"
            " WHERE first_record_id <= ? ORDER BY first_record_id DESC LIMIT 1",
            (record_id,),
        ).fetchone()
        if row is not None:
            first, source_id, *lists, fingerprints = row
            sizes, erased, splices = (msgspec.msgpack.decode(each or b"\x90") for each in lists)
            if record_id < first + len(sizes):
                return StoredFrame(first, source_id, sizes, erased, splices, fingerprints)
        raise NotFoundError(f"there is no Record {record_id}")

    def fingerprints(self, generation_id: int) -> Iterator[bytes]:
        for run in self.runs(generation_id):
            frame = self.frame(run.first_record_id)
            first = run.first_record_id - frame.first_record_id
            yield from map(frame.fingerprint, range(first, first + run.records))

    def pieces(self, frame: StoredFrame) -> Iterator[bytes]:
        """The frame's bytes, in pieces of bounded size."""
        data = self.db.execute(
            "SELECT data FROM frames WHERE first_record_id = ?", (frame.first_record_id,)
        ).get
        try:
            yield from unpack(data, frame.splices, self.large_value)
        except zstandard.ZstdError as error:
            raise self.damaged(frame.first_record_id) from error

    def large_value(self, digest: bytes) -> bytes:
        data = self.db.execute("SELECT data FROM large_values WHERE digest = ?", (digest,)).get
        return data or b""  # Nothing decodes as nothing, which is then reported as damage.

    def content(self, frame: StoredFrame) -> bytes | bytearray:
        if not frame.splices:
            return next(self.pieces(frame))
        whole = bytearray()
        for piece in self.pieces(frame):
            whole += piece
        return whole

    def record(self, record_id: int) -> bytes | None:
        """A Record's bytes, checked against its fingerprint; None if it was erased."""
        frame = self.frame(record_id)
        index = record_id - frame.first_record_id
        if index in frame.erased:
            return None
        start, end = frame.extents()[index]
        content = bytes(memoryview(self.content(frame))[start:end])
        if sha256(content).digest() != frame.fingerprint(index):
            raise self.damaged(record_id)
        return content

    def tail(self, generation_id: int) -> bytes:
        tail = self.db.execute(
            "SELECT tail FROM generations WHERE generation_id = ?", (generation_id,)
        ).get
        return decompress(tail) if tail else b""

    def is_tombstoned(self, fingerprint: bytes, session_id: int | None) -> bool:
        query = "SELECT count(*) FROM tombstones WHERE fingerprint = ? AND session_id IN (0, ?)"
        return bool(self.db.execute(query, (fingerprint, session_id)).get)

    def damaged(self, record_id: int) -> StoreError:
        return StoreError(
            f"{self.path} is damaged: Record {record_id} does not match its fingerprint"
        )
