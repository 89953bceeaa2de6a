"""Ranked search: the Items that come closest to a query, exact or not.

1. Each word becomes a clue, with the ids of the Items that have it.
2. The Items with the weightiest clues name the Loops that are worth scoring.
3. Each of those is scored whole. Its best Item is a hit, and so is any that is exact.
4. If more hits are wanted, twice as many Loops are scored, and their hits follow.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial

from tracekeep.index.openings import opening_item
from tracekeep.model import roles
from tracekeep.query.scope import Scope
from tracekeep.query.search.clues import clues_of
from tracekeep.query.search.forms import is_unspaced
from tracekeep.query.search.fusion import fused
from tracekeep.query.search.order import Match, Tier, best_first, in_order
from tracekeep.query.search.pool import BOILERPLATE, Pool
from tracekeep.query.search.postings import Lookup, Postings
from tracekeep.query.search.scoring import (
    TITLE_VOICE,
    Mention,
    loop_score,
    mention_score,
    share_of_best_possible,
    voice_of,
)
from tracekeep.query.search.terms import Query, Term
from tracekeep.query.search.words import with_punctuation

# How many different texts are taken from each list at first.
_POOL = 60
# How many Items are read for each text that is wanted, among close matches and exact ones.
_PATIENCE, _EXACT_PATIENCE = 20, 400
# With more terms than this, a long text may have them all by chance.
_FEW_TERMS, _SHORT_TEXT = 2, 1000
# Under this share of the best possible score, a match is weak.
_WEAK = 1 / 3
# How many of a lone term's parts make a match.
_LEAST_OF_A_TERM = 0.7


class Ranking:
    """`others` are further rankings to fuse with this one: Items' ids, the best first."""

    def __init__(
        self,
        lookup: Lookup,
        query: Query,
        scope: Scope,
        wanted: int,
        others: Sequence[Sequence[int]] = (),
    ) -> None:
        self._db, self.query, self._scope, self._wanted = lookup.db, query, scope, wanted
        self._lookup, self._others = lookup, list(map(lookup.within_sessions, others))
        self.clues = clues_of(query, lookup)
        whole = cache(partial(lookup.postings, whole=True))
        self.exact = whole(query.expression())
        self._strengths = cache(lookup.strengths)
        # With few terms, or with operators, to have them all is telling enough.
        self._is_short = len(query.groups) <= _FEW_TERMS or query.has_operators
        self._verbatim = self._cluster = self.exact
        if self.exact.count:
            self._verbatim = whole(query.as_phrase())
            self._cluster = self.exact if self._is_short else whole(query.as_cluster())
        self._required = whole(required) if (required := query.required()) else None
        # Items that have the query's punctuation too, and those that have it only in a secret.
        self.spelled: set[int] = set()
        self.unspelled: set[int] = set()
        self._item_count = int(self._db.execute("SELECT total(items) + 1 FROM main._sessions").get)
        self._pool_size: float = _POOL
        self.is_cut = False

    def postings(self) -> set[Postings]:
        lists = [self.exact, self._verbatim, self._cluster, *(clue.postings for clue in self.clues)]
        return {*lists, self._required} if self._required else set(lists)

    def terms(self) -> list[list[Term]]:
        """What to highlight."""
        return [clue.terms for clue in self.clues if clue.postings.count]

    def is_weak(self, match: Match) -> bool:
        if match.exact or len(match.mention.clues) == len(self.clues):
            return False
        weights = self._weights()
        found = {clue for mention in match.grounds for clue in mention.clues}
        lacks_half = 2 * sum(weights[clue] for clue in found) <= sum(weights)
        return lacks_half or share_of_best_possible(match.grounds, weights) < _WEAK

    def best(self) -> list[Match]:
        """At least the wanted hits, if there are so many. Wanting more never moves earlier ones."""
        if not self._wanted:
            return self._matches(math.inf)
        found: dict[int, Match] = {}
        size = _POOL
        while True:
            matches, earlier = self._matches(size), len(found)
            # A larger pool may have better hits than this one's last.
            for match in matches[: size if self.is_cut else None]:
                found.setdefault(match.mention.entry.item_id, match)
            is_dry = len(found) == earlier and size >= self._wanted
            if len(found) >= self._wanted or is_dry or not self.is_cut:
                return list(found.values())
            size *= 2

    def _matches(self, pool_size: float) -> list[Match]:
        self._pool_size = pool_size
        weights = self._weights()
        pool = Pool(self._lookup, self._scope, collapse=bool(self._wanted))
        strengths = self._take_exact(pool, weights)
        openings = self._take_close(pool, weights)
        self.is_cut = pool.is_cut
        loops: dict[int, list[Mention]] = defaultdict(list)
        for mention in self._mentions(pool, openings):
            loops[mention.entry.loop_id].append(mention)
        found = [
            each for loop in loops.values() for each in self._of_loop(loop, weights, strengths)
        ]
        if self._others:
            found = self._fuse(found, pool)
        return in_order(found, pool.copies if self._wanted else Counter())

    def _weights(self) -> list[float]:
        return [clue.weight(self._item_count) for clue in self.clues]

    def _take_exact(self, pool: Pool, weights: list[float]) -> dict[int, float]:
        """Return how strongly each has the words, from 0 to 1."""
        strengths: dict[int, float] = {}
        if sides := [clue.postings for clue in self.clues if not clue.is_implied]:
            # Each side of an OR is ranked alone: the whole's BM25 would count a side in a secret.
            for side in sides:
                self._take_strongest(pool, side)
            self._take(pool, _weightiest([clue.postings.items for clue in self.clues], weights))
        else:
            for postings in dict.fromkeys([self._verbatim, self._cluster, self.exact]):
                strengths = self._take_strongest(pool, postings)
        if self.query.has_punctuation():
            self._find_spelled(pool)
        best = next(iter(strengths.values()), 0) or 1
        return {each: strengths[each] / best for each in pool.entries if each in strengths}

    def _take_strongest(self, pool: Pool, postings: Postings) -> dict[int, float]:
        """From conversation, and from all the rest if that has too few."""
        strengths: dict[int, float] = {}
        for talk, item_ids in ((True, postings.talk), (False, postings.items)):
            if item_ids and (talk or item_ids != postings.talk):
                strengths = self._strengths(postings.expression, talk=talk)
                if self._take(pool, filter(item_ids.__contains__, strengths)):
                    pool.is_cut |= len(item_ids) < len(postings.items)
                    break
        return strengths

    def _take(self, pool: Pool, item_ids: Iterable[int]) -> bool:
        size = self._pool_size
        allowed = (each for each in item_ids if each in self.exact.items)
        return pool.take_best(allowed, size, size * _EXACT_PATIENCE)

    def _find_spelled(self, pool: Pool) -> None:
        """The index has words alone, so `C++` finds any `c`. Only the text can tell."""
        db, query, verbatim = self._db, self.query, self._verbatim.items - self.unspelled
        taken = sorted(verbatim.intersection(pool.entries))
        self.spelled = {each for each in taken if query.is_spelled_in(db.exact_item_text(each))}
        if len(self.spelled) < _POOL // 3 and len(taken) < len(verbatim) and pool.is_cut:
            others = with_punctuation(db, query, self._scope, _POOL // 10, self.unspelled)
            self.spelled |= others & verbatim
            pool.take_all(sorted(self.spelled))

    def _take_close(self, pool: Pool, weights: list[float]) -> set[int]:
        """Return the Items that stand for their Sessions' titles."""
        size, lists = self._pool_size, [clue.postings for clue in self.clues]
        titled = _weightiest([each.titles for each in lists], weights)
        titled.sort(key=lambda session_id: session_id not in self.exact.titles)
        pool.is_cut |= len(titled) > size
        first_items = (
            opening_item(self._db, each) for each in titled[: int(min(size, len(titled)))]
        )
        openings = [item_id for item_id in first_items if item_id is not None]
        pool.take_all(openings)
        if self._required is not self.exact:
            for texts, sets in (
                (size, [each.talk for each in lists]),
                (size / 2, [each.items - each.talk for each in lists]),
            ):
                if self._required:
                    sets = [each & self._required.items for each in sets]
                pool.take_best(_weightiest(sets, weights), texts, texts * _PATIENCE)
        for ranking in self._others:
            pool.take_all(ranking)
        pool.fill_loops([each.items for each in lists])
        return set(openings)

    def _mentions(self, pool: Pool, openings: set[int]) -> Iterator[Mention]:
        clues: dict[int, list[int]] = defaultdict(list)
        taken = set(pool.entries)
        exact = taken & self.exact.items
        for number, clue in enumerate(self.clues):
            for item_id in (taken & clue.postings.items) | (exact if clue.is_implied else set()):
                clues[item_id].append(number)
        for item_id, entry in pool.entries.items():
            if item_id in clues:
                yield Mention(entry, clues[item_id], voice_of(entry))
            if item_id in openings:
                has = (entry.session_id in clue.postings.titles for clue in self.clues)
                numbers = [number for number, has_it in enumerate(has) if has_it]
                yield Mention(entry, numbers, TITLE_VOICE, is_title=True)

    def _of_loop(
        self, mentions: list[Mention], weights: list[float], strengths: dict[int, float]
    ) -> Iterator[Match]:
        scored = [(mention_score(each, weights), each) for each in mentions]
        scored.sort(key=lambda pair: -pair[0])
        best = scored[0][0]
        score = loop_score(mentions, best, weights)
        shown: set[int] = set()
        for own, mention in scored:
            item_id = mention.entry.item_id
            exact = _has(self.exact, mention)
            if item_id in shown or not (exact or (not shown and self._is_close(mention))):
                continue
            if self._may_show(mention):
                shown.add(item_id)
                strength = 1 + strengths.get(item_id, 0.5) if exact else 1
                tier = self._tier(mention, exact)
                yield Match(tier, score * own / best * strength, mention, exact, mentions)

    def _may_show(self, mention: Mention) -> bool:
        is_allowed = self._required is None or _has(self._required, mention)
        return is_allowed and not self._lookup.excludes(mention.row_id, mention.is_title)

    def _is_close(self, mention: Mention) -> bool:
        """One part of an id or a path is no match for it."""
        if len(self.query.groups) > 1 or is_unspaced(self.query.groups[0][0].text):
            return True
        return sum(self.clues[clue].share for clue in mention.clues) >= _LEAST_OF_A_TERM

    def _tier(self, mention: Mention, exact: bool) -> Tier:
        entry = mention.entry
        is_short = self._is_short
        is_verbatim = exact and _has(self._verbatim, mention)
        if entry.role in BOILERPLATE and not (is_verbatim and not is_short):
            return Tier.ALL_WORDS if is_verbatim else Tier.REPEATED_TEXT
        if is_verbatim and entry.item_id in self.spelled and not mention.is_title:
            return Tier.SPELLED
        if is_verbatim and not is_short:
            return Tier.VERBATIM
        if not exact or not (_has(self._cluster, mention) or entry.size <= _SHORT_TEXT):
            return Tier.CLOSE
        return Tier.SAID if entry.role in roles.CONVERSATION else Tier.ALL_WORDS

    def _fuse(self, found: list[Match], pool: Pool) -> list[Match]:
        """Close hits are scored by their Loops' places in all rankings."""
        by_words = sorted(found, key=best_first)
        rankings = [[each.mention.entry.loop_id for each in by_words]]
        best: dict[int, Match] = {}
        for each in by_words:
            best.setdefault(each.mention.entry.loop_id, each)
        for ranking in self._others:
            entries = [pool.entries[each] for each in ranking if each in pool.entries]
            mentions = [Mention(entry, [], 0) for entry in entries]
            rankings.append([])
            for mention in filter(self._may_show, mentions):
                rankings[-1].append(loop_id := mention.entry.loop_id)
                if loop_id not in best or best[loop_id].tier > Tier.CLOSE:
                    best[loop_id] = Match(Tier.CLOSE, 1, mention, False, [mention])
                    by_words.append(best[loop_id])
        scores = fused(rankings)

        def rescored(match: Match) -> Match:
            loop_id = match.mention.entry.loop_id
            return match._replace(score=scores[loop_id] * match.score / best[loop_id].score)

        return [rescored(each) if each.tier == Tier.CLOSE else each for each in by_words]


def _has(postings: Postings, mention: Mention) -> bool:
    return postings.has(mention.row_id, mention.is_title)


def _weightiest(sets: list[set[int]], weights: list[float]) -> list[int]:
    """All the ids, by the sum of the weights of the sets that have them."""
    sums: dict[int, float] = {}
    for ids, weight in zip(sets, weights, strict=True):
        shared = {each: sums[each] + weight for each in sums.keys() & ids}
        sums |= dict.fromkeys(ids, weight)
        sums |= shared
    return sorted(sums, key=sums.__getitem__, reverse=True)
