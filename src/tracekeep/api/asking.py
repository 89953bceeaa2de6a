"""Questions about history."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracekeep.api.folder import OpenFolder
from tracekeep.database import store_errors

if TYPE_CHECKING:
    from tracekeep.query.records import Record
    from tracekeep.query.schema import Schema
    from tracekeep.query.search import SearchResult
    from tracekeep.query.sessions import Session, SessionList
    from tracekeep.query.sql import Parameters, SqlResult
    from tracekeep.query.status import Status
    from tracekeep.query.transcript import Transcript
    from tracekeep.query.when import When


class Asking(OpenFolder):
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
