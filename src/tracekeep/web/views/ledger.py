"""Agents, their cycles as graphs, why a record came about, scores and proofs."""

import re
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import BinaryIO, NamedTuple

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from tracekeep.api.cycles import MOST_LINKS
from tracekeep.ledger.model import Agent
from tracekeep.ledger.records.origins import origin_of
from tracekeep.ledger.scoring.model import POINTS, Loss, Score
from tracekeep.model.ids import LEDGER
from tracekeep.model.names import SEALS, published_cycles
from tracekeep.secrets import mask
from tracekeep.web import step_wording
from tracekeep.web.filtering import flag, one_of, zone_of
from tracekeep.web.proof_download import Extent, proof_download
from tracekeep.web.rendering import page
from tracekeep.web.site import number, path_id, site_of, text
from tracekeep.when import moment

_AGENTS, _LISTED, _LANES = 50, 20, 10
# The answers verify the whole cycle. The page of a longer one does not wait for them.
_EXPLAINED_AT_ONCE = 500
_PUBLISHED = re.compile(published_cycles("([^/]+)", "(.+)") + r"(\d{1,8})")


class Source(NamedTuple):
    """The Loop that a cycle was published from."""

    runtime: str
    native_id: str
    loop: str


def _source_of(cycle: str) -> Source | None:
    return Source(*found.groups()) if (found := _PUBLISHED.fullmatch(cycle)) else None


_ABOUT_STEPS = {"steps_say": step_wording, "source_of": _source_of, "origin_of": origin_of}


def agents(request: Request) -> Response:
    traces, offset = site_of(request).traces, number(request, "offset") or 0
    found, total = traces.agents(offset, _AGENTS)
    values = {"agents": found, "total": total, "anchors": traces.anchors(), "key": traces.key()}
    return page(request, "agents.html", 200, offset=offset, size=_AGENTS, seals=SEALS, **values)


def located(request: Request) -> Response:
    agent_id, position = site_of(request).traces.locate(request.path_params["record"])
    return RedirectResponse(_step_path(agent_id, position))


def _step_path(agent_id: str, position: int) -> str:
    return f"/ledger/{agent_id}/{position}#p{position}"


def cycles(request: Request) -> Response:
    traces, agent, before = site_of(request).traces, _agent(request), number(request, "before")
    stop = agent.records if before is None else before
    if until := text(request, "until"):
        at = moment(until, end=True, zone=zone_of(request))
        stop = min(stop, traces.records_before(agent, at))
    query = text(request, "q")
    lines, stop = traces.search(agent, query, stop) if query else traces.cycles(agent, stop)
    return page(request, "cycles.html", 200, agent=agent, cycles=lines, before=stop, **_ABOUT_STEPS)


def cycle(request: Request) -> Response:
    traces, agent = site_of(request).traces, _agent(request)
    found = traces.cycle(agent, path_id(request, "position"))
    on_page = {step.record_id: row for row, step in enumerate(found.steps)}
    rows = lay_out(
        [[on_page[each] for each in step.links if each in on_page] for step in found.steps]
    )
    explains = found.chosen.fields and (found.total <= _EXPLAINED_AT_ONCE or flag(request, "why"))
    values = {
        "why": traces.why(agent, found.chosen.record_id) if explains else None,
        "rows": rows,
        "width": min(max(row.lane for row in rows) + 1, _LANES),
        "on_page": on_page,
        "places": {place.record_id: place for place in found.places},
        "most_links": MOST_LINKS,
    }
    return page(request, "cycle.html", 200, agent=agent, cycle=found, **values, **_ABOUT_STEPS)


def of_session(request: Request) -> Response:
    """The cycles that a Session was published as, or the graph of a Session that is a cycle."""
    site, offset = site_of(request), number(request, "offset") or 0
    session = site.history.session(path_id(request))
    if session.runtime == LEDGER:
        return RedirectResponse(_step_path(*site.traces.locate_cycle(session)))
    loops = site.traces.published(session, offset, _AGENTS + 1)
    return page(
        request, "published.html", session=session, loops=loops, offset=offset, size=_AGENTS
    )


def pending(request: Request) -> Response:
    agent, offset = _agent(request), number(request, "offset") or 0
    found = site_of(request).traces.pending(agent, offset, _LISTED)
    return page(request, "pending.html", agent=agent, lists=found, offset=offset, size=_LISTED)


def score(request: Request) -> Response:
    agent, offset, check = (
        _agent(request),
        number(request, "offset") or 0,
        one_of(request, "check", POINTS),
    )
    found = site_of(request).traces.score(agent) if agent.records else None
    losses = islice(_losses(found, check), offset, offset + _LISTED + 1) if found else ()
    values = {"agent": agent, "score": found, "losses": [(mask(n), loss) for n, loss in losses]}
    paging = {"offset": offset, "size": _LISTED}
    return page(request, "score.html", 200, points=POINTS, **values, **paging, **_ABOUT_STEPS)


def _losses(found: Score, check: str | None) -> Iterator[tuple[str, Loss]]:
    for each in reversed(found.cycles):
        yield from ((each.session_id, loss) for loss in each.losses if check in (None, loss.check))


def proof(request: Request) -> Response:
    agent, position = _agent(request), number(request, "position")
    whole_cycle = text(request, "of") == "cycle"

    def write(file: BinaryIO) -> Extent:
        found = site_of(request).traces.proof(agent, position, whole_cycle)
        file.writelines(found.lines)
        return Extent(found.shown, found.withheld)

    scope = "trace" if position is None else f"{'cycle' if whole_cycle else 'record'}-{position}"
    back = f"/ledger/{agent.agent_id}" if position is None else _step_path(agent.agent_id, position)
    return proof_download(request, f"{agent.agent_id[:8]}-{scope}", back, write)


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
    Route("/ledger/{agent}/pending", pending),
    Route("/ledger/{agent}/proof", proof),
    Route("/ledger/{agent}/{position:int}", cycle),
    Route("/sessions/{id:int}/cycles", of_session),
]
