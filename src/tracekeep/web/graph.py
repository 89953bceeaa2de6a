"""Laying a cycle's steps out in lanes, as `git log --graph` does, so each keeps a row of text."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple


class Row(NamedTuple):
    lane: int
    # The lanes of the steps that it is built on.
    incoming: list[int]
    # Lanes that pass it on their way to later steps.
    passing: list[int]
    # Whether a later step is built on it.
    continues: bool


def lay_out(links: Sequence[Sequence[int]]) -> list[Row]:
    """`links[n]` are the earlier rows that row `n` is built on."""
    last_use = {source: row for row, sources in enumerate(links) for source in sources}
    lanes: dict[int, int] = {}
    rows = []
    for row, sources in enumerate(links):
        incoming = sorted({lanes[source] for source in sources})
        lanes = {source: lane for source, lane in lanes.items() if last_use[source] > row}
        own = next(lane for lane in count() if lane not in lanes.values())
        rows.append(Row(own, incoming, sorted(lanes.values()), row in last_use))
        if row in last_use:
            lanes[row] = own
    return rows
