"""Getting work back: a Session's net diff, and the versions of a file."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tracekeep.api.asking import Asking

if TYPE_CHECKING:
    from tracekeep.query.changes.events import Gatherer
    from tracekeep.query.changes.model import Changes, FileHistory, FileVersion
    from tracekeep.query.connection import IndexReader
    from tracekeep.query.reading.excerpt import LoopChoice


class Recovering(Asking):
    def changes(
        self, session: str, file: str | None = None, *, loops: LoopChoice | None = None
    ) -> Changes:
        """The net diff of a Session with its subagents. Its `patch()` is for `git apply`."""
        from tracekeep.query.changes.net import session_changes
        from tracekeep.query.reading.naming import find_place

        with self._asking() as db, self._gathering(db) as gatherer:
            return session_changes(gatherer, find_place(db, session)[0], file, loops)

    def file_history(self, path: str, *, limit: int = 0, offset: int = 0) -> FileHistory:
        """A file's versions in all Sessions, the oldest first. The end of its path is enough."""
        from tracekeep.query.changes.versions import file_history

        with self._asking(limit=limit, offset=offset) as db, self._gathering(db) as gatherer:
            return file_history(gatherer, path, limit, offset)

    def file_version(self, path: str, at: int | str, *, before: bool = False) -> FileVersion:
        """A file as an Item left it or, with `before`, found it. See whether it is `exact`."""
        from tracekeep.model.item_refs import item_id_of
        from tracekeep.query.changes.versions import file_version

        with self._asking() as db, self._gathering(db) as gatherer:
            return file_version(gatherer, path, item_id_of(at), before)

    @contextmanager
    def _gathering(self, db: IndexReader) -> Iterator[Gatherer]:
        from tracekeep.evidence.store import Evidence
        from tracekeep.query.changes.events import Gatherer

        with Evidence(self.folder) as evidence, evidence.snapshot():
            yield Gatherer(db, evidence)
