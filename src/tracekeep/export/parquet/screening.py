"""Masking whole Sessions at the speed of one scan.

A `MaskedReader` searches each text, and each string of each call, by itself. That suits a question,
and takes longer than a sync when all is read. Here one scan of a block tells which Items need it.
"""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

import msgspec

from tracekeep.compression import decompress
from tracekeep.model.ids import STRIDE, id_range
from tracekeep.query.connection import IndexReader
from tracekeep.query.masked.known import KnownSecrets, Marks, secrets_in
from tracekeep.query.masked.reader import MaskedReader
from tracekeep.secrets.detection import byte_spans, named_spans
from tracekeep.secrets.masking import mask_known

_BETWEEN = b"\n\n"
_PLACES = """SELECT block_id, text_start, coalesce(text_bytes, 0), detail_bytes FROM main._items
    WHERE item_id BETWEEN ? AND ? AND block_id NOT NULL ORDER BY block_id"""


class _Screen(KnownSecrets):
    """Remembers one Session, since they are read in order."""

    def __init__(self, db: IndexReader) -> None:
        super().__init__(db)
        self._session_id = -1
        self._suspects: set[tuple[int, int]] = set()
        self._marks: Marks = {}

    def of(self, session_id: int) -> Marks:
        if session_id != self._session_id:
            self._screen(session_id)
        return self._marks

    def is_suspect(self, block_id: int, start: int) -> bool:
        """Whether something in the Item there may be a credential."""
        if block_id // STRIDE != self._session_id:
            self._screen(block_id // STRIDE)
        return (block_id, start) in self._suspects

    def _screen(self, session_id: int) -> None:
        suspects, marks = set(), Marks()
        for block_id, start, text in self._scan(session_id):
            suspects.add((block_id, start))
            if named_spans(text):
                marks |= secrets_in(text.decode())
        self._session_id, self._suspects = session_id, suspects
        self._marks = dict(sorted(marks.items(), key=lambda mark: -len(mark[0])))

    def _scan(self, session_id: int) -> Iterator[tuple[int, int, bytes]]:
        """Each suspect's block, start and text."""
        rows = self._db.execute(_PLACES, id_range(session_id))
        for block_id, places in groupby(rows, lambda row: row[0]):
            query = "SELECT data FROM _blocks WHERE block_id = ?"
            block = decompress(self._db.execute(query, (block_id,)).get)
            texts: list[tuple[int, bytes]] = []
            pieces, hits = [], set()
            for _, start, size, detail_size in places:
                piece = text = block[start : start + size]
                if detail_size:
                    try:
                        detail = block[start + size : start + size + detail_size]
                        piece += _BETWEEN + _as_read(detail)
                    except (ValueError, RecursionError):
                        hits.add(len(texts))
                texts.append((start, text))
                pieces.append(piece)
            ends = list(accumulate(len(piece) + len(_BETWEEN) for piece in pieces))
            for first, last in byte_spans(_BETWEEN.join(pieces)):
                hits.update(range(bisect_right(ends, first), bisect_right(ends, last - 1) + 1))
            yield from ((block_id, *texts[hit]) for hit in sorted(hits) if hit < len(texts))


def _as_read(detail: bytes) -> bytes:
    """A call's strings as masking reads them: after their names, and an array's as lines."""
    found: dict[str, None] = {}
    waiting: list[Any] = [msgspec.json.decode(b"{%b}" % detail)]
    while waiting:
        value = waiting.pop()
        if type(value) is dict:
            for name, member in value.items():
                if type(member) is str:
                    found[f'{name}: "{member}"'] = None
                else:
                    found[name] = None
                    waiting.append(member)
        elif type(value) is list:
            if all(type(member) is str for member in value):
                found["\n".join(value)] = None
            else:
                waiting += value
        elif type(value) is str:
            found[f'{value}"'] = None
    return _BETWEEN.decode().join(found).encode()


class ScreenedReader(MaskedReader):
    """Masks all that a `MaskedReader` does."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.known = self._screen = _Screen(self)
        self._last: tuple[tuple[int, int, int | None], str | None] | None = None

    def text(self, block_id: int, start: int, size: int | None) -> str | None:
        place = block_id, start, size
        if self._last is None or self._last[0] != place:  # Several columns show one text.
            if self._screen.is_suspect(block_id, start):
                text = super().text(*place)
            else:
                text = IndexReader.text(self, *place)
                text = text and mask_known(text, self.known.of(block_id // STRIDE))
            self._last = place, text
        return self._last[1]

    def detail(
        self, block_id: int, start: int, text_size: int | None, size: int | None
    ) -> str | None:
        exact = IndexReader.detail(self, block_id, start, text_size, size)
        if exact and (
            self._screen.is_suspect(block_id, start)
            or mask_known(exact, self.known.of(block_id // STRIDE)) != exact
        ):
            return super().detail(block_id, start, text_size, size)
        return exact
