"""The worst that withheld or erased evidence could make a score. No I/O.

These are bounds, so hiding something never gives a better figure than showing it.
"""

import math
from collections.abc import Collection, Sequence
from heapq import nlargest
from typing import NamedTuple

from tracekeep.ledger.scoring.model import POINTS, CycleScore


class Question(NamedTuple):
    """`losses` are those of its forecasts that count."""

    forecasts: int
    losses: list[float]
    # False if it was answered before the first thing that is missing.
    could_change: bool


def worst_points(
    cycles: Sequence[CycleScore], records: int, reasoning: Collection[str]
) -> list[int]:
    """Each of the missing `records` may be a baseless Acting, and so spoil the best cycle left.

    The cycles in `reasoning` lack a payload that may be reasoning, and may have come too late.
    """
    points = []
    for cycle in cycles:
        in_time = all(loss.check != "reasoned_first" for loss in cycle.losses)
        may_be_late = in_time and cycle.session_id in reasoning
        points.append(cycle.points - POINTS["reasoned_first"] if may_be_late else cycle.points)
    spoiled = min(records, len(points))
    return [0] * spoiled + sorted(points, reverse=True)[spoiled:]


def worst_mean(questions: Sequence[Question], gaps: int, most: float) -> float:
    """The highest mean loss, if `most` is that of a forecast that was certain and wrong.

    A gap may be one more such forecast, or decide one question against all of its forecasts.
    """
    total = math.fsum(loss for question in questions for loss in question.losses)
    counted = sum(len(question.losses) for question in questions)
    # What each way to fill a gap adds to the total, and to the number of forecasts.
    ways = [(most, 1)] * gaps + [
        (most * forecasts - math.fsum(losses), forecasts - len(losses))
        for forecasts, losses, could_change in questions
        if could_change
    ]
    mean = 0.0
    while True:  # Dinkelbach's method: the ways that are worst for one mean give a higher one.
        worst = nlargest(gaps, ways, key=lambda way: way[0] - mean * way[1])
        higher = (total + math.fsum(way[0] for way in worst)) / (
            counted + sum(way[1] for way in worst)
        )
        if higher <= mean:
            return round(mean, 6)
        mean = higher
