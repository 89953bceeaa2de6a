"""Usage and statistics, as charts that lead to the Sessions behind them."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tracekeep.api import PERIODS, Filters, UsageFilters
from tracekeep.errors import InvalidInputError
from tracekeep.web.chart import chart_of
from tracekeep.web.params import filters, number, text
from tracekeep.web.rendering import page
from tracekeep.web.site import site_of

_ROWS, _SESSIONS = 10, 20


def usage(request: Request) -> Response:
    history, chosen = site_of(request).history, filters(request, UsageFilters)
    try:
        offset, by = number(request, "offset") or 0, text(request, "by")
        if by not in (None, *PERIODS):
            raise InvalidInputError(f"a chart is by day, week or month, not by {by!r:.40}")
        report = history.usage("day", **chosen)
        sessions = range(offset, offset + _SESSIONS + 1)  # One more tells whether there are more.
        pages = {"model": range(_ROWS), "project": range(_ROWS), "session": sessions}
        costliest = history.costliest(pages, **chosen)
    except InvalidInputError as error:
        return page(request, "usage.html", 400, problem=str(error))
    values = {"report": report, "chart": chart_of(report.rows, by), "costliest": costliest}
    return page(request, "usage.html", 200, offset=offset, size=_SESSIONS, **values)


def stats(request: Request) -> Response:
    order = text(request, "sort") or "count"
    try:
        found = site_of(request).history.stats(sort=order, limit=_ROWS, **filters(request, Filters))
    except InvalidInputError as error:
        return page(request, "stats.html", 400, problem=str(error))
    return page(request, "stats.html", stats=found, order=order)


ROUTES = [Route("/usage", usage), Route("/stats", stats)]
