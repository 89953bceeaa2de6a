"""zstd, with one context for each thread: making one costs more than a small text does."""

import threading

import zstandard


class _Contexts(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()


_contexts = _Contexts()


def compress(data: bytes | memoryview) -> bytes:
    return _contexts.compressor.compress(data)


def compress_parts(parts: list[bytes]) -> bytes:
    """The same as compressing them joined, without that copy."""
    stream = _contexts.compressor.compressobj(sum(map(len, parts)))
    return b"".join([*map(stream.compress, parts), stream.flush()])


def decompress(data: bytes) -> bytes:
    return _contexts.decompressor.decompress(data)
