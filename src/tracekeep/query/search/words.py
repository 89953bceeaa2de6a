"""Finding Items by their words, in the full-text index."""

from contextlib import closing
from itertools import islice
from typing import Any

import apsw
from msgspec import Struct

from tracekeep.index.text import TALK
from tracekeep.model.ids import STRIDE
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.scope import Scope
from tracekeep.query.search.candidates import (
    COLUMNS,
    Candidate,
    Found,
    Ranked,
    item_conditions,
    ranked,
)
from tracekeep.query.search.terms import Query

# With more matches than this, only some are ranked: that many of those captured last, and as many
# again from older conversation and from the Sessions that were active last.
MOST_RANKED = 500
_LATELY_ACTIVE = 20
_MOST_SPELLED_OUT = 20_000
# How many of the best hits are read to see whether they have a term's punctuation too.
_MOST_READ = 100
SCORE = "bm25(item_search, 1, 0.5)"
_MATCHES = "FROM item_search CROSS JOIN _items AS i ON item_id = item_search.rowid"


class Amended(Struct):
    """Where an Item's masked text ranks otherwise than its stored text."""

    scores: dict[int, float] = {}
    # Those that have the query's punctuation only within a secret.
    unspelled: set[int] = set()


def ranked_words(
    db: IndexReader, query: Query, scope: Scope, wanted: int, amended: Amended
) -> tuple[Ranked, str | None]:
    """The matches in order, and why there may be others."""
    literal = with_punctuation(db, query, scope, wanted, amended.unspelled)
    candidates, cut_by = _find_words(db, query, scope, wanted, literal)
    if scores := amended.scores:
        candidates = [each._replace(score=scores.get(each[0], each.score)) for each in candidates]
    order = ranked(candidates, collapse=bool(wanted))
    if query.has_punctuation():
        # The index has words alone, so `C++` finds any `c`. Move up the hits that have it all.
        best = {each.item_id for each, _ in order[:_MOST_READ]} - literal - amended.unspelled
        literal |= {each for each in best if query.is_spelled_in(db.exact_item_text(each))}
        order.sort(key=lambda hit: hit[0].item_id not in literal)
    return order, cut_by


def _conditions(db: apsw.Connection, scope: Scope) -> Conditions:
    where = item_conditions(scope)
    where.of_sessions(f"item_search.rowid / {STRIDE}", scope.sessions(db))
    return where


def with_punctuation(
    db: IndexReader, query: Query, scope: Scope, wanted: int, unspelled: set[int]
) -> set[int]:
    """The latest matches that have the query's punctuation too, which only their text can tell."""
    if not query.has_punctuation():
        return set()
    where, spelling = _conditions(db, scope), query.spelling()
    rows = db.execute(
        f"SELECT item_id, block_id, text_start, text_bytes {_MATCHES} WHERE item_search MATCH ?"
        f" AND {where} ORDER BY item_search.rowid DESC LIMIT ?",
        (query.expression(), *where.bindings, _MOST_SPELLED_OUT if wanted else -1),
    )
    with closing(rows):
        found = (
            row[0]
            for row in rows
            if row[0] not in unspelled and spelling.is_in(db.exact_bytes(*row[1:]))
        )
        return set(islice(found, 10 * wanted or None))


def _find_words(
    db: apsw.Connection, query: Query, scope: Scope, wanted: int, literal: set[int]
) -> Found:
    """The matches, scored by BM25. Unless `wanted` is 0, a very common word gets only some."""
    expression, where = query.expression(), _conditions(db, scope)
    chosen, most = Conditions(), max(MOST_RANKED, 10 * wanted)

    def latest(expression: str, count: int, also: str = "1") -> list[int]:
        rows = db.execute(
            f"SELECT item_id {_MATCHES} WHERE item_search MATCH ? AND {where} AND {also}"
            " ORDER BY item_search.rowid DESC LIMIT ?",
            (expression, *where.bindings, count),
        )
        return [item_id for (item_id,) in rows]

    if wanted:
        ids = latest(expression, most + 1)
        if not ids:
            return Found([])
        if len(ids) > most:
            older = f"item_search.rowid < {ids[-1]}"
            ids += latest(f'({expression}) AND parts: "{TALK}"', most // 2, older)
            if resumed := _resumed(db, ids[most]):
                within = f"item_search.rowid / {STRIDE} IN ({', '.join(map(str, resumed))})"
                from_first = f"item_search.rowid >= {min(resumed) * STRIDE}"
                ids += latest(expression, most // 2, f"{older} AND {from_first} AND {within}")
        ids += literal
        # Not a lookup of each, for which FTS5 would count the word's documents each time.
        chosen.among("+item_search.rowid", ids)
        chosen.add("item_search.rowid >= ?", min(ids))
    else:
        chosen = where
    rows: Any = db.execute(
        f"SELECT {COLUMNS}, {SCORE} {_MATCHES} WHERE item_search MATCH ? AND {chosen}",
        (expression, *chosen.bindings),
    )
    candidates = list(map(Candidate._make, rows))
    return Found(candidates, "common" if wanted and len(candidates) > most else None)


def _resumed(db: apsw.Connection, before: int) -> list[int]:
    """Sessions that were active lately, though captured first before this Item."""
    rows = db.execute(
        "SELECT session_id FROM _sessions ORDER BY last_active_at DESC LIMIT ?", (_LATELY_ACTIVE,)
    )
    return [session_id for (session_id,) in rows if session_id * STRIDE < before]
