"""OTLP as it comes in a request or a file: gzip or not, binary or JSON, one request or many."""

import gzip
import io
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from itertools import chain

from tracekeep.errors import InvalidInputError
from tracekeep.ledger.errors import TooLargeError
from tracekeep.ledger.otel.span import REQUEST_BYTES, Batch
from tracekeep.ledger.records.documents import read_batches

_GZIP = b"\x1f\x8b"
_CHUNK_BYTES = 1 << 20
_JSON_REQUEST = re.compile(rb'\s*(\[\s*)?\{\s*"resource(Spans|Logs|Metrics)"')
# A binary request begins like a blank line, but has bytes that JSON cannot.
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_BROKEN_GZIP = (gzip.BadGzipFile, EOFError, zlib.error)


def gunzip(body: bytes, limit: int = REQUEST_BYTES) -> bytes:
    unpacked = bytearray()
    for chunk in _unpacked(body):
        unpacked += chunk
        if len(unpacked) > limit:
            raise TooLargeError(f"the request is past the limit of {limit:,} bytes once unpacked")
    return bytes(unpacked)


def is_otlp(start: bytes) -> bool:
    if start.startswith(_GZIP):
        try:
            start = zlib.decompressobj(zlib.MAX_WBITS + 16).decompress(start, 4096)
        except zlib.error:
            return False
    return bool(_JSON_REQUEST.match(start.removeprefix(BOM_UTF8))) or _is_binary(start)


def read_file(chunks: Iterable[bytes]) -> Iterator[tuple[str, Batch | InvalidInputError]]:
    """Yield each request with its place. One that cannot be read fails alone."""
    chunks = iter(chunks)
    start = next(chunks, b"")
    if start.startswith(_GZIP):
        yield from read_file(_unpacked(b"".join([start, *chunks])))
    elif _is_binary(start):
        from tracekeep.ledger.otel import otlp_proto

        for number, body in enumerate(_binary_requests(b"".join([start, *chunks])), 1):
            try:
                yield f"request {number}", otlp_proto.read_request(body)
            except InvalidInputError as error:
                yield f"request {number}", error
    else:
        from tracekeep.ledger.otel import otlp_json

        for place, body in chain.from_iterable(read_batches(chain([start], chunks))):
            try:
                if b'"resource' not in body and body != b"{}":
                    raise InvalidInputError("not an OTLP request: it has no resourceSpans")
                yield place, otlp_json.read_request(body)
            except InvalidInputError as error:
                yield place, error


def _is_binary(start: bytes) -> bool:
    is_framed = start[:1] < b"\x04" and start[4:5] == b"\n"
    return (start.startswith(b"\n") or is_framed) and bool(_CONTROL.search(start[:4096]))


def _binary_requests(data: bytes) -> Iterator[bytes]:
    """Requests in a row parse as one. The Collector's file exporter puts a length before each."""
    if data.startswith(b"\n"):
        yield data
        return
    at = 0
    while at < len(data):
        stop = at + 4 + int.from_bytes(data[at : at + 4])
        if stop > len(data):
            raise InvalidInputError(f"the request at byte {at:,} is cut short")
        yield data[at + 4 : stop]
        at = stop


def _unpacked(data: bytes) -> Iterator[bytes]:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk
    except _BROKEN_GZIP as error:
        raise InvalidInputError(f"not valid gzip: {error}") from None
