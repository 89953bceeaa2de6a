"""History as it may be shown to others."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, BinaryIO

from tracekeep.api.folder import OpenFolder
from tracekeep.database import snapshot, store_errors
from tracekeep.errors import InvalidInputError, NoIndexError, NotFoundError
from tracekeep.folder import StrPath

if TYPE_CHECKING:
    from tracekeep.export.files import ExportReport
    from tracekeep.query.credentials import SecretsReport
    from tracekeep.query.when import When


class Sharing(OpenFolder):
    def secrets(
        self, *, reveal: bool = False, progress: Callable[[int, int], None] | None = None
    ) -> SecretsReport:
        """The likely credentials in the archive, with their Records; with `reveal`, their values.

        `progress` is told how many frames have been read, and of how many.
        """
        from tracekeep.evidence.schema import FILE_NAME
        from tracekeep.query.credentials import find_secrets

        self._allow_exact_text(reveal)
        if not (self.folder / FILE_NAME).exists():
            raise NoIndexError(f"there is no archive in {self.folder} yet. Run `tracekeep sync`.")
        with store_errors(self.folder / FILE_NAME):
            return find_secrets(self.folder, reveal, progress)

    def export(
        self,
        *sessions: str,
        to: StrPath | BinaryIO,
        format: str | None = None,
        all: bool = False,
        runtime: str | None = None,
        project: str | None = None,
        since: When | None = None,
        until: When | None = None,
        subagents: bool = True,
        masked: bool = True,
    ) -> ExportReport:
        """Write the named Sessions, those that the filters keep, or `all`.

        `to` is a stream, a file, or a folder for a file each. Without a `format`, a file's suffix
        tells it, and otherwise it is Markdown.
        """
        from tracekeep.export.files import export
        from tracekeep.query.connection import open_reader
        from tracekeep.query.runs import read_runs
        from tracekeep.query.sessions import Scope, find_session, list_sessions

        self._allow_exact_text(not masked)
        if bool(sessions) == (all or (runtime, project, since, until) != (None,) * 4):
            raise InvalidInputError("either name the Sessions to export, or filter or ask for all")
        with self._faults(), closing(open_reader(self.folder, masked)) as db, snapshot(db):
            chosen = [find_session(db, name) for name in sessions]
            chosen = (
                chosen or list_sessions(db, Scope(runtime, project, since, until), 0).sessions[::-1]
            )
            if not chosen:
                raise NotFoundError("no Session matches, so nothing was exported")
            return export(read_runs(db, chosen, subagents), format, to, masked)

