"""Scoring each cycle's Actings by what the graph puts before and after them. No I/O.

Evidence flows along links within a cycle. From another cycle only the record that is cited
counts, so that chaining cycles together earns nothing. One pass each way is enough, since links
only point back.
"""

import sys
from collections.abc import Iterator

from msgspec import Struct

from tracekeep.ledger.scoring.model import POINTS, CycleScore, Loss
from tracekeep.ledger.scoring.steps import (
    ALTERNATIVES,
    ANYTHING,
    CONFIDENCE,
    DATA,
    NOTHING,
    OBSERVATION,
    REASONING,
    REFLECTION,
    Step,
)

_GROUNDS = OBSERVATION | DATA
_UPSTREAM = ANYTHING ^ REFLECTION
_NEEDS = {
    "observed": (OBSERVATION, "no observation with content is upstream"),
    "data": (DATA, "no tool output, delegated result or source is upstream"),
    "alternatives": (ALTERNATIVES, "no alternative was recorded"),
    "confidence": (CONFIDENCE, "no confidence was stated"),
    "reasoned_first": (REASONING, "no reasoning is upstream"),
    "reflected": (REFLECTION, "no reflection is built on the act"),
}
_LATE = "the reasoning reached the log after the act"
_MOST_NAMED = 8  # Missing records that one loss names; the score's `missing` has them all.


class _Reach(Struct, frozen=True, gc=False):
    gives: int = NOTHING
    gaps: tuple[tuple[str, int], ...] = ()  # Missing records, and what each might give.
    reasoning: tuple[int, str] = (-1, "")  # The time and id of the latest.

    def joined(self, other: "_Reach") -> "_Reach":
        if other is _EMPTY or self is _EMPTY:
            return self if other is _EMPTY else other
        gaps = self.gaps
        if other.gaps:
            gaps = (*gaps, *(gap for gap in other.gaps if gap not in gaps))[:_MOST_NAMED]
        return _Reach(self.gives | other.gives, gaps, max(self.reasoning, other.reasoning))


_EMPTY = _Reach()


class _Node(Struct, gc=False):
    """All that is kept of a record. `links` are places in the list of nodes."""

    record_id: str
    session_id: str | None
    logged_at: int
    acted_at: int | None
    gives: int
    might_give: int
    links: tuple[int, ...]
    began_at: int | None
    before: _Reach = _EMPTY  # What it and all upstream give.
    after: _Reach = _EMPTY  # What is built on it.
    passed_on: _Reach = _EMPTY  # The part of that which comes through its own cycle.

    def own(self, counted: int) -> _Reach:
        gives, might = self.gives & counted, self.might_give & counted
        if not (gives or might):
            return _EMPTY
        gaps = ((self.record_id, might),) if might else ()
        known_at = self.logged_at if self.began_at is None else self.began_at
        return _Reach(gives, gaps, (known_at, self.record_id) if gives & REASONING else (-1, ""))


class Graph:
    """Takes steps in the order of the log."""

    def __init__(self) -> None:
        self.sessions: set[str] = set()
        self._nodes: list[_Node] = []
        self._places: dict[str, int] = {}

    def read(self, step: Step) -> None:
        session_id = step.session_id
        if session_id is not None:
            self.sessions.add(session_id := sys.intern(session_id))
        links = tuple([self._places[link] for link in step.links if link in self._places])
        node = _Node(
            step.record_id,
            session_id,
            step.logged_at,
            step.acted_at,
            step.gives,
            step.might_give,
            links,
            step.began_at,
        )
        if step.acted_at is not None and step.restates in self._places:
            earlier = self._nodes[self._places[step.restates]]
            if earlier.began_at is not None and earlier.session_id == session_id:
                earlier.acted_at = None
        reach = node.own(_UPSTREAM)
        for place in links:
            linked = self._nodes[place]
            inside = linked.session_id in (session_id, None)
            reach = reach.joined(linked.before if inside else linked.own(_GROUNDS))
        node.before = reach
        self._places[step.record_id] = len(self._nodes)
        self._nodes.append(node)

    def finish(self) -> list[CycleScore]:
        self._pass_back()
        acts: dict[str, list[tuple[_Node, _Reach]]] = {}
        for node in self._nodes:
            if node.session_id is not None and node.acted_at is not None:
                acts.setdefault(node.session_id, []).append((node, node.before.joined(node.after)))
        scored = []
        for session_id, cycle in acts.items():
            losses = list(_losses(cycle))
            scored.append(CycleScore(session_id, 100 - sum(loss.points for loss in losses), losses))
        return scored

    def _pass_back(self) -> None:
        for node in reversed(self._nodes):
            reach = node.own(REFLECTION).joined(node.passed_on)
            for place in node.links if reach is not _EMPTY else ():
                linked = self._nodes[place]
                linked.after = reach.joined(linked.after)
                if linked.session_id == node.session_id:
                    linked.passed_on = reach.joined(linked.passed_on)


def _losses(cycle: list[tuple[_Node, _Reach]]) -> Iterator[Loss]:
    """A cycle passes a check only if each of its Actings does, so one more never helps."""
    for check, (needed, reason) in _NEEDS.items():
        failed = [(act, reach) for act, reach in cycle if not needed & reach.gives]
        records = [act.record_id for act, _ in failed]
        gaps = [gap for _, reach in failed for gap, might in reach.gaps if needed & might]
        if needed == REASONING:
            late = {
                act.record_id: reach.reasoning[1]
                for act, reach in cycle
                if needed & reach.gives and not _in_time(reach.reasoning[0], act)
            }
            if late:
                reason = f"{reason}, or {_LATE}" if records else _LATE
                records += [*late, *dict.fromkeys(late.values())]
        if records:
            yield Loss(check, POINTS[check], reason, records, list(dict.fromkeys(gaps)))


def _in_time(reasoned_at: int, act: _Node) -> bool:
    assert act.acted_at is not None
    # Records that arrived together gain nothing from an act that is dated in the future.
    together_and_postdated = act.began_at is None and reasoned_at == act.logged_at < act.acted_at
    return reasoned_at <= act.acted_at and not together_and_postdated
