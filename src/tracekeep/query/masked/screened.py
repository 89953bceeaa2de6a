"""Masking whole Sessions at the speed of one scan.

A `MaskedReader` searches each text, and each string of each call, by itself. That suits a question,
and takes longer than a sync when all is read. Here only a screening's suspects are searched.
"""

from pathlib import Path
from typing import Any

from tracekeep.model.ids import STRIDE
from tracekeep.query.connection import IndexReader
from tracekeep.query.masked.known import KnownSecrets
from tracekeep.query.masked.reader import MaskedReader
from tracekeep.secrets.masking import mask_found, mask_known


class ScreenedReader(MaskedReader):
    """Masks all that a `MaskedReader` does."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.known = KnownSecrets(self, whole=True)
        self._last: tuple[tuple[int, int, int], str] | None = None

    def forget_blocks(self) -> None:
        super().forget_blocks()
        self._last = None

    def text(self, block_id: int, start: int, size: int | None) -> str | None:
        if size is None:
            return None
        place = block_id, start, size
        if self._last is None or self._last[0] != place:  # Several columns show one text.
            marks, suspects = self.known.screened(block_id // STRIDE)
            text = self.exact_text(*place)
            if findings := suspects.get((block_id, start)):
                text = mask_found(text, findings)
            self._last = place, mask_known(text, marks) if marks else text
        return self._last[1]

    def detail(
        self, block_id: int, start: int, text_size: int | None, size: int | None
    ) -> str | None:
        place = block_id, start, text_size, size
        if size is None or self._is_clean(*place):
            return IndexReader.detail(self, *place)
        return super().detail(*place)

    def arguments(self, block_id: int, start: int, text_size: int | None, size: int) -> Any:
        place = block_id, start, text_size, size
        if self._is_clean(*place):
            return IndexReader.arguments(self, *place)
        return super().arguments(*place)

    def _is_clean(self, block_id: int, start: int, text_size: int | None, size: int | None) -> bool:
        marks, suspects = self.known.screened(block_id // STRIDE)
        if (block_id, start) in suspects:
            return False
        detail = marks and IndexReader.detail(self, block_id, start, text_size, size)
        return not detail or mask_known(detail, marks) == detail


def open_for_export(folder: Path, masked: bool) -> IndexReader:
    return ScreenedReader(folder) if masked else IndexReader(folder)
