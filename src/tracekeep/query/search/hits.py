"""Search over the text of all Items."""

from collections.abc import Callable
from functools import partial

from msgspec import Struct

from tracekeep.errors import InvalidInputError
from tracekeep.model.ids import STRIDE
from tracekeep.query.connection import IndexReader, record_ids
from tracekeep.query.scope import Scope
from tracekeep.query.search.candidates import TOOL_NAME, Candidate, ranked
from tracekeep.query.search.snippets import Span, places, snippet
from tracekeep.query.search.terms import parse
from tracekeep.query.search.words import Amended, ranked_words
from tracekeep.query.sessions import Session, sessions_by_id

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
    tool_name: str | None
    failed: bool | None
    # The start and end of each match in the snippet, in characters.
    marks: list[tuple[int, int]]
    # How many other matches have the same role and text, and are not listed.
    repeats: int


class SearchResult(Struct):
    # A Session's hits are together, and the Session with the best hit is first.
    hits: list[Hit]
    # False if there are more, or may be.
    complete: bool
    # "limit"; "common" if only recent matches were ranked; "time_limit" if a scan was stopped.
    incomplete_reason: str | None
    # The hits' Sessions, in the same order.
    sessions: list[Session]


def search(
    db: IndexReader,
    query: str,
    scope: Scope,
    *,
    mode: str = "words",
    limit: int = 0,
    offset: int = 0,
    timeout: float = 0,
) -> SearchResult:
    wanted = limit and offset + limit
    locate: Callable[[str], list[Span]]
    if mode == "words":
        parsed = parse(query)
        if db.masked:
            from tracekeep.query.masked.search import ranked_as_shown

            order, cut_by = ranked_as_shown(db, parsed, scope, wanted)
        else:
            order, cut_by = ranked_words(db, parsed, scope, wanted, Amended())
        locate = partial(places, terms=parsed.wanted())
    else:
        from tracekeep.query.search.scan import Regex, Substring, scan

        if not query:
            raise InvalidInputError("the query is empty")
        text = query.encode(errors="replace").decode()
        pattern = Regex(text, masked=db.masked) if mode == "regex" else Substring(text)
        candidates, cut_by = scan(db, pattern, scope, wanted, timeout)
        order, locate = ranked(candidates, collapse=bool(limit)), pattern.places
    page = order[offset : wanted or None]
    reason = cut_by or ("limit" if 0 < wanted < len(order) else None)
    sessions = sessions_by_id(db, (each.session_id for each, _ in page))
    grouped: dict[int, list[Hit]] = {}
    for each, repeats in page:
        hit = _hit(db, each, sessions[each.session_id], locate, repeats)
        grouped.setdefault(each.session_id, []).append(hit)
    hits = [hit for group in grouped.values() for hit in group]
    return SearchResult(hits, reason is None, reason, [sessions[each] for each in grouped])


def _hit(
    db: IndexReader,
    found: Candidate,
    session: Session,
    locate: Callable[[str], list[Span]],
    repeats: int,
) -> Hit:
    loop, record_id, others, tool, failed, *place = db.execute(
        f"""SELECT loop_id % {STRIDE}, record_id, witnesses, {TOOL_NAME}, failed, block_id,
            text_start, text_bytes FROM _items AS i WHERE item_id = ?""",
        (found.item_id,),
    ).get
    text = db.text(*place) or ""
    excerpt, matches = snippet(text, locate(text), SNIPPET_LENGTH)
    whose = session.native_id, session.short_id, session.runtime, session.working_directory
    what = found.occurred_at, found.role, excerpt, record_ids(record_id, others)
    state = bool(found.active), tool, None if failed is None else bool(failed)
    return Hit(found.item_id, *whose, loop, *what, *state, matches, repeats)
