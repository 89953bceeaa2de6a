"""Statistics, as charts that lead to the Sessions behind them."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tracekeep.api import Filters
from tracekeep.errors import InvalidInputError
from tracekeep.web.params import filters, text
from tracekeep.web.rendering import page
from tracekeep.web.site import site_of

_ROWS = 10


def stats(request: Request) -> Response:
    order = text(request, "sort") or "count"
    try:
        found = site_of(request).history.stats(sort=order, limit=_ROWS, **filters(request, Filters))
    except InvalidInputError as error:
        return page(request, "stats.html", 400, problem=str(error))
    return page(request, "stats.html", stats=found, order=order)


ROUTES = [Route("/stats", stats)]
