"""Frames: Records packed together, with their large values taken out to be stored once."""

import re
from collections.abc import Callable, Container, Iterator, Sequence
from hashlib import sha256
from itertools import pairwise
from typing import NamedTuple

from xxhash import xxh3_64_digest, xxh3_64_intdigest

from tracekeep.compression import compress, decompress

FINGERPRINT_BYTES = 32
ERASED_FINGERPRINT = bytes(FINGERPRINT_BYTES)
SALT_BYTES = 16
LARGE_VALUE_BYTES = 16 * 1024
# A Record this long is stored in chunks, which its next version shares. A line is seldom written
# again, and chunks compress less well, so a line must be longer.
_CHUNKED_VERSION_BYTES = 64 << 10
_CHUNKED_LINE_BYTES = 512 << 10
_SMALLEST_CHUNK, _USUAL_CHUNK, _LARGEST_CHUNK = 4 << 10, 32 << 10, 1 << 20
_OBJECT_END = b"},"

_BASE64 = re.compile(rb"[A-Za-z0-9+/]{256}").match

Splice = tuple[int, bytes]


class Value(NamedTuple):
    """A large value, compressed. It must be stored before a frame that refers to it."""

    digest: bytes
    data: bytes


class Frame(NamedTuple):
    sizes: list[int]
    fingerprints: bytes
    checksum: bytes | None
    splices: list[Splice]
    data: bytes
    erased: Sequence[int] = ()
    lost: Sequence[int] = ()


def value_of(content: bytes | memoryview) -> Value:
    return Value(sha256(content).digest(), compress(content))


def line_sizes(block: bytes) -> list[int]:
    """The lengths of the lines in a block that ends in a newline."""
    sizes, start, find = [], 0, block.find
    while (end := find(b"\n", start)) >= 0:
        sizes.append(end - start)
        start = end + 1
    return sizes


def chunk_ends(content: bytes) -> list[int]:
    """Where to cut, by the content alone, so that a change moves only the cuts next to it.

    A cut follows a JSON object, with a chance that grows with the bytes since the last one ended.
    What follows the last cut is left over.
    """
    ends, position = [0], 0
    *pieces, _ = content.split(_OBJECT_END)
    for piece in pieces:
        size = len(piece) + len(_OBJECT_END)
        position += size
        is_drawn = xxh3_64_intdigest(piece) % _USUAL_CHUNK < size
        if is_drawn and position - ends[-1] >= _SMALLEST_CHUNK:
            ends += [*range(ends[-1] + _LARGEST_CHUNK, position, _LARGEST_CHUNK), position]
    ends += range(ends[-1] + _LARGEST_CHUNK, len(content) + 1, _LARGEST_CHUNK)
    return ends[1:]


def pack(block: bytes, sizes: list[int], *, are_lines: bool = True) -> Iterator[Value | Frame]:
    """Pack Records of these sizes, each followed by a newline. The frame comes last."""
    view = memoryview(block)
    fingerprints = []
    spans: list[tuple[int, int]] = []
    start = 0
    for size in sizes:
        end = start + size
        fingerprints.append(sha256(view[start:end]).digest())
        if size > LARGE_VALUE_BYTES:
            spans += _values_in(block, start, end, are_lines)
        start = end + 1
    kept, splices, position, offset = [], [], 0, 0
    for start, end in spans:
        value = value_of(view[start:end])
        yield value
        kept.append(view[position:start])
        offset += start - position
        splices.append((offset, value.digest))
        position = end
    data = b"".join([*kept, view[position:]]) if spans else block
    yield Frame(sizes, b"".join(fingerprints), xxh3_64_digest(block), splices, compress(data))


def pack_records(records: Sequence[bytes]) -> Iterator[Value | Frame]:
    return pack(b"\n".join([*records, b""]), list(map(len, records)), are_lines=False)


def repack(records: Sequence[bytes], erased: Container[int] = ()) -> tuple[list[Value], Frame]:
    """Pack the Records as one frame, with those at the `erased` indexes empty."""
    pieces = list(pack_records([b"" if i in erased else each for i, each in enumerate(records)]))
    assert isinstance(pieces[-1], Frame)
    return [piece for piece in pieces if isinstance(piece, Value)], pieces[-1]


def _values_in(block: bytes, start: int, end: int, is_line: bool) -> list[tuple[int, int]]:
    """The spans of a Record to take out."""
    if is_line or end - start < _CHUNKED_VERSION_BYTES:
        images = list(_encoded_strings(block, start, end))
        if images or end - start < _CHUNKED_LINE_BYTES:
            return images
    return list(pairwise(start + each for each in (0, *chunk_ends(block[start:end]))))


def _encoded_strings(block: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The long JSON strings of base64 in a Record: images, which compaction repeats."""
    probe = start + LARGE_VALUE_BYTES // 2
    while probe < end:
        if _BASE64(block, probe, end):
            first = max(block.rfind(b'"', start, probe) + 1, start)
            last = block.find(b'"', probe, end)
            start = probe = end if last < 0 else last
            if start - first >= LARGE_VALUE_BYTES:
                yield first, start
        probe += LARGE_VALUE_BYTES // 2


def unpack(
    data: bytes, splices: list[Splice], stored_value: Callable[[bytes], bytes]
) -> Iterator[bytes]:
    """The frame's bytes, piece by piece."""
    block, position = decompress(data), 0
    for offset, digest in splices:
        yield block[position:offset]
        yield decompress(stored_value(digest))
        position = offset
    yield block[position:]
