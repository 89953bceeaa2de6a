"""Reading the archive."""

import os
from collections.abc import Iterator
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple, Self

import apsw
import msgspec
import zstandard
from xxhash import xxh3_64_digest

from tracekeep.compression import decompress
from tracekeep.database import is_damage, open_store, store_errors
from tracekeep.errors import DamagedError, NotFoundError
from tracekeep.evidence import spares, stamp
from tracekeep.evidence.frames import FINGERPRINT_BYTES, Splice, unpack
from tracekeep.evidence.redaction import resolve
from tracekeep.evidence.schema import FORMAT
from tracekeep.folder import EVIDENCE_FILE, printable
from tracekeep.model.ids import native_id_of

PRESENT, GONE, REPLACED = 0, 1, 2


class DamagedRecordError(DamagedError):
    def __init__(self, path: Path, how: str, record_id: int = 0) -> None:
        super().__init__(path, how)
        self.record_id = record_id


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
    missing: int
    # The origin that it was imported from; None if it is a path on this machine.
    origin: str | None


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


_SOURCES = """
SELECT source_id, sources.runtime, session_id, key, kind, framing, name, started_at, revision,
       generation_id, records, size, erasures, coalesce(sources.origin, '')
FROM sources JOIN generations USING (generation_id, source_id) LEFT JOIN sessions USING (session_id)
"""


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
                if self.db.execute("SELECT origin IS NULL FROM store").get:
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

    @cached_property
    def recorded_origin(self) -> str | None:
        """None in an archive of format 1."""
        found: str | None = self.db.execute("SELECT origin FROM store").get
        return found

    @property
    def origin(self) -> str:
        """The origin of what is captured here: this host's name, as it was when this began."""
        return self.recorded_origin or host_name()

    @property
    def is_incomplete(self) -> bool:
        """Whether a repair left rows behind, which no backup has brought back since."""
        return bool(self.db.execute("SELECT incomplete_before FROM store").get)

    def state(self) -> tuple[str, int]:
        """The store's id and its revision."""
        found: tuple[str, int] = self.db.execute("SELECT store_id, revision FROM store").get
        return found

    def sources(self, where: str = "1", *bindings: Any) -> list[Source]:
        return list(map(Source._make, self.db.execute(f"{_SOURCES} WHERE {where}", bindings)))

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
            Place(os.fsdecode(path), place and os.fsdecode(place), *rest)
            for path, place, *rest in rows
        ]

    def roots(self, *, redacted: bool = False) -> list[str]:
        stored = [os.fsdecode(path) for (path,) in self.db.execute("SELECT path FROM roots")]
        return stored if redacted else list(map(resolve, stored))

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

    def fingerprints(self, generation_id: int) -> Iterator[bytes]:
        for run in self.runs(generation_id):
            frame = self.frame(run.first_record_id)
            first = run.first_record_id - frame.first_record_id
            yield from map(frame.fingerprint, range(first, first + run.records))

    def _unpacked(self, frame: StoredFrame) -> Iterator[bytes]:
        query = "SELECT data FROM frames WHERE first_record_id = ?"
        try:
            data = self.db.execute(query, (frame.first_record_id,)).get
            yield from unpack(data, frame.splices, self.large_value)
        except (
            zstandard.ZstdError,
            MemoryError,
        ) as error:  # A damaged header can ask for any size.
            raise self.damaged(frame.first_record_id) from error
        except apsw.Error as error:
            if is_damage(error):
                raise self.damaged(frame.first_record_id) from error
            raise

    def large_value(self, digest: bytes) -> bytes:
        data = self.db.execute("SELECT data FROM large_values WHERE digest = ?", (digest,)).get
        return data or b""  # Nothing decodes as nothing, which is then reported as damage.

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
            is_right = index in holes or sha256(view[start:end]).digest() == frame.fingerprint(
                index
            )
            if not is_right or content[end : end + 1] != b"\n":
                raise self.damaged(frame.first_record_id + index)
        if len(content) != end + 1:
            raise self.damaged(frame.first_record_id)
        return content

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
        tail = self.db.execute(
            "SELECT tail FROM generations WHERE generation_id = ?", (generation_id,)
        ).get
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
        found = self.sources(
            "source_id = (SELECT source_id FROM frames WHERE first_record_id <= ?"
            " ORDER BY first_record_id DESC LIMIT 1)",
            record_id,
        )
        return f"Record {record_id}" + "".join(f" of {describe(each)}" for each in found)


def host_name() -> str:
    import platform

    return platform.node() or "localhost"


def describe(source: Source) -> str:
    """Its Session, or else its file."""
    if source.key is None:
        return printable(source.name)
    return f"{source.runtime} Session {native_id_of(source.key)}"
