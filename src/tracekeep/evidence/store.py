"""Reading the archive. Only this package runs SQL on it: others call its functions."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from enum import IntEnum
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple, Self

import apsw
import msgspec
import zstandard
from xxhash import xxh3_64_digest

from tracekeep.compression import decompress
from tracekeep.database import is_damage, open_store, snapshot, store_errors, transaction
from tracekeep.errors import DamagedError, NotFoundError
from tracekeep.evidence import spares, stamp
from tracekeep.evidence.frames import FINGERPRINT_BYTES, Splice, Value, unpack
from tracekeep.evidence.redaction import resolve
from tracekeep.evidence.schema import FORMAT
from tracekeep.folder import EVIDENCE_FILE, printable
from tracekeep.model.ids import native_id_of


class Presence(IntEnum):
    """Whether a Source's file is still at a path. It is stored in the column `missing`."""

    PRESENT = 0
    GONE = 1
    REPLACED = 2  # Another file has the path.

    @classmethod
    def _missing_(cls, _value: object) -> "Presence":
        return cls.REPLACED  # Format 1 has no checksums, so damage can leave any value.


PRESENT, GONE, REPLACED = Presence


class DamagedRecordError(DamagedError):
    def __init__(self, path: Path, how: str, record_id: int = 0) -> None:
        super().__init__(path, how)
        self.record_id = record_id


class Header(NamedTuple):
    """The one row of the table `store`, which `schema.py` explains."""

    store_id: str
    revision: int
    removed_at: int
    next_record_id: int
    unscrubbed: bool
    origin: str | None  # None in format 1.
    incomplete_before: int | None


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
    origin: str


class Place(NamedTuple):
    """A path that holds a Source, or did."""

    path: str
    place: str | None
    records: int
    missing: Presence
    # The origin that it was imported from; None if it is a path on this machine.
    origin: str | None


class Generation(NamedTuple):
    generation_id: int
    source_id: int
    number: int
    records: int
    unterminated: bool
    compressed_tail: bytes | None


class Location(NamedTuple):
    """Where a Record is in the latest generation that has it: its number, line and byte."""

    generation: int
    position: int
    start: int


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
    lost: list[int]
    fingerprints: bytes

    @property
    def holes(self) -> set[int]:
        """The indexes of the Records whose bytes it lacks."""
        return {*self.erased, *self.lost}

    @property
    def unerased(self) -> set[int]:
        return set(range(len(self.sizes))).difference(self.erased)

    def fingerprint(self, index: int) -> bytes:
        return self.fingerprints[index * FINGERPRINT_BYTES : (index + 1) * FINGERPRINT_BYTES]

    def extents(self) -> list[tuple[int, int]]:
        """Where each Record lies in the frame's bytes. A hole is empty there."""
        extents, start, holes = [], 0, self.holes
        for index, size in enumerate(self.sizes):
            end = start if index in holes else start + size
            extents.append((start, end))
            start = end + 1
        return extents

    def split(self, content: bytes | bytearray) -> list[bytes]:
        """Each Record's part of the frame's bytes. A hole is empty."""
        view = memoryview(content)
        return [bytes(view[start:end]) for start, end in self.extents()]


_SOURCES = """
SELECT source_id, sources.runtime, session_id, key, kind, framing, name, started_at, revision,
       generation_id, records, size, erasures, coalesce(sources.origin, '')
FROM sources JOIN generations USING (generation_id, source_id) LEFT JOIN sessions USING (session_id)
"""
_OF_SOURCES = "source_id IN (SELECT value FROM json_each(?))"

_decode_lists = msgspec.msgpack.Decoder(tuple[list[int], list[int], list[Splice], list[int]]).decode


class Evidence:
    """An open `evidence.db`. Every byte that it hands out was checked."""

    def __init__(self, folder: Path, *, write: bool = False, name: str = EVIDENCE_FILE) -> None:
        self.path = folder / name
        self.db = open_store(self.path, FORMAT, write=write)
        self.is_current = self.db.pragma("user_version") == FORMAT.version
        if write:
            with store_errors(self.path):
                spares.maintain(self.db)
                if self.header.origin is None:
                    self.db.execute("UPDATE store SET origin = ?", (host_name(),))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.db.close(force=True)
        if isinstance(error, UnicodeDecodeError) and not self.is_current:  # It has no checksums.
            raise self.damaged_in("one of its texts is unreadable") from error
        if isinstance(error, apsw.Error):
            if is_damage(error):
                stamp.distrust(self.path.parent)
            with store_errors(self.path):
                raise error

    def snapshot(self) -> AbstractContextManager[None]:
        return snapshot(self.db)

    def transaction(self) -> AbstractContextManager[None]:
        return transaction(self.db)

    @property
    def exists(self) -> bool:
        """False in a folder without an archive, which reads as an empty one."""
        return bool(self.db.filename)

    @property
    def has_log(self) -> bool:
        """False for a file straight from a backup, which has no write-ahead log."""
        return bool(self.db.pragma("journal_mode") == "wal")

    @property
    def header(self) -> Header:
        return Header(*self.db.execute(f"SELECT {', '.join(Header._fields)} FROM store").get)

    @cached_property
    def origin(self) -> str:
        """The origin of what is captured here: the host's name when the archive was made."""
        return self.header.origin or host_name()

    @property
    def is_incomplete(self) -> bool:
        """Whether a repair lost rows that no backup has restored since."""
        return bool(self.header.incomplete_before)

    def record_count(self) -> int:
        return int(self.db.execute("SELECT total(length(fingerprints)) / 32 FROM frames").get)

    def sources(self, where: str = "1", *bindings: Any) -> list[Source]:
        """All Sources. Only this package may pass a condition."""
        return list(map(Source._make, self.db.execute(f"{_SOURCES} WHERE {where}", bindings)))

    def source(self, source_id: int) -> Source:
        return self.sources("source_id = ?", source_id)[0]

    def source_ids(self) -> set[int]:
        return {source_id for (source_id,) in self.db.execute("SELECT source_id FROM sources")}

    def sources_of(self, session_id: int | None) -> list[Source]:
        return self.sources("session_id = ?", session_id)

    def sources_without_session(self) -> list[Source]:
        return self.sources("session_id IS NULL")

    def sources_changed_after(self, revision: int) -> list[Source]:
        return self.sources("revision > ?", revision)

    def sources_at(self, path: str) -> list[Source]:
        """The Sources that are or were at a path on this machine, oldest first."""
        where = "source_id IN (SELECT source_id FROM paths WHERE path = ?) ORDER BY source_id"
        return self.sources(where, os.fsencode(path))

    def source_of_record(self, record_id: int) -> Source | None:
        """It does not read the Record's frame, which may be damaged."""
        where = """source_id = (SELECT source_id FROM frames WHERE first_record_id <= ?
            ORDER BY first_record_id DESC LIMIT 1)"""
        return next(iter(self.sources(where, record_id)), None)

    def path_of(self, source_id: int) -> str:
        return self.places(source_id)[0].path

    def places(self, source_id: int) -> list[Place]:
        """The Source's paths, the one that best stands for it first."""
        rows = self.db.execute(
            """SELECT * FROM (
                SELECT path, place, records, missing, NULL AS origin FROM paths WHERE source_id = ?1
                UNION ALL SELECT path, place, records, missing, origin FROM imported_paths
                WHERE source_id = ?1)
            ORDER BY missing, records DESC, origin, CAST(path AS TEXT) LIKE '%.zst', place IS NULL,
                path""",
            (source_id,),
        )
        return [
            Place(os.fsdecode(path), place and os.fsdecode(place), records, Presence(at), origin)
            for path, place, records, at, origin in rows
        ]

    def signature_of(self, path: str) -> str | None:
        query = f"SELECT signature FROM paths WHERE path = ? AND missing = {PRESENT}"
        found: str | None = self.db.execute(query, (os.fsencode(path),)).get
        return found

    def file_problems(self, *, skipped: bool) -> dict[str, str]:
        """By path: why files were skipped or, if not `skipped`, why they could not be read."""
        query = """SELECT path, problem FROM paths
            WHERE problem != 'forgotten' AND (signature NOT NULL) = ? ORDER BY path"""
        return {os.fsdecode(path): problem for path, problem in self.db.execute(query, (skipped,))}

    def roots(self, *, redacted: bool = False) -> list[str]:
        stored = [os.fsdecode(path) for (path,) in self.db.execute("SELECT path FROM roots")]
        return stored if redacted else list(map(resolve, stored))

    def _generations(self, where: str, *bindings: int | str) -> list[Generation]:
        columns = "generation_id, source_id, number, records, unterminated, tail"
        rows = self.db.execute(f"SELECT {columns} FROM generations WHERE {where}", bindings)
        return list(map(Generation._make, rows))

    def generation(self, generation_id: int) -> Generation:
        return self._generations("generation_id = ?", generation_id)[0]

    def generations(self, source_id: int) -> list[Generation]:
        return self._generations("source_id = ? ORDER BY number", source_id)

    def with_tails(self, sources: Iterable[Source] | None = None) -> list[Generation]:
        """The generations that end in a half-written line: of these Sources, or else of all."""
        if sources is None:
            return self._generations("tail NOT NULL")
        return self._generations(f"tail NOT NULL AND {_OF_SOURCES}", _ids_of(sources))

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
            "SELECT first_record_id, source_id, sizes, erased, splices, lost, fingerprints"
            " FROM frames WHERE first_record_id <= ? ORDER BY first_record_id DESC LIMIT 1",
            (record_id,),
        ).fetchone()
        if row is not None:
            first, source_id, *lists, fingerprints = row
            try:
                sizes, erased, splices, lost = _decode_lists(
                    b"\x94" + b"".join(each or b"\x90" for each in lists)
                )
            except (msgspec.DecodeError, TypeError) as error:
                raise self.damaged(first) from error
            if len(sizes) * FINGERPRINT_BYTES != len(fingerprints):
                raise self.damaged(first)
            if record_id < first + len(sizes):
                return StoredFrame(first, source_id, sizes, erased, splices, lost, fingerprints)
        raise NotFoundError(f"there is no Record {record_id}")

    def frame_ids(self, sources: Iterable[Source]) -> list[int]:
        """The id of the first Record of each of their frames, in order."""
        query = f"SELECT first_record_id FROM frames WHERE {_OF_SOURCES}"
        return sorted(first for (first,) in self.db.execute(query, (_ids_of(sources),)))

    def frames(self, sources: Iterable[Source]) -> Iterator[StoredFrame]:
        return map(self.frame, self.frame_ids(sources))

    def frame_versions(self, sources: Iterable[Source]) -> Iterator[tuple[int, bytes]]:
        """Each frame's id, and bytes that change whenever its Records do."""
        query = f"SELECT first_record_id, fingerprints, lost FROM frames WHERE {_OF_SOURCES}"
        for first, fingerprints, lost in self.db.execute(query, (_ids_of(sources),)):
            yield first, fingerprints + (lost or b"")

    def by_frame(self, record_ids: Iterable[int]) -> Iterator[tuple[StoredFrame, list[int]]]:
        """The Records' frames, each with their indexes in it."""
        waiting = sorted(record_ids, reverse=True)
        while waiting:
            frame, indexes = self.frame(waiting[-1]), []
            while waiting and waiting[-1] - frame.first_record_id < len(frame.sizes):
                indexes.append(waiting.pop() - frame.first_record_id)
            yield frame, indexes

    def locate(self, frame: StoredFrame, index: int = 0) -> Location:
        """Where the frame's Record at this index is in its Source."""
        number, position, start, first = self.db.execute(
            "SELECT number, position, start, first_record_id FROM generations"
            " JOIN runs USING (generation_id) WHERE source_id = ?1"
            " AND ?2 - first_record_id BETWEEN 0 AND runs.records - 1 ORDER BY number DESC LIMIT 1",
            (frame.source_id, frame.first_record_id + index),
        ).get
        before = frame.sizes[first - frame.first_record_id : index]
        return Location(number, position + len(before), start + sum(before) + len(before))

    def run_frame(self, run: Run) -> tuple[StoredFrame, range]:
        """The run's frame, and the indexes of the run's Records in it."""
        frame = self.frame(run.first_record_id)
        first = run.first_record_id - frame.first_record_id
        return frame, range(first, first + run.records)

    def fingerprints(self, generation_id: int) -> Iterator[bytes]:
        for frame, indexes in map(self.run_frame, self.runs(generation_id)):
            yield from map(frame.fingerprint, indexes)

    def _unpacked(self, frame: StoredFrame) -> Iterator[bytes]:
        query = "SELECT data FROM frames WHERE first_record_id = ?"
        try:
            data = self.db.execute(query, (frame.first_record_id,)).get
            yield from unpack(data, frame.splices, self.large_value)
        except (zstandard.ZstdError, MemoryError) as error:  # A damaged header asks for any size.
            raise self.damaged(frame.first_record_id) from error
        except apsw.Error as error:
            if is_damage(error):
                raise self.damaged(frame.first_record_id) from error
            raise

    def large_value(self, digest: bytes) -> bytes:
        data = self.db.execute("SELECT data FROM large_values WHERE digest = ?", (digest,)).get
        return data or b""  # A missing value decodes as empty, and fails its fingerprint.

    def large_values(self, frame: StoredFrame) -> Iterator[Value]:
        return (Value(digest, self.large_value(digest)) for _, digest in frame.splices)

    def pieces(self, frame: StoredFrame) -> Iterator[bytes]:
        """The frame's bytes, in pieces if its only Record may be too long to hold in memory.

        Such a Record is checked after its last piece: use none of them before that.
        """
        if len(frame.sizes) > 1 or frame.holes:
            yield bytes(self.content(frame))
            return
        fingerprint, left, rest = sha256(), frame.sizes[0], b""
        for piece in self._unpacked(frame):
            fingerprint.update(memoryview(piece)[:left])
            rest += piece[left:]
            left = max(left - len(piece), 0)
            yield piece
        if (fingerprint.digest(), left, rest) != (frame.fingerprint(0), 0, b"\n"):
            raise self.damaged(frame.first_record_id)

    def check(self, frame: StoredFrame) -> None:
        """Raise `DamagedError` unless the frame's bytes match their fingerprints."""
        deque(self.pieces(frame), 0)

    def content(self, frame: StoredFrame, checksum: bytes | None = None) -> bytes | bytearray:
        """The frame's bytes. A run's `checksum` of them is quicker to check than fingerprints."""
        content: bytes | bytearray = bytearray()
        for piece in self._unpacked(frame):
            if frame.splices:
                content += piece
            else:
                content = piece
        if len(content) == sum(frame.sizes) + len(frame.sizes) and (
            checksum and xxh3_64_digest(content) == checksum
        ):
            return content
        view, holes, end = memoryview(content), frame.holes, 0
        for index, (start, end) in enumerate(frame.extents()):
            digest = sha256(view[start:end]).digest()
            is_right = index in holes or digest == frame.fingerprint(index)
            if not is_right or content[end : end + 1] != b"\n":
                raise self.damaged(frame.first_record_id + index)
        if len(content) != end + 1:
            raise self.damaged(frame.first_record_id)
        return content

    def records(self, frame: StoredFrame) -> list[bytes]:
        """The bytes of each of the frame's Records. A hole is empty."""
        return frame.split(self.content(frame))

    def record(self, record_id: int) -> bytes | None:
        """A Record's bytes; None if it was erased."""
        frame = self.frame(record_id)
        index = record_id - frame.first_record_id
        if index in frame.erased:
            return None
        if index in frame.lost:
            raise self.lost(record_id)
        return bytes(memoryview(self.content(frame))[slice(*frame.extents()[index])])

    def tail(self, generation_id: int) -> bytes:
        """Its half-written last line, if it has one."""
        tail = self.generation(generation_id).compressed_tail
        try:
            return decompress(tail) if tail else b""
        except zstandard.ZstdError as error:
            raise self.damaged_in("a half-written line cannot be read") from error

    def damaged(self, record_id: int) -> DamagedError:
        stamp.distrust(self.path.parent)
        how = f"{self._named(record_id)} does not match its fingerprint"
        return DamagedRecordError(self.path, how, record_id)

    def damaged_in(self, how: str) -> DamagedError:
        """The error for damage that was just found. The next writer then looks for all of it."""
        stamp.distrust(self.path.parent)
        return DamagedError(self.path, how)

    def lost(self, record_id: int) -> DamagedError:
        """The error for damage that is known."""
        return DamagedError(self.path, f"it has lost the bytes of {self._named(record_id)}")

    def _named(self, record_id: int) -> str:
        source = self.source_of_record(record_id)
        return f"Record {record_id} of {describe(source)}" if source else f"Record {record_id}"


def _ids_of(sources: Iterable[Source]) -> str:
    """As a JSON array, for `json_each`."""
    return str([source.source_id for source in sources])


def host_name() -> str:
    import platform

    return platform.node() or "localhost"


def describe(source: Source) -> str:
    """Name the Source's Session, or its file if it has none."""
    if source.key is None:
        return printable(source.name)
    return f"{source.runtime} Session {native_id_of(source.key)}"
