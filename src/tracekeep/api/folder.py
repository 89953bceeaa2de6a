"""A data folder, and connections to its index."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Self, TypeVar

from zstandard import ZstdError

from tracekeep.database import store_errors
from tracekeep.errors import DamagedError, InvalidInputError, NoIndexError
from tracekeep.folder import EVIDENCE_FILE, INDEX_FILE, StrPath, data_folder

if TYPE_CHECKING:
    from tracekeep.query.connection import IndexReader

T = TypeVar("T")


class OpenFolder:
    def __init__(self, data: StrPath | None = None, *, masked: bool = False) -> None:
        """With `masked`, no question's answer holds a likely credential."""
        self.masked = masked
        self.folder = data_folder(data)
        # Idle connections, each with the inode that it opened: a sync may replace the file.
        self._idle: list[tuple[int, IndexReader]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def close(self) -> None:
        with suppress(IndexError):  # Another thread may take the last one.
            while self._idle:
                self._idle.pop()[1].close(force=True)

    def _shown(self, answer: T, record_id: int = 0) -> T:
        """An answer that came from the archive, and so passed no reader that masks."""
        if not self.masked:
            return answer
        from tracekeep.query.masked.answers import masked_answer
        from tracekeep.query.masked.reader import MaskedReader

        if not record_id:
            return masked_answer(answer)
        with self._reading() as db:
            assert isinstance(db, MaskedReader)
            return masked_answer(answer, db.known.of_record(record_id))

    @contextmanager
    def _faults(self) -> Iterator[None]:
        """Name the store that an error of SQLite's came from."""
        path = self.folder / INDEX_FILE
        try:
            with store_errors(self.folder / EVIDENCE_FILE), store_errors(path):
                yield
        except (DamagedError, ZstdError) as error:
            if isinstance(error, DamagedError) and error.path != path:
                raise
            raise NoIndexError(
                f"{path} is damaged. Run `tracekeep rebuild`: nothing is lost."
            ) from error

    @contextmanager
    def _reading(self) -> Iterator[IndexReader]:
        """One snapshot of the index."""
        from tracekeep.query.connection import open_reader

        with self._faults():
            inode, db = 0, None
            with suppress(OSError, IndexError):
                inode = os.stat(self.folder / INDEX_FILE).st_ino
                opened, db = self._idle.pop()
                if opened != inode:
                    db.close()
                    db = None
            db = db or open_reader(self.folder, self.masked)
            try:
                with db:
                    db.refuse_unless_whole()
                    yield db
            finally:
                db.forget_blocks()
                self._idle.append((inode, db))

    def _allow_exact_text(self, wanted: bool) -> None:
        if wanted and self.masked:
            raise InvalidInputError("this History is masked, and gives no secret away")
