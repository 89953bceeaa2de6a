"""Feeding the full-text index.

FTS5 writes a segment whenever another statement needs a savepoint, and many small segments are
slow to merge. So text waits, compressed, until there is enough for one good segment.
"""

import apsw

from tracekeep.compression import decompress
from tracekeep.index.rows import Batch, Block

_SEGMENT_BYTES = 8 << 20


class SearchWriter:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        self._waiting: list[tuple[list[Block], dict[int, bytes], dict[int, bytes]]] = []
        self._size = 0

    def add(self, batch: Batch) -> None:
        self._waiting.append((batch.blocks, batch.normalised_texts, batch.extra_terms))
        self._size += sum(block.texts[-1][2] for block in batch.blocks if block.texts)
        if self._size >= _SEGMENT_BYTES:
            self.flush()

    def remove(self, item_ids: list[int]) -> None:
        if item_ids:
            self.flush()
            self._db.executemany("DELETE FROM item_search WHERE rowid = ?", zip(item_ids))

    def flush(self) -> None:
        for blocks, normalised, terms in self._waiting:
            for block in blocks:
                view = memoryview(decompress(block.data))
                self._db.executemany(
                    "INSERT INTO item_search (rowid, text, parts) VALUES (?, ?, ?)",
                    [
                        (i, normalised.pop(i, b"") or view[start:end], terms.get(i))
                        for i, start, end in block.texts
                    ],
                )
        self._waiting.clear()
        self._size = 0
