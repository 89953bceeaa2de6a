"""What fed what, among the steps that lie side by side in a run. No I/O.

The ids of tool calls say so where the spans have them. Otherwise a step follows those that had
ended when it began, and that nothing else was built on by then.
"""

from bisect import bisect_right
from heapq import heappop, heappush

from tracekeep.ledger.otel.conventions import TOOL, tool_name
from tracekeep.ledger.otel.span import MILLISECOND
from tracekeep.ledger.otel.tree import Node


def flow(steps: list[Node]) -> dict[Node, list[Node]]:
    """Return each step with those that fed it, which come before it."""
    steps = sorted(steps, key=lambda step: step.order)
    named = _named_sources(steps)
    fed_by: dict[Node, list[Node]] = {}
    running: list[tuple[int, int, Node]] = []
    unused: dict[Node, None] = {}
    # Steps that begin together share one list, or a wide fan after another would be quadratic.
    latest: list[Node] | None = None
    spent: set[int] = set()
    for step in _sources_first(steps, named):
        # JavaScript cuts a start to the millisecond, so it can seem to precede the last end.
        began = step.start if step.start % MILLISECOND else step.start + MILLISECOND
        while running and running[0][0] <= began:
            ended = heappop(running)[2]
            if id(fed_by[ended]) not in spent:
                spent.add(id(fed_by[ended]))
                for source in fed_by[ended]:
                    unused.pop(source, None)
            unused[ended], latest = None, None
        if not (sources := [one for one in named.get(step, ()) if one in fed_by]):
            sources = latest = list(unused) if latest is None else latest
        fed_by[step] = sources
        heappush(running, (step.end, len(fed_by), step))
    return fed_by


def _named_sources(steps: list[Node]) -> dict[Node, list[Node]]:
    askers: dict[tuple[str, str], list[Node]] = {}
    for turn in steps:
        for call in turn.calls:
            askers.setdefault(("id", call["id"]), []).append(turn)
            askers.setdefault(("name", call["name"]), []).append(turn)
    sources: dict[Node, list[Node]] = {}
    tools: dict[str, list[Node]] = {}
    for tool in steps:
        if tool.role == TOOL:
            key = ("id", tool.call_id) if tool.call_id else ("name", tool_name(tool.span))
            sources[tool] = _latest(askers.get(key, []), tool)
            if tool.call_id:
                tools.setdefault(tool.call_id, []).append(tool)
    for turn in steps:
        if answered := turn.answered():
            results = [_latest(tools.get(call_id, []), turn) for call_id in answered]
            if all(results):
                sources[turn] = list(dict.fromkeys(tool for (tool,) in results))
    return sources


def _latest(candidates: list[Node], step: Node) -> list[Node]:
    """Some models number their calls anew in each turn, so an id means its latest use."""
    at = bisect_right(candidates, step.start, key=lambda one: one.start)
    return candidates[at - 1 : at] if at else []


def _sources_first(steps: list[Node], named: dict[Node, list[Node]]) -> list[Node]:
    """Keep the order of time, except where a coarse clock puts a step ahead of its source."""
    ordered: dict[Node, None] = {}
    seen: set[Node] = set()
    waiting = steps[::-1]
    while waiting:
        if (step := waiting[-1]) in seen:
            ordered[waiting.pop()] = None
        else:
            seen.add(step)
            waiting += [source for source in named.get(step, ()) if source not in seen]
    return list(ordered)
