"""Ranked search, with the hits and the order that the masked text would give.

The full-text index has the stored text. All that a hit's rank rests on is compared with its masked
text, and if a secret had a part in it, the ranking is made again without that part.
"""

from collections.abc import Sequence
from contextlib import closing
from functools import lru_cache

from tracekeep.index.title_search import title_of
from tracekeep.model import roles
from tracekeep.model.ids import STRIDE
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.masked.matching import Shown
from tracekeep.query.masked.reader import as_masked
from tracekeep.query.scope import Scope
from tracekeep.query.search.order import Match
from tracekeep.query.search.postings import Lookup, Postings
from tracekeep.query.search.ranking import Ranking
from tracekeep.query.search.terms import Query, Term, any_of

# A word in no more places than this is checked in all of them: each would show in its weight.
_RARE = 8
_TEXTS_HELD = 1024


class RankingAsShown(Ranking):
    def __init__(
        self,
        db: IndexReader,
        query: Query,
        scope: Scope,
        wanted: int,
        others: Sequence[Sequence[int]],
    ) -> None:
        self._review = _Review(db, scope, query.excluded)
        # NOT is applied to masked text: a hit that a secret excluded would reveal the secret.
        super().__init__(self._review, query._replace(excluded=[]), scope, wanted, others)

    def _matches(self, pool_size: float) -> list[Match]:
        """The wanted hits, and one more if there is one."""
        while True:
            kept, is_amended = list[Match](), False
            # A Loop's hits share their grounds, which may be thousands.
            reviewed: set[int] = set()
            for match in super()._matches(pool_size):
                if 0 < self._wanted < len(kept):
                    break
                if id(match.grounds) not in reviewed and self._review.amend(self, match):
                    is_amended = True
                else:
                    kept.append(match)
                reviewed.add(id(match.grounds))
            if not is_amended:
                return kept


class _Review(Lookup):
    def __init__(self, db: IndexReader, scope: Scope, excluded: list[Term]) -> None:
        super().__init__(db, scope)
        self._masked = as_masked(db)
        self._item = lru_cache(_TEXTS_HELD)(self._masked.shown)
        self._title = lru_cache(_TEXTS_HELD)(self._read_title)
        self._unwanted = (
            super().postings(any_of(excluded), whole=True) if excluded else Postings("")
        )
        self._checked: set[tuple[int, bool]] = set()

    def postings(self, expression: str, *, whole: bool = False) -> Postings:
        """A word that only secrets have must count as one that is nowhere, whatever the filters."""
        found = super().postings(expression, whole=whole)
        is_rare, is_shown = found.count <= _RARE, False
        for table, is_title in (("item_search", False), ("item_search_titles", True)):
            with closing(self.db.execute(f"SELECT rowid FROM {table}(?)", (expression,))) as rows:
                for (row_id,) in rows:
                    is_shown |= not self._hide(found, row_id, is_title)
                    if is_shown and not is_rare:
                        return found
        if not is_shown:
            found.count = 0  # A very common word's was only an estimate.
        return found

    def amend(self, ranking: Ranking, match: Match) -> bool:
        """Take the secrets' part out of its rank. Return whether they had any."""
        is_amended = False
        for mention in match.grounds:
            entry, row_id, is_title = mention.entry, mention.row_id, mention.is_title
            if (row_id, is_title) in self._checked or not self._masked.known(entry.session_id):
                continue
            self._checked.add((row_id, is_title))
            for postings in ranking.postings():
                if postings.has(row_id, is_title) and self._hide(postings, row_id, is_title):
                    is_amended = True
                    for copy in self._copies(postings, entry.digest) if match.repeats else ():
                        self._hide(postings, copy, is_title=False)
            is_spelled = not is_title and row_id in ranking.spelled
            if is_spelled and not ranking.query.is_spelled_in(self._item(row_id).text):
                ranking.unspelled.add(row_id)
                is_amended = True
        return is_amended

    def excludes(self, row_id: int, is_title: bool) -> bool:
        unwanted = self._unwanted
        return unwanted.has(row_id, is_title) and not self._hide(unwanted, row_id, is_title)

    def _hide(self, postings: Postings, row_id: int, is_title: bool) -> bool:
        """Take it out if it matches only by a secret, and say whether that is so."""
        if not self._masked.known(row_id if is_title else row_id // STRIDE):
            return False
        shown = self._title(row_id) if is_title else self._item(row_id)
        if not shown.changed or self._masked.matcher.matches(shown, postings.expression):
            return False
        (postings.hide_title if is_title else postings.hide_item)(row_id)
        return True

    def _copies(self, postings: Postings, digest: int) -> list[int]:
        """Otherwise each would stand for the text in turn, and cost a ranking of its own."""
        where = Conditions()
        where.among("item_id", list(postings.items))
        where.add("digest = ?", digest)
        rows = self.db.execute(f"SELECT item_id FROM main._items WHERE {where}", where.bindings)
        return [item_id for (item_id,) in rows]

    def _read_title(self, session_id: int) -> Shown:
        stored = title_of(self.db, session_id, "main._sessions")
        masked = title_of(self.db, session_id)
        return Shown(roles.REQUEST, masked, masked != stored)
