"""Search over the text of all Items."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from msgspec import Struct

from tracekeep.errors import InvalidInputError
from tracekeep.model.ids import STRIDE
from tracekeep.query.connection import IndexReader
from tracekeep.query.reading.transcript import witnesses
from tracekeep.query.search.candidates import TOOL_NAME, Candidate, Filters
from tracekeep.query.search.ranking import ranked
from tracekeep.query.search.snippets import Span, places, snippet
from tracekeep.query.search.terms import Query, parse
from tracekeep.query.search.words import find_words, with_punctuation
from tracekeep.query.sessions import Session, sessions_by_id

SNIPPET_LENGTH = 200
# How many of the best hits are read to see whether they have a term's punctuation too.
_MOST_READ = 100

_Ranked = list[tuple[Candidate, int]]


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
    filters: Filters,
    *,
    mode: str = "words",
    limit: int = 0,
    offset: int = 0,
    timeout: float = 0,
) -> SearchResult:
    wanted = limit and offset + limit
    hits: Iterator[tuple[Candidate, int]]
    locate: Callable[[str], list[Span]]
    if mode == "words":
        parsed = parse(query)
        # A masked reader applies NOT itself: a hit that a secret excluded would give it away.
        words = Query(parsed.groups, []) if db.masked else parsed
        literal = with_punctuation(db, words, filters, wanted)
        found = find_words(db, words, filters, wanted, literal)
        order = _literal_first(db, parsed, ranked(found.candidates, collapse=bool(limit)), literal)
        hits = (hit for hit in order if db.shows_match(hit[0].item_id, parsed))
        locate = partial(places, terms=parsed.wanted())
    else:
        from tracekeep.query.search.scan import Regex, Substring, scan

        if not query:
            raise InvalidInputError("the query is empty")
        pattern = (Regex if mode == "regex" else Substring)(query.encode(errors="replace").decode())
        found = scan(db, pattern, filters, wanted, timeout)
        hits, locate = iter(ranked(found.candidates, collapse=bool(limit))), pattern.places
    page = list(islice(hits, offset, wanted or None))
    reason = found.cut_by or ("limit" if next(hits, None) else None)
    sessions = sessions_by_id(db, (each.session_id for each, _ in page))
    grouped: dict[int, list[Hit]] = {}
    for each, repeats in page:
        hit = _hit(db, each, sessions[each.session_id], locate, repeats)
        grouped.setdefault(each.session_id, []).append(hit)
    return SearchResult(
        [hit for group in grouped.values() for hit in group], reason is None, reason,
        [sessions[session_id] for session_id in grouped],
    )  # fmt: skip


def _literal_first(db: IndexReader, query: Query, order: _Ranked, known: set[int]) -> _Ranked:
    """The index has words alone, so `C++` finds any `c`. Move up the hits that have it all."""
    if not query.has_punctuation():
        return order
    best = (each.item_id for each, _ in order[:_MOST_READ] if each.item_id not in known)
    known = known | {each for each in best if query.is_spelled_in(db.item_text(each) or "")}
    return sorted(order, key=lambda hit: hit[0].item_id not in known)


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
    excerpt, marks = snippet(text, locate(text), SNIPPET_LENGTH)
    return Hit(
        found.item_id, session.native_id, session.short_id, session.runtime,
        session.working_directory, loop, found.occurred_at, found.role, excerpt,
        witnesses(record_id, others), bool(found.active), tool,
        None if failed is None else bool(failed), marks, repeats,
    )  # fmt: skip
