"""The tools. Their docstrings and annotations are what the model reads."""

import re
from collections.abc import Mapping
from itertools import chain
from typing import Annotated, Any, Literal, Unpack

from pydantic import Field

from tracekeep import wording
from tracekeep.api import Filters, History, ListFilters, SearchFilters, UsageFilters
from tracekeep.api.filters import filters_of
from tracekeep.errors import InvalidInputError
from tracekeep.figures import clipped
from tracekeep.mcp import replies
from tracekeep.mcp.advice import after_no_hits, without
from tracekeep.mcp.blame import blame_reply
from tracekeep.mcp.changes import changes_reply
from tracekeep.mcp.replies import Reply
from tracekeep.model.item_refs import id_in_ref, item_id_of, item_ref

_SECONDS = 10
_LONGEST_VALUE = 2000
_USAGE_COLUMNS = ("calls", "input", "cached", "cache_write", "output", "cost_usd", "unpriced_calls")
_PARTIAL = {
    "common": "Very many Items match, so only recent ones were ranked: add a word or a filter.",
    "time_limit": "The scan reached its time limit, so there may be more: add a filter.",
}

Offset = Annotated[int, Field(ge=0, le=10**9)]
Id = Annotated[int, Field(ge=0, lt=2**63)]
ItemName = str | Id | None
# In tokens. With a page of hits, a read around one of them stays under 1,500.
_BUDGETS = {"around": 650, "transcript": 4000, "outline": 2000, "brief": 2000}


class Tools:
    NAMES = ("search", "read", "sql", "schema", "usage", "digest", "blame", "evidence")

    def __init__(self, history: History) -> None:
        assert history.masked
        self._history = history

    def search(
        self,
        query: str = "",
        mode: Literal["words", "exact", "substring", "regex"] = "words",
        limit: Annotated[int, Field(ge=1, le=40)] = 6,
        offset: Offset = 0,
        **filters: Unpack[SearchFilters],
    ) -> Reply:
        """Search past agent sessions: conversation, reasoning, commands and tool output.

        Ask in plain words; hits are ranked. Exact: "a phrase", a OR b, a NOT b, prefix*.
        With no query, lists the latest sessions.
        """
        if not query.strip():
            return self._sessions(filters, limit, offset)
        how: dict[str, Any] = {
            "exact": mode == "exact",
            "substring": mode == "substring",
            "regex": mode == "regex",
            **filters,
        }
        found = self._history.search(query, limit=limit, offset=offset, timeout=_SECONDS, **how)
        lines = []
        for each in found.sessions:
            hits = (
                h for h in found.hits if (h.runtime, h.session) == (each.runtime, each.native_id)
            )
            lines += [replies.session_line(each), *map(replies.hit_line, hits)]
        advice = [
            f'Next: read(around="{found.hits[0].ref}"), or another hit.'
            if lines
            else "Nothing more matches."
            if offset
            else f"Nothing matches. {after_no_hits(self._history, query, mode, filters)}",
            found.note,
            found.weak and wording.WEAK_HITS,
            _PARTIAL.get(found.incomplete_reason or ""),
            not found.complete and len(found.hits) == limit and f"More: offset={offset + limit}.",
        ]
        return Reply("\n".join(lines), " ".join(each for each in advice if each))

    def _sessions(self, filters: Mapping[str, Any], limit: int, offset: int) -> Reply:
        given = {name: value for name, value in filters.items() if value}
        if of_items := given.keys() - filters_of(ListFilters):
            raise InvalidInputError(f"{min(of_items)} needs a query")
        found = self._history.sessions(limit=limit, offset=offset, **given)
        more = "" if found.complete else f" More: offset={offset + limit}."
        more = more if found.total else f" {without(given)}"
        lines = map(replies.session_line, found.sessions)
        return Reply("\n".join(lines), f"Sessions that match: {found.total:,}.{more}")

    def read(
        self,
        session: Annotated[str, Field(description="Its id, or the start of it.")] = "",
        loops: Annotated[str | int | None, Field(description="Such as 2, 2-5 or last.")] = None,
        around: Annotated[
            ItemName, Field(description="A hit's id: it, with its request and answer.")
        ] = None,
        item: Annotated[ItemName, Field(description="One item's whole text, by offset.")] = None,
        view: Literal["transcript", "outline", "brief", "changes", "before"] = "transcript",
        offset: Offset = 0,
        budget: Annotated[int | None, Field(ge=300, le=8000, description="In tokens.")] = None,
        file: str = "",
    ) -> Reply:
        """Read around a hit, or a session or some of its loops (a loop is one request's work).

        An item's id, such as i12.345, needs no session. "outline" lists the requests. "brief" is a
        hand-off: goal, corrections, files changed, failures and last state. "changes" is the net
        diff. file lists its versions; add item for one.
        """
        named = around if item is None else item
        if file or view in ("changes", "before"):
            before = view == "before"
            return changes_reply(self._history, session, loops, file, named, offset, before=before)
        if not session and named is None:
            raise InvalidInputError("give a session, or an item's id as around or item")
        name = session or item_ref(item_id_of(named or 0))
        if view == "brief":
            if loops is not None:
                raise InvalidInputError("a brief is of a whole session, and takes no loops")
            brief = self._history.brief(name, budget=budget or _BUDGETS[view])
            return Reply(brief.markdown(), "read(item=ID) gives all of an entry.")
        if view == "outline":
            outline = self._history.outline(name, loops=loops, budget=budget or _BUDGETS[view])
            return replies.outline_reply(outline)
        if item is not None:
            (found,) = self._history.show(name, around=item, context=0).items()
            call = f'read(item="{item_ref(found.item_id)}"'
            return replies.page(found.text or "", offset, replies.item_line(found), call)
        is_around = around is not None or (loops is None and id_in_ref(name) is not None)
        budget = budget or _BUDGETS["around" if is_around else view]
        transcript = self._history.show(
            name, loops=loops, around=around, framed=True, budget=budget
        )
        advice = ""
        if left := transcript.left_out:
            advice = (
                f"Left out: about {left.tokens:,} tokens. Go on with item, loops, a larger budget "
                'or view="outline".'
            )
        return Reply("\n".join(replies.transcript_lines(transcript, is_around)), advice)

    def sql(
        self,
        query: str,
        parameters: dict[str, str | int | float | None] | None = None,
        limit: Annotated[int, Field(ge=1, le=1000)] = 100,
    ) -> Reply:
        """Run one SQLite SELECT over sessions, loops, items, model_calls and more: see schema.

        `query` may be a named query's name. `parameters` binds :names.
        """
        if re.fullmatch(r"[\w-]+", query.strip()):
            query = self._history.named_query(query.strip()).sql
        result = self._history.sql(
            query, parameters, limit=limit, max_bytes=64 << 20, timeout=_SECONDS
        )
        rows = [
            [v.hex() if isinstance(v, bytes) else v for v in row.values()] for row in result.rows
        ]
        short = [[clipped(v, _LONGEST_VALUE) if type(v) is str else v for v in r] for r in rows]
        lines = replies.fitting(
            chain([replies.row_line(result.columns)], map(replies.row_line, short))
        )
        shown, advice = len(lines) - 1, []
        if shown < len(rows) or not result.complete:
            reason = "size_limit" if shown < len(rows) else result.incomplete_reason
            advice.append(
                f"Cut after {shown:,} rows ({reason}). Aggregate, or page with LIMIT and OFFSET."
            )
        if short[:shown] != rows[:shown]:
            advice.append(
                f"Values that end in … were cut at {_LONGEST_VALUE:,} characters: use substr()."
            )
        return Reply("\n".join(lines), " ".join(advice))

    def schema(self, relations: list[str] | None = None) -> Reply:
        """Describe the SQL relations' columns, and the named queries. Name some for examples."""
        described = self._history.schema(*dict.fromkeys(relations or ()))
        lines = list(replies.schema_lines(described, examples=bool(relations)))
        if not relations:
            lines += replies.named_query_lines(self._history.named_queries())
        return Reply("", "\n".join(replies.fitting(lines)))

    def usage(
        self,
        by: Literal[
            "day", "week", "month", "model", "project", "runtime", "origin", "session"
        ] = "day",
        limit: Annotated[int, Field(ge=1, le=100)] = 30,
        **filters: Unpack[UsageFilters],
    ) -> Reply:
        """Tokens and cost at list prices: the latest periods, or else the costliest rows.

        `input` includes cached tokens. A session counts with its subagents. Filters as in search.
        """
        usage, titled = self._history.usage(by, limit=limit, **filters), by == "session"
        lines = [
            replies.row_line([by, *_USAGE_COLUMNS, *(["title"] if titled else [])]),
            replies.usage_line("total", usage.total, titled),
            *(replies.usage_line(row.key, row, titled) for row in usage.rows),
        ]
        advice = [
            not usage.rows and f"No model call matches. {without(filters)}".strip(),
            not usage.complete and "The total has more rows: raise limit, or set since and until.",
            bool(usage.unpriced_models) and "The cost leaves out calls to unpriced models.",
            bool(low := usage.total.lower_bound_calls)
            and f"The cost is a lower bound: {low} of the calls may have been billed more.",
        ]
        return Reply("\n".join(lines), " ".join(each for each in advice if each))

    def digest(
        self, limit: Annotated[int, Field(ge=1, le=100)] = 20, **filters: Unpack[Filters]
    ) -> Reply:
        """What got done and what is unfinished, by project and day. By default, the last 7 days."""
        digest = self._history.digest(limit=limit, **filters)
        if not digest.projects:
            return Reply("", "No work matches. Try an earlier since, or fewer filters.")
        more = "" if digest.complete else "Earlier work is only in the totals: raise limit."
        return Reply("\n".join(replies.digest_lines(digest)), more)

    def blame(
        self,
        path: Annotated[str, Field(description="Absolute. With commit, the repository.")] = ".",
        first: int | None = None,
        last: int | None = None,
        commit: Annotated[str | None, Field(description="Or a range, main..HEAD.")] = None,
    ) -> Reply:
        """Why is this line here? The session, request and edit behind a file's lines or a commit.

        `first` alone is one line.
        """
        if commit is None:
            return blame_reply(self._history.blame(path, first, first if last is None else last))
        if first is not None or last is not None:
            raise InvalidInputError("give lines of a file, or a commit, not both")
        return blame_reply(self._history.blame_commit(commit, path))

    def evidence(self, record_id: Id, offset: Offset = 0) -> Reply:
        """The raw line of a trace file behind a fact, checked against its stored fingerprint."""
        record = self._history.record(record_id)
        digest = record.fingerprint
        checked = f"SHA-256 {digest}, verified" if digest else "verified, then masked"
        gone = " (gone; this is from the archive)" if record.missing else ""
        place = f"{record.locator}:{record.position + 1}{gone}"
        head = f"{record.runtime} {record.session} | {place} | {checked}"
        text = record.content.decode(errors="replace")
        return replies.page(text, offset, head, f"evidence(record_id={record_id}")
