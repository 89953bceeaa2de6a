"""zstd, with one context for each thread: making one costs more than a small text does."""

import threading

import zstandard


class _Contexts(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1)
        self.decompressor = zstandard.ZstdDecompressor()


_contexts = _Contexts()


def compress(data: bytes | memoryview) -> bytes:
    return _contexts.compressor.compress(data)


def decompress(data: bytes) -> bytes:
    return _contexts.decompressor.decompress(data)
