"""Search over the text of all Items."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from tracekeep.errors import InvalidInputError
from tracekeep.model.ids import STRIDE
from tracekeep.model.item_refs import item_ref
from tracekeep.query.connection import IndexReader, record_ids
from tracekeep.query.scope import Scope
from tracekeep.query.search.candidates import TOOL_NAME, Ranked, ranked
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
    # "exact" if it has all that the query asks for, as it was written. Otherwise "close".
    match: str = "exact"
    # Whether the snippet is the Session's title. The Item is then its first request.
    in_title: bool = False
    # The Item's short id, which `show` takes alone.
    ref: str = ""

    def __post_init__(self) -> None:
        self.ref = item_ref(self.item_id)


class SearchResult(Struct):
    # A Session's hits are together, and the Session with the best hit is first.
    hits: list[Hit]
    # False if there are more, or may be.
    complete: bool
    # "limit"; "common" if `exact` or a scan took only recent matches;
    # "time_limit" if a scan was stopped.
    incomplete_reason: str | None
    # The hits' Sessions, in the same order.
    sessions: list[Session]
    # Whether even the best hit has only a small part of the query.
    weak: bool = False
    # While search by meaning is on: why it was not used, or covers only part of the history.
    note: str | None = None


class _Found(NamedTuple):
    item_id: int
    repeats: int
    exact: bool = True
    in_title: bool = False


class _Order(NamedTuple):
    found: list[_Found]
    # Why there may be others.
    cut_by: str | None
    locate: Callable[[str], list[Span]]
    weak: bool = False


def search(
    db: IndexReader,
    query: str,
    scope: Scope,
    *,
    mode: str = "ranked",
    limit: int = 0,
    offset: int = 0,
    timeout: float = 0,
    others: Sequence[Sequence[int]] = (),
) -> SearchResult:
    """`others` are further rankings to fuse with a ranked one, Loop by Loop.

    Each lists Items' ids, the best first. Filters, phrases and operators are applied to them here.
    """
    wanted = limit and offset + limit
    if mode == "ranked":
        order = _by_closeness(db, query, scope, wanted, others)
    elif mode == "exact":
        order = _by_words(db, query, scope, wanted)
    else:
        order = _by_scan(db, query, scope, wanted, timeout, regex=mode == "regex")
    page = order.found[offset : wanted or None]
    reason = order.cut_by or ("limit" if 0 < wanted < len(order.found) else None)
    sessions = sessions_by_id(db, (each.item_id // STRIDE for each in page))
    grouped: dict[int, list[Hit]] = {}
    for each in page:
        session = sessions[each.item_id // STRIDE]
        grouped.setdefault(session.session_id, []).append(_hit(db, each, session, order.locate))
    hits = [hit for group in grouped.values() for hit in group]
    listed = [sessions[each] for each in grouped]
    return SearchResult(hits, reason is None, reason, listed, order.weak)


def _by_closeness(
    db: IndexReader, query: str, scope: Scope, wanted: int, others: Sequence[Sequence[int]]
) -> _Order:
    from tracekeep.query.search.postings import Lookup
    from tracekeep.query.search.ranking import Ranking

    parsed = parse(query, ranked=True)
    ranking: Ranking
    if db.masked:
        from tracekeep.query.masked.ranking import RankingAsShown

        ranking = RankingAsShown(db, parsed, scope, wanted, others)
    else:
        ranking = Ranking(Lookup(db, scope), parsed, scope, wanted, others)
    matches = ranking.best()
    found = [
        _Found(each.mention.entry.item_id, each.repeats, each.exact, each.mention.is_title)
        for each in matches
    ]
    weak = bool(matches) and ranking.is_weak(matches[0])
    cut_by = "limit" if ranking.is_cut and matches else None
    return _Order(found, cut_by, partial(places, groups=ranking.terms()), weak)


def _by_words(db: IndexReader, query: str, scope: Scope, wanted: int) -> _Order:
    parsed = parse(query)
    if db.masked:
        from tracekeep.query.masked.search import ranked_as_shown

        order, cut_by = ranked_as_shown(db, parsed, scope, wanted)
    else:
        order, cut_by = ranked_words(db, parsed, scope, wanted, Amended())
    return _Order(_exact(order), cut_by, partial(places, groups=parsed.each_alone()))


def _by_scan(
    db: IndexReader, query: str, scope: Scope, wanted: int, timeout: float, *, regex: bool
) -> _Order:
    from tracekeep.query.search.scan import Regex, Substring, scan

    if not query:
        raise InvalidInputError("the query is empty")
    text = query.encode(errors="replace").decode()
    pattern = Regex(text, masked=db.masked) if regex else Substring(text)
    candidates, cut_by = scan(db, pattern, scope, wanted, timeout)
    return _Order(_exact(ranked(candidates, collapse=bool(wanted))), cut_by, pattern.places)


def _exact(order: Ranked) -> list[_Found]:
    return [_Found(each.item_id, repeats) for each, repeats in order]


def _hit(
    db: IndexReader, found: _Found, session: Session, locate: Callable[[str], list[Span]]
) -> Hit:
    loop, occurred_at, role, record_id, others, active, tool, failed, *place = db.execute(
        f"""SELECT loop_id % {STRIDE}, occurred_at, role, record_id, witnesses, active, {TOOL_NAME},
            failed, block_id, text_start, text_bytes FROM _items AS i WHERE item_id = ?""",
        (found.item_id,),
    ).get
    text = (session.title if found.in_title else db.text(*place)) or ""
    records = record_ids(record_id, others)
    if found.in_title:
        records = with_title_records(db, session, records)
    excerpt, matches = snippet(text, locate(text), SNIPPET_LENGTH)
    whose = session.native_id, session.short_id, session.runtime, session.working_directory
    what = occurred_at, role, excerpt, records
    state = bool(active), tool, None if failed is None else bool(failed)
    match = "exact" if found.exact else "close"
    return Hit(
        found.item_id, *whose, loop, *what, *state, matches, found.repeats, match, found.in_title
    )


def with_title_records(db: IndexReader, session: Session, records: list[int]) -> list[int]:
    """After the Record that last gave the Session its title, if one did."""
    rows = db.execute(
        "SELECT record_id FROM _session_facts WHERE session_id = ? AND value = ?"
        " ORDER BY position DESC LIMIT 1",
        (session.session_id, session.title),
    )
    return list(dict.fromkeys([*(record_id for (record_id,) in rows), *records]))
