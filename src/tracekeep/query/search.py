"""Ranked search over the text of all Items."""

from typing import Any

from msgspec import Struct

from tracekeep.index.relations import DUPLICATE
from tracekeep.model.ids import STRIDE
from tracekeep.query.connection import IndexReader
from tracekeep.query.sessions import Conditions, narrow, select_sessions
from tracekeep.query.snippets import snippet
from tracekeep.query.terms import match_expression, terms_of
from tracekeep.query.transcript import witnesses
from tracekeep.query.when import When, moment

SNIPPET_LENGTH = 200


class Hit(Struct):
    item_id: int
    # The Session's native id, and a prefix that names it.
    session: str
    short_id: str
    runtime: str
    working_directory: str | None
    # The Loop's position in the Session.
    loop: int | None
    occurred_at: int | None
    role: str
    snippet: str
    record_ids: list[int]
    active: bool


class SearchResult(Struct):
    hits: list[Hit]
    # False if there are more.
    complete: bool


def search(
    db: IndexReader,
    query: str,
    *,
    runtime: str | None = None,
    project: str | None = None,
    since: When | None = None,
    until: When | None = None,
    limit: int = 0,
) -> SearchResult:
    where = Conditions()
    where.add("item_search MATCH ?", match_expression(query))
    where.add(f"i.inherited != {DUPLICATE}")
    narrow(where, runtime, project)
    if since is not None:
        where.add("i.occurred_at >= ?", moment(since))
    if until is not None:
        where.add("i.occurred_at < ?", moment(until, end=True))
    rows: list[Any] = db.execute(
        f"""SELECT item_id, session_id, loop_id % {STRIDE}, occurred_at, role, record_id,
            witnesses, active
        FROM item_search CROSS JOIN _items AS i ON item_id = item_search.rowid
        JOIN _sessions AS s USING (session_id) WHERE {where}
        ORDER BY bm25(item_search), occurred_at DESC, item_id LIMIT ?""",
        (*where.bindings, limit + 1 if limit else -1),
    ).fetchall()
    terms, hits = terms_of(query), []
    for item_id, session_id, loop, at, role, record_id, others, active in rows[: limit or None]:
        (session,) = select_sessions(db, "session_id = ?", session_id)
        text = db.item_text(item_id) or ""
        hits.append(
            Hit(
                item_id, session.native_id, session.short_id, session.runtime,
                session.working_directory, loop, at, role, snippet(text, terms, SNIPPET_LENGTH),
                witnesses(record_id, others), bool(active),
            )
        )  # fmt: skip
    return SearchResult(hits, len(hits) == len(rows))
