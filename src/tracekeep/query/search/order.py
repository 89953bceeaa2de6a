"""The order of a ranked search's hits."""

from collections import Counter
from enum import IntEnum, auto
from typing import NamedTuple

from tracekeep.query.search.candidates import REPEATED
from tracekeep.query.search.pool import BOILERPLATE
from tracekeep.query.search.scoring import Mention

# Each further hit of a Session counts this much less, so that no Session takes the page.
_NEXT_IN_SESSION = 0.6


class Tier(IntEnum):
    """Hits are ordered by this first, and then by their scores."""

    # The words side by side: with their punctuation, or without it.
    SPELLED = auto()
    VERBATIM = auto()
    # All the words, and not by chance: in conversation, or elsewhere.
    SAID = auto()
    ALL_WORDS = auto()
    CLOSE = auto()
    REPEATED_TEXT = auto()


class Match(NamedTuple):
    tier: Tier
    score: float
    mention: Mention
    exact: bool
    # All that its Loop's score rests on.
    grounds: list[Mention]
    repeats: int = 0


def best_first(match: Match) -> tuple[float, ...]:
    return match.tier, -match.score, -match.mention.entry.occurred_at, -match.mention.entry.item_id


def in_order(found: list[Match], copies: Counter[tuple[str, int]]) -> list[Match]:
    """Repeats count once, Sessions take turns, and boilerplate has one place before the end."""
    in_session: Counter[int] = Counter()
    texts: set[tuple[str, int]] = set()
    ordered, has_boilerplate = [], False
    for match in sorted(found, key=best_first):
        entry, tier = match.mention.entry, match.tier
        same = 1 if match.mention.is_title else copies[text := entry.text_key]
        if same >= REPEATED:
            if text in texts:
                continue
            texts.add(text)
        if entry.role in BOILERPLATE:
            tier, has_boilerplate = Tier.REPEATED_TEXT if has_boilerplate else tier, True
        score = match.score * _NEXT_IN_SESSION ** min(in_session[entry.session_id], 100)
        in_session[entry.session_id] += 1
        repeats = same - 1 if same >= REPEATED else 0
        ordered.append(match._replace(tier=tier, score=score, repeats=repeats))
    return sorted(ordered, key=best_first)
