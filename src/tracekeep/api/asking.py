"""Questions about history."""

from __future__ import annotations

import time
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Unpack

from tracekeep.api.filters import CallFilters, Filters, ListFilters, SearchFilters, UsageFilters
from tracekeep.api.folder import OpenFolder, scope_of
from tracekeep.errors import InvalidInputError, TracekeepError
from tracekeep.folder import SEMANTIC_FILE
from tracekeep.model.ids import is_ledger_record, record_name
from tracekeep.model.item_refs import item_id_of

if TYPE_CHECKING:
    from collections.abc import Mapping
    from contextlib import AbstractContextManager
    from datetime import tzinfo

    from tracekeep.query.connection import IndexReader
    from tracekeep.query.digest.report import Digest
    from tracekeep.query.images import Image
    from tracekeep.query.listing import SessionList
    from tracekeep.query.reading.excerpt import LoopChoice
    from tracekeep.query.reading.overview import Overview
    from tracekeep.query.reading.transcript import Item, Transcript
    from tracekeep.query.reading.window import Window
    from tracekeep.query.records import Record, Seal
    from tracekeep.query.search.hits import SearchResult
    from tracekeep.query.sessions import Session
    from tracekeep.query.sql.named import NamedQuery
    from tracekeep.query.sql.running import Parameters, SqlResult
    from tracekeep.query.sql.schema import Schema
    from tracekeep.query.status import Status
    from tracekeep.query.totals.calls import ToolCalls
    from tracekeep.query.totals.spent import Spent
    from tracekeep.query.totals.stats import Stats
    from tracekeep.query.totals.usage import ModelCalls, Usage, UsageRow
    from tracekeep.sync.freshness import Freshness
    from tracekeep.sync.report import Progress, SyncReport

_LARGEST_BOUND = 10**15
_CHECK_SECONDS = 60


class Asking(OpenFolder):
    # Whether a question warns, at most once a minute, that the index is behind.
    warn_behind = True
    _checked_at = float("-inf")

    def freshness(self) -> Freshness:
        """Whether there is history, or a change of prices, that the index lacks."""
        from tracekeep.query.totals.pricing import read_price_state
        from tracekeep.sync.freshness import read_freshness

        with self._reading() as db:
            state = read_freshness(self.folder, db)
            state.behind |= read_price_state(self.folder, db).changed
            return state

    def is_watched(self) -> bool:
        """Whether `watch` is capturing into this folder."""
        from tracekeep import lock

        with self._faults():
            return lock.is_held(self.folder, lock.WATCHER)

    def catch_up(
        self, seconds: float | None = None, *, progress: Progress | None = None
    ) -> SyncReport:
        """Sync for about that long. If another process is writing, raise `BusyError` at once."""
        from tracekeep.sync.report import Tracker
        from tracekeep.sync.run import catch_up

        self.close()
        return self._repriced(catch_up(self.folder, Tracker(progress, seconds)))

    def status(self) -> Status:
        """What is kept, and what was not understood."""
        from tracekeep.query.status import read_status

        with self._faults():
            return read_status(self.folder)

    def sessions(
        self,
        *,
        limit: int = 50,
        offset: int = 0,
        subagents: bool = True,
        parent: int | None = None,
        **filters: Unpack[ListFilters],
    ) -> SessionList:
        """Sessions that were active in that time, the latest first.

        The ledger's decision cycles are only counted, unless `runtime` is "ledger". Without
        `subagents`, those whose parent is indexed are left out, unless `session`, `tool`, `program`
        or `edited` asks for them. A `session_id` as `parent` lists its own forks and subagents.
        """
        from tracekeep.query.listing import list_sessions

        scope = scope_of(ListFilters, filters)
        with self._asking(limit=limit, offset=offset) as db:
            return list_sessions(db, scope, limit, offset, subagents=subagents, parent=parent)

    def spent(self, *session_ids: int) -> dict[int, Spent]:
        """The tokens and cost of each Session with its subagents, if they made any model call."""
        from tracekeep.query.totals.spent import read_spent

        with self._reading() as db:
            return read_spent(db, list(session_ids))

    def names(self, kind: str) -> list[str]:
        """Those of every project, runtime, origin, model, tool or agent."""
        from tracekeep.query.listing import names

        with self._reading() as db:
            return names(db, kind)

    def sessions_beginning(self, prefix: str) -> list[Session]:
        """The latest 50 whose native id begins so."""
        from tracekeep.query.listing import sessions_beginning

        with self._reading() as db:
            return sessions_beginning(db, prefix)

    def session(self, name: str | int) -> Session:
        """By its name, or by its `session_id`."""
        from tracekeep.query.sessions import find_session, session_with_id

        with self._reading() as db:
            return session_with_id(db, name) if isinstance(name, int) else find_session(db, name)

    def show(
        self,
        session: str,
        *,
        loops: LoopChoice | None = None,
        around: int | str | None = None,
        context: int = 5,
        framed: bool = False,
        tree: bool = False,
        budget: int | None = None,
    ) -> Transcript:
        """A Session's Items, Loop by Loop.

        `loops` chooses some by position (`2`, `[0, 3]`, `"2-5,last"`); `around` is an Item's id,
        shown with `context` Items on each side. A hit's `ref` as `session` means the same.
        `framed` adds the request and the answer of that Item's Loop.
        `tree` adds its forks' and subagents' Items. A
        `budget` of tokens shortens and drops Items, and `left_out` then says which.
        """
        from tracekeep.query.reading.budget import read_within
        from tracekeep.query.reading.excerpt import chosen_items
        from tracekeep.query.reading.naming import find_place
        from tracekeep.query.reading.transcript import read_transcript

        with self._asking(context=context) as db:
            found, named = find_place(db, session)
            if around is None and loops is None:
                around = named
            around = None if around is None else item_id_of(around)
            chosen = chosen_items(db, found, loops, around, context, framed=framed)
            if budget is None:
                return read_transcript(db, found, chosen, tree=tree)
            return read_within(db, found, chosen, tree, budget, around, framed=framed)

    def page(
        self,
        session_id: int,
        *,
        after: int | None = None,
        before: int | None = None,
        item: int | None = None,
        loop: int | None = None,
        end: bool = False,
    ) -> tuple[Window, Overview]:
        """A bounded part of a Session: its start or `end`, by an Item, or at a Loop."""
        from tracekeep.query.reading.overview import read_overview
        from tracekeep.query.reading.window import read_window
        from tracekeep.query.sessions import session_with_id

        with self._reading() as db:
            session = session_with_id(db, session_id)
            window = read_window(
                db, session, after=after, before=before, around=item, loop=loop, end=end
            )
            shown = (each.loop.position for each in window.transcript.sections if each.loop)
            return window, read_overview(db, session, next(shown, 0))

    def item(self, item_id: int | str) -> tuple[Session, Item]:
        """An Item with all of its text, and its Session."""
        from tracekeep.query.reading.window import read_item

        with self._reading() as db:
            return read_item(db, item_id_of(item_id))

    def arguments(self, item_id: int | str) -> Any:
        """The arguments of a tool's call, as decoded JSON. None for any other Item."""
        from tracekeep.query.reading.window import read_arguments

        with self._reading() as db:
            return read_arguments(db, item_id_of(item_id))

    def search(
        self,
        query: str,
        *,
        exact: bool = False,
        substring: bool = False,
        regex: bool = False,
        limit: int = 20,
        offset: int = 0,
        timeout: float = 10,
        **filters: Unpack[SearchFilters],
    ) -> SearchResult:
        """The Items that come closest to the query, the best first and grouped by Session.

        With `exact`, only those that have all its words as they are written.
        With `substring` or `regex` the text itself is read, for at most `timeout` seconds. A
        `limit` of 0 gives every match, repeats too.
        """
        from tracekeep.query.search.hits import search

        if exact + substring + regex > 1:
            raise InvalidInputError("choose one of exact, substring and regex")
        mode = "substring" if substring else "regex" if regex else "exact" if exact else "ranked"
        scope = scope_of(SearchFilters, filters)
        with self._asking(limit=limit, offset=offset, timeout=timeout) as db:
            if mode == "ranked" and (self.folder / SEMANTIC_FILE).exists():
                from tracekeep.query.meaning.ranking import search_with_meaning

                return search_with_meaning(db, self.folder, query, scope, limit, offset)
            return search(db, query, scope, mode=mode, limit=limit, offset=offset, timeout=timeout)

    def usage(
        self,
        by: str = "day",
        *,
        limit: int = 0,
        zone: tzinfo | None = None,
        **filters: Unpack[UsageFilters],
    ) -> Usage:
        """Tokens and cost by local day, week or month, or by model, project, runtime or origin.

        By session, each counts with its subagents. A `limit` keeps the latest or costliest rows.
        Days begin at midnight in `zone`, if it is given.
        """
        from tracekeep.query.totals.usage import read_usage

        with self._asking(limit=limit) as db:
            return read_usage(db, by, scope_of(UsageFilters, filters), limit, zone)

    def costliest(
        self, pages: Mapping[str, range], *, sort: str = "cost", **filters: Unpack[UsageFilters]
    ) -> dict[str, list[UsageRow]]:
        """For several keys in one pass, the rows of `usage` that have these places.

        They are ranked by `cost`, or by `input` or `output` tokens.
        """
        from tracekeep.query.totals.usage import read_costliest

        with self._asking() as db:
            return read_costliest(db, scope_of(UsageFilters, filters), pages, sort)

    def model_calls(
        self,
        by: str = "day",
        key: str | None = None,
        *,
        limit: int = 0,
        **filters: Unpack[UsageFilters],
    ) -> ModelCalls:
        """The calls, each with its Record, behind a row of `usage` or with no `key` its total.

        The costliest are first. The key of a row that has none is "unknown".
        """
        from tracekeep.query.totals.usage import read_calls

        with self._asking(limit=limit) as db:
            return read_calls(db, by, key, scope_of(UsageFilters, filters), limit)

    def stats(
        self, *, sort: str = "count", limit: int = 10, offset: int = 0, **filters: Unpack[Filters]
    ) -> Stats:
        """Tools, programs and edited files by `count`, `failures` or `time`, and how Loops went."""
        from tracekeep.query.totals.stats import read_stats

        with self._asking(limit=limit, offset=offset) as db:
            return read_stats(db, scope_of(Filters, filters), sort, limit, offset)

    def tool_calls(
        self, *, limit: int = 20, offset: int = 0, **filters: Unpack[CallFilters]
    ) -> ToolCalls:
        """The calls that `stats` counts for a tool, a program or a file, the latest first."""
        from tracekeep.query.totals.calls import read_tool_calls

        with self._asking(limit=limit, offset=offset) as db:
            return read_tool_calls(db, scope_of(CallFilters, filters), limit, offset)

    def digest(self, *, limit: int = 0, **filters: Unpack[Filters]) -> Digest:
        """What got done, by project and local day. Each Session counts with its subagents.

        Without `since`, `until` or `session`, it covers today and the six days before. A `limit`
        keeps the latest entries, each of which is one Session on one day.
        """
        from tracekeep.query.digest.report import read_digest

        with self._asking(limit=limit) as db:
            return read_digest(db, scope_of(Filters, filters), limit)

    def _asking(self, **bounds: float) -> AbstractContextManager[IndexReader]:
        for name, bound in bounds.items():
            if not 0 <= bound <= _LARGEST_BOUND:
                raise InvalidInputError(f"{name} must be from 0 to {_LARGEST_BOUND}, not {bound}")
        self._warn_if_behind(stacklevel=4)
        return self._reading()

    def _warn_if_behind(self, stacklevel: int = 3) -> None:
        if self.warn_behind and time.monotonic() - self._checked_at > _CHECK_SECONDS:
            self._checked_at = time.monotonic()
            stacklevel += self.masked  # Its questions are called through a guard.
            with suppress(TracekeepError):  # The question itself says if it cannot be answered.
                state = self.freshness()
                if state.behind:
                    warnings.warn("tracekeep's index is behind: call sync()", stacklevel=stacklevel)
                if state.incomplete:
                    warnings.warn(
                        "some files are not wholly indexed: see status()", stacklevel=stacklevel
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
        from tracekeep.query.sql.running import run_sql

        with self._faults():
            self._warn_if_behind()
            return run_sql(self.folder, query, parameters, limit, max_bytes, timeout, self.masked)

    def named_queries(self) -> list[NamedQuery]:
        """Those that are shipped, and the `.sql` files in the data folder's `queries`."""
        from tracekeep.query.sql.named import named_queries

        return named_queries(self.folder)

    def named_query(self, name: str) -> NamedQuery:
        from tracekeep.query.sql.named import named_query

        return named_query(self.folder, name)

    @staticmethod
    def schema(*relations: str) -> Schema:
        """The SQL relations' columns, with example queries."""
        from tracekeep.query.sql.schema import describe

        return describe(*relations)

    def record(self, record_id: int | str) -> Record:
        """A Record's raw bytes from the archive, checked against its fingerprint."""
        from tracekeep.query.records import find_record, read_record

        if isinstance(record_id := record_name(record_id), str):
            with self._reading() as db:
                record_id = find_record(db, record_id)
        if self.masked:
            from tracekeep.query.masked.reader import as_masked

            with self._reading() as db:
                return as_masked(db).shown_record(record_id)
        with self._faults():
            return read_record(self.folder, record_id)

    def images(self, record_id: int | str) -> list[Image]:
        """The PNG, JPEG, GIF and WebP images in a Record."""
        from tracekeep.query.images import images_in

        return images_in(self.record(record_id).content)

    def item_images(self, item_id: int) -> list[Image]:
        """From its exact Records: masking cannot read an image, and could only damage it."""
        from tracekeep.query.images import images_in
        from tracekeep.query.records import read_record

        _, item = self.item(item_id)
        records = item.record_ids if item.has_images else []
        with self._faults():
            return images_in(b"\n".join(read_record(self.folder, n).content for n in records))

    def items_of(self, record_id: int, limit: int = 0) -> list[tuple[int, str]]:
        """The id and role of the Items whose first Record it is."""
        from tracekeep.query.records import items_of

        with self._reading() as db:
            return items_of(db, record_id, limit or -1)

    def seal(self, record_id: int) -> Seal | None:
        """None if the Record is not sealed yet. A ledger's record is signed itself."""
        from tracekeep.query.records import logged_as, read_seal

        if is_ledger_record(record_id):
            with self._reading() as db:
                return logged_as(db, record_id)
        with self._faults():
            return read_seal(self.folder, record_id)
