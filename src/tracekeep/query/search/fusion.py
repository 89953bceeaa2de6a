"""Joining rankings of Loops whose scores cannot be compared, by their reciprocal ranks."""

from collections import defaultdict
from collections.abc import Iterable

# The smaller it is, the more a first place counts against several middling ones.
_SMOOTHING = 10


def fused(rankings: Iterable[Iterable[int]]) -> dict[int, float]:
    """A score for each Loop. A ranking lists their ids, the best first, and may repeat them."""
    scores: dict[int, float] = defaultdict(float)
    for ranking in rankings:
        for place, loop_id in enumerate(dict.fromkeys(ranking), 1):
            scores[loop_id] += 1 / (_SMOOTHING + place)
    return scores
