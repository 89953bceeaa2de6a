"""The Python API. Every front end is a thin caller of it.

Each method imports what it needs when it is called, so that a command pays for nothing else.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

import apsw

from tracekeep.database import store_errors
from tracekeep.errors import InvalidInputError, NoIndexError, NotFoundError
from tracekeep.folder import StrPath, create_folder, data_folder
from tracekeep.index.schema import FILE_NAME, VERSION

if TYPE_CHECKING:
    import threading

    from tracekeep.evidence.metadata import Metadata
    from tracekeep.keep.backup import BackupReport, ImportReport
    from tracekeep.keep.forget import ForgetReport
    from tracekeep.keep.report import Progress, SyncReport
    from tracekeep.keep.restore import RestoreReport
    from tracekeep.query.connection import IndexReader
    from tracekeep.query.records import Record
    from tracekeep.query.schema import Schema
    from tracekeep.query.search import SearchResult
    from tracekeep.query.sessions import Session, SessionList
    from tracekeep.query.sql import Parameters, SqlResult
    from tracekeep.query.status import Status
    from tracekeep.query.transcript import Transcript
    from tracekeep.query.when import When


class History:
    """The agent history in one data folder. Threads may share it.

    A Session is named by a unique prefix of its native id. A `limit` of 0 means none. Questions
    never write, and never wait for a writer.
    """

    def __init__(self, data: StrPath | None = None) -> None:
        self.folder = data_folder(data)
        # Idle connections, each with the inode that it opened: a sync may replace the file.
        self._idle: list[tuple[int, IndexReader]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close(force=True)

    # Keeping

    def sync(self, *paths: StrPath, progress: Progress | None = None) -> SyncReport:
        """Archive and index these files and folders, and remember the folders.

        With none: the runtimes' standard folders and the remembered ones.
        """
        from tracekeep.keep.report import Effort
        from tracekeep.keep.sync import sync

        self.close()
        return sync(self.folder, paths, Effort(progress))

    def watch(
        self,
        *paths: StrPath,
        on_sync: Callable[[SyncReport], None] = lambda _report: None,
        stop: threading.Event | None = None,
    ) -> None:
        """Sync whenever a trace changes, until `stop` is set."""
        from tracekeep.keep.watch import watch

        watch(self.folder, paths, on_sync, stop)

    def remove_folder(self, path: StrPath) -> None:
        """Stop syncing a remembered folder. What was captured from it stays."""
        from tracekeep.keep.sync import remove_folder

        remove_folder(self.folder, path)

    def rebuild(self, *, progress: Progress | None = None) -> SyncReport:
        """Derive the index anew from the archive alone."""
        from tracekeep.keep.report import Effort
        from tracekeep.keep.sync import rebuild

        self.close()
        return rebuild(self.folder, Effort(progress))

    def restore(
        self, *sessions: str, to: StrPath, all: bool = False, generation: int | None = None
    ) -> RestoreReport:
        """Write Sessions' files, or `all` files, under `to` as they lay under a home folder."""
        from tracekeep.keep.restore import restore

        if all == bool(sessions):
            raise InvalidInputError("name the Sessions to restore, or ask for all")
        return restore(self.folder, None if all else sessions, Path(to), generation)

    def forget(
        self,
        *sessions: str,
        project: str | None = None,
        older_than: When | None = None,
        subagents: bool = False,
        records: Sequence[int] = (),
        secret: str | None = None,
        dry_run: bool = False,
    ) -> ForgetReport:
        """Erase Sessions, Records, or every Record that holds `secret`. It cannot be undone."""
        from tracekeep.keep.forget import Selection, forget
        from tracekeep.keep.report import Effort

        self.close()
        selection = Selection(sessions, project, older_than, subagents, records, secret)
        return forget(self.folder, selection, Effort(), dry_run=dry_run)

    def backup(self, to: StrPath) -> BackupReport:
        """Copy what cannot be derived again into a folder, while writers go on."""
        from tracekeep.keep.backup import backup

        return backup(self.folder, Path(to))

    def import_archive(self, path: StrPath, *, progress: Progress | None = None) -> ImportReport:
        """Merge a backup, or another machine's data folder, doubling nothing."""
        from tracekeep.keep.backup import import_archive
        from tracekeep.keep.report import Effort

        self.close()
        return import_archive(self.folder, Path(path), Effort(progress))

    # Asking

    def status(self) -> Status:
        """What is kept, and what was not understood."""
        from tracekeep.query.status import read_status

        with self._faults():
            return read_status(self.folder)

    def sessions(
        self,
        *,
        runtime: str | None = None,
        project: str | None = None,
        since: When | None = None,
        until: When | None = None,
        limit: int = 50,
    ) -> SessionList:
        """Sessions that were active in that time, the latest first."""
        from tracekeep.query.sessions import list_sessions

        with self._reading() as db:
            return list_sessions(
                db, runtime=runtime, project=project, since=since, until=until, limit=limit
            )

    def session(self, name: str) -> Session:
        from tracekeep.query.sessions import find_session

        with self._reading() as db:
            return find_session(db, name)

    def show(self, session: str) -> Transcript:
        """A Session's Items, Loop by Loop."""
        from tracekeep.query.sessions import find_session
        from tracekeep.query.transcript import read_transcript

        with self._reading() as db:
            return read_transcript(db, find_session(db, session))

    def search(
        self,
        query: str,
        *,
        runtime: str | None = None,
        project: str | None = None,
        since: When | None = None,
        until: When | None = None,
        limit: int = 20,
    ) -> SearchResult:
        """Items that have all of the query's words, the best first."""
        from tracekeep.query.search import search

        with self._reading() as db:
            return search(
                db, query, runtime=runtime, project=project, since=since, until=until, limit=limit
            )

    def sql(
        self,
        query: str,
        parameters: Parameters | None = None,
        *,
        limit: int = 1000,
        max_bytes: int = 4 << 20,
        timeout: float = 30,
    ) -> SqlResult:
        """Run one read-only statement. A `limit` of 0 lifts the bounds on rows and bytes."""
        from tracekeep.query.sql import run_sql

        with self._faults():
            return run_sql(self.folder, query, parameters, limit, max_bytes, timeout)

    @staticmethod
    def schema(*relations: str) -> Schema:
        """The SQL relations' columns, with example queries."""
        from tracekeep.query.schema import describe

        return describe(*relations)

    def record(self, record_id: int) -> Record:
        """A Record's raw bytes from the archive, checked against its fingerprint."""
        from tracekeep.query.records import read_record

        with store_errors(self.folder / "evidence.db"):
            return read_record(self.folder, record_id)

    # Users' metadata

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
        from tracekeep.evidence.store import Evidence

        identity = self._identity(session)
        create_folder(self.folder)
        with Evidence(self.folder, write=True) as evidence, store_errors(evidence.path):
            return write_metadata(evidence, *identity, json, if_version)

    def _identity(self, name: str) -> tuple[str, str]:
        try:
            found = self.session(name)
        except (NotFoundError, NoIndexError):
            from tracekeep.runtimes.registry import runtimes

            runtime, _, native_id = name.partition(":")
            if runtime in runtimes() and native_id:
                return runtime, native_id
            raise
        return found.runtime, found.native_id

    @contextmanager
    def _faults(self) -> Iterator[None]:
        path = self.folder / FILE_NAME
        with store_errors(path):
            try:
                yield
            except (apsw.CorruptError, apsw.NotADBError) as error:
                raise NoIndexError(
                    f"{path} is damaged ({error}). Run `tracekeep rebuild`: nothing is lost."
                ) from error

    @contextmanager
    def _reading(self) -> Iterator[IndexReader]:
        """One snapshot of the index."""
        from tracekeep.query.connection import IndexReader

        with self._faults():
            inode, db = 0, None
            with suppress(OSError, IndexError):
                inode = os.stat(self.folder / FILE_NAME).st_ino
                opened, db = self._idle.pop()
                if opened != inode or db.pragma("user_version") != VERSION:
                    db.close()
                    db = None
            db = db or IndexReader(self.folder)
            try:
                with db:
                    yield db
            finally:
                db.forget_blocks()
                self._idle.append((inode, db))
