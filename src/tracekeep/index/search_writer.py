"""Adding Items' text to the search index, and taking it out."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import apsw

from tracekeep.compression import decompress
from tracekeep.index import segments
from tracekeep.index.rows import Batch, Block, Row

_SEGMENT_BYTES = 8 << 20
# Building a segment apart takes several times its size in memory.
_BUILT_APART_UP_TO_BYTES = 24 << 20
# Less text than this goes in as rows, since FTS5 itself keeps small segments few.
_BUILT_APART_FROM_BYTES = 1 << 20


class _Texts(NamedTuple):
    blocks: list[Block]
    normalised: dict[int, bytes]
    extra_terms: dict[int, bytes]


class SearchWriter:
    """Many small segments are slow to merge, so text waits, compressed, until there is enough for
    a good one. Other threads build those, while the writer goes on with rows."""

    def __init__(self, db: apsw.Connection, threads: int) -> None:
        self._db, self._threads = db, threads
        self._builders = ThreadPoolExecutor(threads)
        self._waiting: list[_Texts] = []
        self._size = 0
        self._building: deque[tuple[list[_Texts], Future[segments.Segment | None]]] = deque()

    def add(self, batch: Batch) -> None:
        self._waiting.append(_Texts(batch.blocks, batch.normalised_texts, batch.extra_terms))
        self._size += sum(block.texts[-1][2] for block in batch.blocks if block.texts)
        if self._size > _BUILT_APART_UP_TO_BYTES:
            self.flush()
        elif self._size >= _SEGMENT_BYTES:
            self._start_segment()
            self._add_segments(leave=self._threads)

    def remove(self, item_ids: list[int]) -> None:
        if item_ids:
            self.flush()
            self._db.executemany("DELETE FROM item_search WHERE rowid = ?", zip(item_ids))

    def flush(self) -> None:
        if _BUILT_APART_FROM_BYTES <= self._size <= _BUILT_APART_UP_TO_BYTES:
            self._start_segment()
        self._add_segments(leave=0)
        self._insert(self._waiting)
        self._waiting, self._size = [], 0

    def _start_segment(self) -> None:
        texts, self._waiting, self._size = self._waiting, [], 0
        self._building.append((texts, self._builders.submit(lambda: segments.build(_rows(texts)))))

    def _add_segments(self, leave: int) -> None:
        while len(self._building) > leave:
            texts, built = self._building.popleft()
            if segment := built.result():
                segments.add(self._db, segment)
            else:
                self._insert(texts)

    def _insert(self, texts: list[_Texts]) -> None:
        insert = "INSERT INTO item_search (rowid, text, parts) VALUES (?, ?, ?)"
        self._db.executemany(insert, _rows(texts))


def _rows(waiting: list[_Texts]) -> Iterator[Row]:
    for blocks, normalised, terms in waiting:
        for block in blocks:
            view = memoryview(decompress(block.data))
            for item_id, start, end in block.texts:
                yield item_id, normalised.get(item_id) or view[start:end], terms.get(item_id)
