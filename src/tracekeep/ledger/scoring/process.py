"""Scoring each cycle's Actings by what the graph puts before and after them. No I/O.

Evidence flows along links within a cycle. From another cycle only the record that is cited
counts, so that chaining cycles together earns nothing. One pass each way is enough, since links
only point back.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracekeep.ledger.scoring.model import POINTS, CycleScore, Loss
from tracekeep.ledger.scoring.steps import NOTHING, Gives, Step

_GROUNDS = Gives.OBSERVATION | Gives.DATA
_UPSTREAM = ~Gives.REFLECTION
_NEEDS = {
    "observed": (Gives.OBSERVATION, "no observation with content is upstream"),
    "data": (Gives.DATA, "no tool output, delegated result or source is upstream"),
    "alternatives": (Gives.ALTERNATIVES, "no alternative was recorded"),
    "confidence": (Gives.CONFIDENCE, "no confidence was stated"),
    "reasoned_first": (Gives.REASONING, "no reasoning is upstream"),
    "reflected": (Gives.REFLECTION, "no reflection is built on the act"),
}
_LATE = "the reasoning reached the log after the act"
_MOST_NAMED = 8  # Missing records that one loss names; the score's `missing` has them all.


class _Reach(NamedTuple):
    gives: Gives = NOTHING
    gaps: tuple[Step, ...] = ()
    reasoning: tuple[int, str] = (-1, "")  # The log time and id of the last to be logged.

    @classmethod
    def of(cls, step: Step, counted: Gives) -> "_Reach":
        gives, might = step.gives & counted, step.might_give & counted
        gaps = (step._replace(might_give=might),) if might else ()
        reasoned = Gives.REASONING in gives
        return cls(gives, gaps, (step.logged_at, step.record_id) if reasoned else (-1, ""))

    def joined(self, other: "_Reach") -> "_Reach":
        gaps = self.gaps
        if other.gaps:
            gaps = (*gaps, *(gap for gap in other.gaps if gap not in gaps))[:_MOST_NAMED]
        return _Reach(self.gives | other.gives, gaps, max(self.reasoning, other.reasoning))


def score_cycles(steps: Sequence[Step]) -> list[CycleScore]:
    before, after = _upstream(steps), _downstream(steps)
    acts: dict[str, list[tuple[Step, _Reach]]] = {}
    for step in steps:
        if step.session_id is not None and step.acted_at is not None:
            reach = before[step.record_id].joined(after.get(step.record_id, _Reach()))
            acts.setdefault(step.session_id, []).append((step, reach))
    scored = []
    for session_id, cycle in acts.items():
        losses = list(_losses(cycle))
        scored.append(CycleScore(session_id, 100 - sum(loss.points for loss in losses), losses))
    return scored


def _upstream(steps: Sequence[Step]) -> dict[str, _Reach]:
    earlier: dict[str, Step] = {}
    reaches: dict[str, _Reach] = {}
    for step in steps:
        reach = _Reach.of(step, _UPSTREAM)
        for linked in filter(None, map(earlier.get, step.links)):
            inside = linked.session_id in (step.session_id, None)
            reach = reach.joined(
                reaches[linked.record_id] if inside else _Reach.of(linked, _GROUNDS)
            )
        earlier[step.record_id], reaches[step.record_id] = step, reach
    return reaches


def _downstream(steps: Sequence[Step]) -> dict[str, _Reach]:
    earlier = {step.record_id: step for step in steps}
    reaches: dict[str, _Reach] = {}
    passed_on: dict[str, _Reach] = {}
    for step in reversed(steps):
        del earlier[step.record_id]
        reach = _Reach.of(step, Gives.REFLECTION).joined(passed_on.get(step.record_id, _Reach()))
        if reach.gives or reach.gaps:
            for linked in filter(None, map(earlier.get, step.links)):
                key = linked.record_id
                reaches[key] = reach.joined(reaches.get(key, _Reach()))
                if linked.session_id == step.session_id:
                    passed_on[key] = reach.joined(passed_on.get(key, _Reach()))
    return reaches


def _losses(cycle: list[tuple[Step, _Reach]]) -> Iterator[Loss]:
    """A cycle passes a check only if each of its Actings does, so one more never helps."""
    for check, (needed, reason) in _NEEDS.items():
        failed = [(act, reach) for act, reach in cycle if needed not in reach.gives]
        records = [act.record_id for act, _ in failed]
        gaps = [
            gap.record_id for _, reach in failed for gap in reach.gaps if needed in gap.might_give
        ]
        if needed is Gives.REASONING:
            late = {
                act.record_id: reach.reasoning[1]
                for act, reach in cycle
                if needed in reach.gives and not _in_time(reach.reasoning[0], act)
            }
            if late:
                reason = f"{reason}, or {_LATE}" if records else _LATE
                records += [*late, *dict.fromkeys(late.values())]
        if records:
            yield Loss(check, POINTS[check], reason, records, list(dict.fromkeys(gaps)))


def _in_time(reasoned_at: int, act: Step) -> bool:
    assert act.acted_at is not None
    # Records that arrived together gain nothing from an act that is dated in the future.
    together_and_postdated = reasoned_at == act.logged_at < act.acted_at
    return reasoned_at <= act.acted_at and not together_and_postdated
