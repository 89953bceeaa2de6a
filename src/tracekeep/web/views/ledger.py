"""Agents, their cycles as graphs, why a record came about, scores and proofs."""

from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from tracekeep.ledger.model import Agent
from tracekeep.ledger.scoring.model import POINTS, Loss, Score
from tracekeep.model.names import SEALS
from tracekeep.secrets import mask
from tracekeep.web.rendering import download, page
from tracekeep.web.site import number, path_id, site_of, text

_AGENTS, _LOSSES, _LANES = 50, 20, 10


def agents(request: Request) -> Response:
    traces, offset = site_of(request).traces, number(request, "offset") or 0
    found, total = traces.agents(offset, _AGENTS)
    values = {"agents": found, "total": total, "anchors": traces.anchors(), "key": traces.key()}
    return page(request, "agents.html", 200, offset=offset, size=_AGENTS, seals=SEALS, **values)


def located(request: Request) -> Response:
    agent_id, position = site_of(request).traces.locate(request.path_params["record"])
    return RedirectResponse(f"/ledger/{agent_id}/{position}")


def cycles(request: Request) -> Response:
    agent = _agent(request)
    lines, before = site_of(request).traces.cycles(agent, number(request, "before"))
    return page(request, "cycles.html", agent=agent, cycles=lines, before=before)


def cycle(request: Request) -> Response:
    traces, agent = site_of(request).traces, _agent(request)
    found = traces.cycle(agent, path_id(request, "position"))
    places = {step.record_id: row for row, step in enumerate(found.steps)}
    rows = lay_out(
        [[places[each] for each in step.links if each in places] for step in found.steps]
    )
    why = traces.why(agent, found.chosen.record_id) if found.chosen.fields else None
    graph = {"rows": rows, "places": places, "width": min(max(r.lane for r in rows) + 1, _LANES)}
    return page(request, "cycle.html", 200, agent=agent, cycle=found, why=why, **graph)


def score(request: Request) -> Response:
    agent, offset = _agent(request), number(request, "offset") or 0
    found = site_of(request).traces.score(agent) if agent.records else None
    losses = list(islice(_losses(found), offset, offset + _LOSSES + 1)) if found else []
    values = {"agent": agent, "score": found, "losses": [(mask(n), loss) for n, loss in losses]}
    return page(request, "score.html", 200, points=POINTS, offset=offset, size=_LOSSES, **values)


def _losses(found: Score) -> Iterator[tuple[str, Loss]]:
    return ((each.session_id, loss) for each in reversed(found.cycles) for loss in each.losses)


def proof(request: Request) -> Response:
    agent, position = _agent(request), number(request, "position")
    whole_cycle = text(request, "of") == "cycle"
    withheld: list[str] = []
    lines = site_of(request).traces.proof(agent, position, whole_cycle, withheld.extend)
    scope = "trace" if position is None else f"{'cycle' if whole_cycle else 'record'}-{position}"
    return download(
        lambda: f"{agent.agent_id[:8]}-{scope}{'-secrets-withheld' if withheld else ''}.proof",
        lambda file: file.writelines(lines),
    )


def _agent(request: Request) -> Agent:
    return site_of(request).traces.agent(request.path_params["agent"])


class Row(NamedTuple):
    lane: int
    # The lanes of the steps that it is built on.
    incoming: list[int]
    # Lanes that pass it on their way to later steps.
    passing: list[int]
    # Whether a later step is built on it.
    continues: bool


def lay_out(links: Sequence[Sequence[int]]) -> list[Row]:
    """In lanes, as `git log --graph` does. `links[n]` are the earlier rows that `n` is built on."""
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


ROUTES = [
    Route("/ledger", agents),
    Route("/ledger/records/{record}", located),
    Route("/ledger/{agent}", cycles),
    Route("/ledger/{agent}/score", score),
    Route("/ledger/{agent}/proof", proof),
    Route("/ledger/{agent}/{position:int}", cycle),
]
