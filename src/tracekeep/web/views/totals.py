"""Usage and statistics, as charts that lead to what is behind them."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tracekeep.api import MEASURES, PERIODS, Filters, UsageFilters
from tracekeep.api.filters import filters_of
from tracekeep.errors import InvalidInputError
from tracekeep.model.places import ALONE
from tracekeep.web.chart import Column, chart_of
from tracekeep.web.filtering import filters, one_of, refuse_unknown, zone_of
from tracekeep.web.rendering import page
from tracekeep.web.site import number, site_of, text
from tracekeep.web.views.projects import costs_by_project
from tracekeep.when import moment

# Rows of a list beside others, and of one that has the page to itself.
_ROWS, _PAGE = 10, 30
_SESSIONS = 20
_LISTS = ("tool", "program", "edited", "loops", "waste", "risk", "unguarded")


def usage(request: Request) -> Response:
    try:
        refuse_unknown(request, *filters_of(UsageFilters), "by", "measure", "list", "offset")
        return page(request, "usage.html", 200, **_usage(request))
    except InvalidInputError as error:
        return page(request, "usage.html", 400, problem=str(error))


def _usage(request: Request) -> dict[str, Any]:
    history, chosen = site_of(request).history, filters(request, UsageFilters)
    offset, by = number(request, "offset") or 0, one_of(request, "by", PERIODS)
    only, zone = one_of(request, "list", ("model", "project")), zone_of(request)
    history.apply_prices()
    report = history.usage("day", zone=zone, **chosen)
    sort = one_of(request, "measure", MEASURES) or ("cost" if report.total.cost_usd else "input")
    size = _PAGE if only else _SESSIONS
    # One more row tells whether there are more.
    pages = {} if only else {"model": range(_ROWS + 1), "project": range(_ROWS + 1)}
    pages[only or "session"] = range(offset, offset + size + 1)
    ranked = history.costliest(pages, sort=sort, **chosen)

    def span(column: Column) -> dict[str, Any]:
        """A week or a month may reach past the filters, and then counts only what is within."""
        since, until = moment(column.first, zone=zone), moment(column.last, end=True, zone=zone)
        return {
            "since": text(request, "since") if chosen.get("since", since) > since else column.first,
            "until": text(request, "until") if chosen.get("until", until) < until else column.last,
        }

    # A filter may leave only a part of a Session or a project, whose link opens the whole.
    sessions = (row.session.session_id for row in ranked.get("session", ()) if row.session)
    by_folder = not chosen.get("project", ALONE).startswith(ALONE)
    others = {name: value for name, value in chosen.items() if name != "project"}
    projects = costs_by_project(history, **others) if by_folder else {}
    return {
        "report": report,
        "chart": chart_of(report.rows, by),
        "span": span,
        "measure": MEASURES[sort],
        "ranked": ranked,
        "whole_sessions": history.spent(*sessions),
        "whole_projects": projects,
        "only": only,
        "offset": offset,
        "size": size,
        "rows": _PAGE if only else _ROWS,
    }


def stats(request: Request) -> Response:
    order = text(request, "sort") or "count"
    try:
        refuse_unknown(request, *filters_of(Filters), "sort", "list", "offset")
        only, chosen = one_of(request, "list", _LISTS), filters(request, Filters)
        size, offset = (_PAGE, number(request, "offset") or 0) if only else (_ROWS, 0)
        found = site_of(request).history.stats(sort=order, limit=size + 1, offset=offset, **chosen)
    except InvalidInputError as error:
        return page(request, "stats.html", 400, problem=str(error))
    return page(
        request, "stats.html", stats=found, order=order, only=only, offset=offset, size=size
    )


ROUTES = [Route("/usage", usage), Route("/stats", stats)]
