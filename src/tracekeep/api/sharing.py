"""History as it may be shown to others."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, BinaryIO, Unpack

from tracekeep.api.filters import Filters
from tracekeep.api.folder import OpenFolder, scope_of
from tracekeep.database import snapshot
from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.folder import StrPath

if TYPE_CHECKING:
    from tracekeep.export import ExportReport
    from tracekeep.query.connection import IndexReader
    from tracekeep.query.credentials import SecretsReport
    from tracekeep.query.scope import Scope
    from tracekeep.query.sessions import Session


class Sharing(OpenFolder):
    def secrets(
        self,
        *,
        reveal: bool = False,
        origin: str | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> SecretsReport:
        """The likely credentials in the archive, with their Records; with `reveal`, their values.

        `progress` is called with the number of frames read, and their total.
        """
        from tracekeep.query.credentials import find_secrets

        self._allow_exact_text(reveal)
        if self.masked and origin is not None:
            with self._reading() as db:  # Its refusal names the origins as they may be shown.
                scope_of(Filters, {"origin": origin}).sessions(db)
        with self._faults():
            return find_secrets(self.folder, reveal, origin, progress)

    def prepare_masking(self) -> None:
        """Search the latest Sessions for secrets now, so that masked questions need not."""
        from tracekeep.query.masked.reader import search_ahead

        with self._faults():
            search_ahead(self.folder)

    def export(
        self,
        *sessions: str,
        to: StrPath | BinaryIO,
        format: str | None = None,
        all: bool = False,
        subagents: bool = True,
        masked: bool = True,
        text: bool = True,
        **filters: Unpack[Filters],
    ) -> ExportReport:
        """Write the named Sessions, those that the filters keep, or `all`.

        `to` is a stream, a file, or a folder for a file each. Without a `format`, a file's suffix
        tells it, and otherwise it is Markdown.

        For `parquet`, `to` is a folder or an object store's URI, and the default is all Sessions.
        Without `text`, it leaves out every column that can carry content.
        """
        from tracekeep.export import PARQUET
        from tracekeep.export.files import export
        from tracekeep.query.masked.results import shown
        from tracekeep.query.reading.whole import read_whole
        from tracekeep.query.sessions import select_sessions, with_subagents

        self._allow_exact_text(not masked)
        scope = scope_of(Filters, filters)
        is_parquet = (format or "").lower() == PARQUET
        filtered = bool(scope.filters)
        if (sessions and (all or filtered)) or not (sessions or all or filtered or is_parquet):
            raise InvalidInputError("either name the Sessions to export, or filter or ask for all")
        if not is_parquet:
            if not text:
                raise InvalidInputError(f"only {PARQUET} can leave the text out")
            with self._sharing(masked) as db:
                whole = read_whole(db, _chosen(db, sessions, scope, subagents), subagents)
                return export(map(shown, whole) if masked else whole, format, to, masked)

        from tracekeep.export.parquet.columns import Content
        from tracekeep.export.parquet.relations import export_parquet, open_for

        if not isinstance(to, str | os.PathLike):
            raise InvalidInputError("Parquet is written to a folder, not to a stream")
        content, ids = Content(text, masked), None
        with self._faults(), closing(open_for(self.folder, content)) as db, snapshot(db):
            if sessions or filtered:
                chosen = _chosen(db, sessions, scope, subagents)
                ids = [s.session_id for s in (with_subagents(db, chosen) if subagents else chosen)]
            report = export_parquet(db, self.folder, to, content, ids)
            lacking = "session_id IN (SELECT session_id FROM _sources WHERE problem NOT NULL)"
            report.incomplete = [
                each.native_id
                for each in select_sessions(db, lacking)
                if ids is None or each.session_id in ids
            ]
            return report


def _chosen(
    db: IndexReader, names: tuple[str, ...], scope: Scope, subagents: bool
) -> list[Session]:
    from tracekeep.query.listing import list_sessions
    from tracekeep.query.sessions import find_session

    named = [find_session(db, name) for name in names]
    chosen = named or list_sessions(db, scope, cycles=True).sessions[::-1]
    if "session" in scope.filters and not subagents:  # That filter brings them along.
        parent = find_session(db, scope.filters["session"])
        chosen = [each for each in chosen if each == parent]
    if not chosen:
        raise NotFoundError("no Session matches, so nothing was exported")
    return chosen
