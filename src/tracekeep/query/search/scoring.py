"""How well a Loop answers a query. It is BM25 over the Loop's Items, weighted by who spoke."""

from collections.abc import Iterable
from typing import NamedTuple

from tracekeep.model import roles
from tracekeep.query.search.pool import Entry

# People remember what they asked best, then what they were told, and least what a tool printed.
_VOICE = {
    roles.REQUEST: 4.0,
    roles.STEERING: 4.0,
    roles.FINAL_ANSWER: 2.0,
    roles.COMMENTARY: 1.5,
    **dict.fromkeys((roles.REASONING, roles.SUBAGENT_REPORT, roles.COMPACTION_SUMMARY), 0.5),
    **dict.fromkeys(roles.CALLS, 0.5),
    **dict.fromkeys((roles.TOOL_OUTPUT, roles.SUBAGENT_ACTIVITY), 0.15),
}
_BOILERPLATE_VOICE = 0.02
TITLE_VOICE = 3.0
# A text of this many bytes counts half: a long one has many words by chance.
_HALVING_SIZE = 1500
_REWOUND = 0.5
# The weight at which a word has half of its worth in a Loop, and in a single Item.
_LOOP_SATURATION, _ITEM_SATURATION = 1.2, 0.2
# Words that meet in one Item say more than the same words spread over a Loop.
_TOGETHER = 1.0


class Mention(NamedTuple):
    """An Item or a title, with the clues that it has."""

    entry: Entry
    clues: list[int]
    voice: float
    is_title: bool = False

    @property
    def row_id(self) -> int:
        """In the full-text index of its kind."""
        return self.entry.session_id if self.is_title else self.entry.item_id


def voice_of(entry: Entry) -> float:
    voice = _VOICE.get(entry.role, _BOILERPLATE_VOICE) / (1 + entry.size / _HALVING_SIZE)
    return voice if entry.active else voice * _REWOUND


def mention_score(mention: Mention, weights: list[float]) -> float:
    worth = mention.voice / (mention.voice + _ITEM_SATURATION)
    return worth * sum([weights[clue] for clue in mention.clues])


def loop_score(mentions: Iterable[Mention], best: float, weights: list[float]) -> float:
    """`best` is the score of its best mention."""
    voices = [0.0] * len(weights)
    for mention in mentions:
        for clue in mention.clues:
            voices[clue] += mention.voice
    spread = sum(
        weight * voice / (voice + _LOOP_SATURATION)
        for weight, voice in zip(weights, voices, strict=True)
    )
    return spread + _TOGETHER * best


def share_of_best_possible(mentions: list[Mention], weights: list[float]) -> float:
    best = max(mention_score(mention, weights) for mention in mentions)
    return loop_score(mentions, best, weights) / ((1 + _TOGETHER) * sum(weights))
