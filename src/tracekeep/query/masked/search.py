"""Search by words, with the hits and the order that the masked text would give.

The full-text index has the stored text. Hits are compared with their masked text as they come up,
and if a secret had a part in one, the search is made again without that part. So only the families
on the page are searched for secrets.
"""

from tracekeep.query.connection import IndexReader
from tracekeep.query.masked.matching import Shown
from tracekeep.query.masked.reader import MaskedReader, as_masked
from tracekeep.query.scope import Scope
from tracekeep.query.search.candidates import Candidate, Ranked
from tracekeep.query.search.terms import Query
from tracekeep.query.search.words import SCORE, Amended, ranked_words


def ranked_as_shown(
    db: IndexReader, query: Query, scope: Scope, wanted: int
) -> tuple[Ranked, str | None]:
    """The `wanted` hits, one more if there is one, and why there may be others."""
    review = _Review(as_masked(db), query)
    while True:
        review.is_amended = False
        chosen = Scope(scope.filters | {"hidden_items": list(review.hidden)})
        order, cut_by = ranked_words(db, review.query, chosen, wanted, review.amended)
        hits = Ranked()
        for hit in order:
            if 0 < wanted < len(hits):
                break
            if review.keeps(hit[0]):
                hits.append(hit)
        if not review.is_amended:
            return hits, cut_by


class _Review:
    def __init__(self, db: MaskedReader, query: Query) -> None:
        # NOT is applied to masked text: a hit that a secret excluded would reveal the secret.
        self._db, self.query, self._excluded = db, Query(query.groups, []), query.excluded
        self._verdicts: dict[int, bool] = {}
        # The Items that match only by a word of a secret.
        self.hidden: list[int] = []
        self.amended, self.is_amended = Amended(), False

    def keeps(self, found: Candidate) -> bool:
        if found.item_id not in self._verdicts:
            item, matches = self._db.shown(found.item_id), self._db.matcher.matches
            self._verdicts[found.item_id] = (
                not item.changed or self._amend(found, item)
            ) and not any(matches(item, term.expression()) for term in self._excluded)
        return self._verdicts[found.item_id]

    def _amend(self, found: Candidate, item: Shown) -> bool:
        """Take the secrets' part out of its rank. Return whether it still matches."""
        db, item_id, query = self._db, found.item_id, self.query
        groups = [
            [term for term in group if db.matcher.matches(item, term.expression())]
            for group in query.groups
        ]
        score: float | None = found.score
        if groups != query.groups:
            scored = f"SELECT {SCORE} FROM item_search(?) WHERE rowid = ?"
            expression = Query(groups, []).expression()
            score = db.execute(scored, (expression, item_id)).get if all(groups) else None
        if score is None:
            self.hidden.append(item_id)
        elif score != found.score:
            self.amended.scores[item_id] = score
        if not query.is_spelled_in(item.text) and query.is_spelled_in(db.exact_item_text(item_id)):
            self.amended.unspelled.add(item_id)
        self.is_amended |= score != found.score or item_id in self.amended.unspelled
        return score is not None
