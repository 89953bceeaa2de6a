"""Reading a file, plain or zstd, and cutting it into frames."""

import io
import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from hashlib import sha256
from itertools import chain, pairwise
from typing import BinaryIO, NamedTuple

import msgspec
import zstandard
from xxhash import xxh3_64

from tracekeep.compression import compress
from tracekeep.evidence.frames import (
    Frame,
    Value,
    chunk_ends,
    line_sizes,
    pack,
    pack_records,
    value_of,
)
from tracekeep.evidence.redaction import resolve

# Framings: how a Source is cut into Records.
LINES = "lines"  # Each line is one.
WHOLE = "whole"  # A side file is one.
DOCUMENT = "document"  # A trace that is a single JSON object is one.
ROWS = "rows"  # Each version of a database's row is one.
UNCUT = (WHOLE, DOCUMENT)

FRAME_BYTES = 1 << 20
# A longer Record is stored in pieces, and is never held whole while it is captured.
LONG_RECORD_BYTES = 16 << 20
# A longer one still is archived, and not read.
MAX_RECORD_BYTES = 64 << 20

READ_ERRORS = (OSError, zstandard.ZstdError)

_check_json = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Ending(NamedTuple):
    """How a file ends: in a Record that lacks its newline, in half a line, or in neither."""

    unterminated: bool = False
    tail: bytes = b""


Piece = Value | Frame | Ending


def file_of(path: str) -> str:
    """The file that holds what is at a Source's path: for `DATABASE#KEY`, the database."""
    path = resolve(path)
    database = path.rpartition("#")[0]
    return database if os.path.isfile(database) and not os.path.lexists(path) else path


def is_sqlite(path: str) -> bool:
    with open(path, "rb") as stream:
        return stream.read(16) == b"SQLite format 3\0"


def is_compressed(path: str) -> bool:
    return path[-4:].lower() == ".zst"


def open_decoded(path: str, offset: int = 0) -> BinaryIO:
    stream = open(path, "rb")  # noqa: SIM115
    if not is_compressed(path):
        stream.seek(offset)
        return stream
    decoded = zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)
    decoded.seek(offset)
    return io.BufferedReader(decoded)


def is_whole_json(line: bytes, ends: tuple[bytes, ...] = (b"}",)) -> bool:
    """Whether a last line that has no newline is finished all the same."""
    if not line.rstrip().endswith(ends):
        return False
    try:
        _check_json(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return _is_whole_but_odd(line)
    return True


def _is_whole_but_odd(line: bytes) -> bool:
    """The same for objects glued together, or with a byte order mark or a lone surrogate."""
    import json

    text, decoder = line.decode("utf-8-sig", "replace"), json.JSONDecoder(strict=False)
    try:
        while text := text.lstrip(" \t\r\0"):
            text = text[decoder.raw_decode(text)[1] :]
    except (ValueError, RecursionError):
        return False
    return True


def records_in(path: str, framing: str) -> Iterator[bytes]:
    """The file's Records, without a half-written last line."""
    with open_decoded(path) as stream:
        if framing in UNCUT:
            yield stream.read()
        else:
            whole = (line for line in stream if line.endswith(b"\n") or is_whole_json(line))
            yield from (line.removesuffix(b"\n") for line in whole)


def has_record(stream: BinaryIO, framing: str) -> bool:
    """Whether `cut` would find any."""
    if framing in UNCUT:
        return bool(stream.read(1))
    line = stream.readline(LONG_RECORD_BYTES)
    return line.endswith(b"\n") or len(line) == LONG_RECORD_BYTES or is_whole_json(line)


def pieces_of(path: str, framing: str) -> Iterator[Piece]:
    with open_decoded(path) as stream:
        yield from cut(stream, framing)


def cut(stream: BinaryIO, framing: str, threads: int = 1) -> Iterator[Piece]:
    """The rest of the stream as frames, and last its Ending. Several threads can pack them."""
    stretches = _stretches(stream, framing)
    return chain.from_iterable(_packed_ahead(stretches, threads) if threads > 1 else stretches)


def _packed_ahead(stretches: Iterator[Iterable[Piece]], threads: int) -> Iterator[list[Piece]]:
    from concurrent.futures import Future, ThreadPoolExecutor

    packing: deque[Future[list[Piece]]] = deque()
    with ThreadPoolExecutor(threads) as packers:
        for stretch in stretches:
            packing.append(packers.submit(list, stretch))
            if len(packing) > threads:
                yield packing.popleft().result()
        yield from (each.result() for each in packing)


def _stretches(stream: BinaryIO, framing: str) -> Iterator[Iterable[Piece]]:
    """Each has been read from the stream, and is hashed and compressed only when it is iterated."""
    if framing in UNCUT:
        content = stream.read(FRAME_BYTES)
        if len(content) == FRAME_BYTES:
            yield from _long_record(content, stream, WHOLE)
        elif content:
            yield pack_records([content])
        yield [Ending(bool(content))]
        return
    while block := stream.read(FRAME_BYTES):
        if len(block) == FRAME_BYTES and not block.endswith(b"\n"):
            block += stream.readline(LONG_RECORD_BYTES)
        if block.endswith(b"\n"):
            yield pack(block, line_sizes(block))
            continue
        split = block.rfind(b"\n") + 1
        last = block[split:]
        long = len(last) >= LONG_RECORD_BYTES
        finished = not long and is_whole_json(last)
        block = block + b"\n" if finished else block[:split]
        if block:
            yield pack(block, line_sizes(block))
        if not long:
            yield [Ending(finished, b"" if finished else last)]
            return
        if not (yield from _long_record(last, stream, LINES)):
            yield [Ending(unterminated=True)]
            return
    yield [Ending()]


def cut_records(records: Iterable[bytes]) -> Iterator[Piece]:
    """Records that hold no newline, as frames."""
    held: list[bytes] = []
    size = 0
    for record in records:
        long = len(record) >= LONG_RECORD_BYTES
        if held and (long or size >= FRAME_BYTES):
            yield from pack_records(held)
            held, size = [], 0
        if long:
            yield from chain.from_iterable(_long_record(record, io.BytesIO(), WHOLE))
        else:
            held.append(record)
            size += len(record)
    if held:
        yield from pack_records(held)


def _long_record(
    first: bytes, stream: BinaryIO, framing: str
) -> Generator[list[Piece], None, bool]:
    """Store a Record as a chain of large values. Return whether a newline ended it."""
    fingerprint, checksum = sha256(), xxh3_64()
    splices, size, terminated = [], 0, False
    read = stream.read if framing == WHOLE else stream.readline
    piece, rest = first, b""
    while piece:
        terminated = framing == LINES and piece.endswith(b"\n")
        content = memoryview(piece)[: len(piece) - terminated]
        fingerprint.update(content)
        checksum.update(content)
        size += len(content)
        rest += content
        piece = b"" if terminated else read(FRAME_BYTES)
        ends = [0, *chunk_ends(rest)]
        if not piece and ends[-1] < len(rest):
            ends.append(len(rest))
        for start, end in pairwise(ends):
            value = value_of(memoryview(rest)[start:end])
            splices.append((0, value.digest))
            yield [value]
        rest = rest[ends[-1] :]
    checksum.update(b"\n")
    yield [Frame([size], fingerprint.digest(), checksum.digest(), splices, compress(b"\n"))]
    return terminated
