"""Capturing history, and getting it back or rid of it."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tracekeep.api.folder import OpenFolder
from tracekeep.errors import InvalidInputError, NoIndexError, NotFoundError
from tracekeep.folder import StrPath
from tracekeep.model.ids import record_name

if TYPE_CHECKING:
    import threading

    from tracekeep.evidence.metadata import Metadata
    from tracekeep.keep.backup import BackupReport
    from tracekeep.keep.forget.report import ForgetReport
    from tracekeep.keep.importing import ImportReport
    from tracekeep.keep.restore import RestoreReport
    from tracekeep.sync.report import Progress, SyncReport
    from tracekeep.when import When


class Keeping(OpenFolder):
    def sync(
        self, *paths: StrPath, progress: Progress | None = None, jobs: int | None = None
    ) -> SyncReport:
        """Archive and index these files and folders, and remember the folders.

        With none: the runtimes' standard folders and the remembered ones. `jobs` is the most worker
        processes to start: by default one for each core, within a budget of memory.
        """
        from tracekeep.sync.report import Tracker
        from tracekeep.sync.run import sync

        self.close()
        return self._repriced(sync(self.folder, paths, Tracker(progress, jobs=jobs)))

    def watch(
        self,
        *paths: StrPath,
        on_sync: Callable[[SyncReport], None] = lambda _report: None,
        stop: threading.Event | None = None,
    ) -> None:
        """Sync whenever a trace changes, until `stop` is set."""
        from tracekeep.sync.watch import watch

        watch(self.folder, paths, on_sync, stop)

    def remove_folder(self, path: StrPath) -> None:
        """Stop syncing a remembered folder. What was captured from it stays."""
        from tracekeep.sync.run import remove_folder

        remove_folder(self.folder, path)

    def rebuild(self, *, progress: Progress | None = None, jobs: int | None = None) -> SyncReport:
        """Derive the index anew from the archive alone."""
        from tracekeep.sync.report import Tracker
        from tracekeep.sync.run import rebuild

        self.close()
        return rebuild(self.folder, Tracker(progress, jobs=jobs))

    def start_over(self) -> list[str]:
        """Go on without the archive or the ledger, if one has gone and there is no backup.

        A new archive empties the index. A new ledger has a new key. Return the new stores' names.
        """
        from tracekeep.sync.report import Tracker
        from tracekeep.sync.run import start_over

        self.close()
        return start_over(self.folder, Tracker())

    def restore(
        self,
        *sessions: str,
        to: StrPath,
        all: bool = False,
        generation: int | None = None,
        partial: bool = False,
    ) -> RestoreReport:
        """Write Sessions' files, or `all` files, under `to` as they lay under a home folder.

        With `partial`, a file of which the archive has lost Records is written without them.
        """
        from tracekeep.keep.restore import Choice, restore

        if all == bool(sessions):
            raise InvalidInputError("name the Sessions to restore, or ask for all")
        return restore(
            self.folder, None if all else sessions, Path(to), Choice(generation, partial)
        )

    def forget(
        self,
        *sessions: str,
        project: StrPath | None = None,
        older_than: When | None = None,
        subagents: bool = False,
        records: Sequence[int | str] = (),
        secret: str | None = None,
        content: Sequence[str] = (),
        origin: str | None = None,
        among: Collection[int] | None = None,
        dry_run: bool = False,
    ) -> ForgetReport:
        """Erase Sessions, Records, or every Record that holds `secret`. It cannot be undone.

        Of the ledger, `records` also takes its ids, and `content` the hashes of payloads.
        To erase no Session but those that a dry run showed, give their `session_id`s as `among`.
        Unless the report's `failed` is empty, something may be left.
        """
        from tracekeep.keep.forget.run import forget
        from tracekeep.keep.forget.selection import Selection
        from tracekeep.sync.report import Tracker

        self.close()
        # One text would be read digit by digit, and each digit names a Record.
        if isinstance(records, str) or isinstance(content, str):
            raise InvalidInputError("give `records` and `content` as lists, even of one")
        if not isinstance(secret, str | None):
            raise InvalidInputError(f"give the `secret` as a str, not as {type(secret).__name__}")
        folder = None if project is None else os.fspath(project)
        names = [record_name(each) for each in records]
        selection = Selection(
            sessions, folder, older_than, subagents, names, secret, content, origin, among
        )
        return forget(self.folder, selection, Tracker(), dry_run=dry_run)

    def backup(self, to: StrPath, *, include_key: bool | None = None) -> BackupReport:
        """Copy what cannot be derived again into a folder, while writers go on.

        By default the ledger's key is copied if it lives in the data folder.
        """
        from tracekeep.keep.backup import backup
        from tracekeep.proving.audit import failures_of_stores

        return backup(self.folder, Path(to), include_key, failures_of_stores)

    def import_archive(
        self,
        path: StrPath,
        *,
        origin: str | None = None,
        merge: bool = False,
        progress: Progress | None = None,
    ) -> ImportReport:
        """Take in a backup or another machine's data folder, doubling nothing, and mend damage.

        `origin` names whose history it is. With that or `merge`, its ledger and key never come.
        What that origin has forgotten since its last import is erased here.
        """
        from tracekeep.keep.importing import import_archive
        from tracekeep.sync.report import Tracker

        self.close()
        return import_archive(
            self.folder, Path(path), Tracker(progress), origin=origin, history_alone=merge
        )

    def metadata(self, session: str) -> Metadata:
        from tracekeep.evidence.metadata import read_metadata
        from tracekeep.evidence.store import Evidence

        with Evidence(self.folder) as evidence:
            return read_metadata(evidence, *self._identity(session))

    def set_metadata(
        self, session: str, json: str | None, *, if_version: int | None = None
    ) -> Metadata:
        """Replace a Session's JSON text, or with None delete it.

        A Session that is not indexed yet is named in full, as `runtime:native_id`.
        """
        from tracekeep.evidence.metadata import write_metadata
        from tracekeep.sync.run import editing

        identity = self._identity(session)
        with editing(self.folder) as evidence:
            return write_metadata(evidence, *identity, json, if_version)

    def _identity(self, name: str) -> tuple[str, str]:
        from tracekeep.query.sessions import find_session

        try:
            with self._reading() as db:
                found = find_session(db, name)
        except (NotFoundError, NoIndexError):
            from tracekeep.runtimes.registry import runtimes

            runtime, _, native_id = name.partition(":")
            if runtime in runtimes() and native_id:
                return runtime, native_id
            raise
        return found.runtime, found.native_id
