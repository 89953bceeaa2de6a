"""Usage and statistics, as charts that lead to the Sessions behind them."""

from datetime import date, timedelta
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tracekeep.errors import InvalidInputError
from tracekeep.query.usage import PERIODS, UsageRow
from tracekeep.web.params import filters, number, text
from tracekeep.web.rendering import page
from tracekeep.web.site import site_of

_COLUMNS, _ROWS, _SESSIONS = 60, 10, 20


class Period(NamedTuple):
    first: date
    last: date
    row: UsageRow | None


def usage(request: Request) -> Response:
    history, chosen = site_of(request).history, filters(request, "model")
    try:
        offset, by = number(request, "offset") or 0, text(request, "by")
        if by not in (None, *PERIODS):
            raise InvalidInputError(f"a chart is by day, week or month, not by {by!r:.40}")
        # Unless told, the finest unit in which everything fits.
        for unit in [by] if by else PERIODS:
            report = history.usage(unit, **chosen)
            periods, complete = _periods(unit, report.rows)
            if complete:
                break
        shares = {key: history.usage(key, limit=_ROWS, **chosen) for key in ("model", "project")}
        sessions = history.usage("session", limit=offset + _SESSIONS, **chosen)
    except InvalidInputError as error:
        return page(request, "usage.html", 400, problem=str(error))
    return page(
        request, "usage.html", report=report, periods=periods, complete=complete, shares=shares,
        sessions=sessions, offset=offset, size=_SESSIONS,
    )  # fmt: skip


def _periods(unit: str, rows: list[UsageRow]) -> tuple[list[Period], bool]:
    """The latest periods, idle ones too, and whether they reach back to the first row."""
    begun = {
        date.fromisoformat(f"{row.key}-01"[:10]): row
        for row in rows
        if row.key and "1970" <= row.key < "9999"
    }
    periods: list[Period] = []
    if not begun:
        return periods, True
    first, earliest = max(begun), min(begun)
    while first >= earliest and len(periods) < _COLUMNS:
        if unit == "month":
            following = (first + timedelta(31)).replace(day=1)
            previous = (first - timedelta(1)).replace(day=1)
        else:
            length = timedelta(7 if unit == "week" else 1)
            following, previous = first + length, first - length
        periods.insert(0, Period(first, following - timedelta(1), begun.get(first)))
        first = previous
    return periods, first < earliest


def stats(request: Request) -> Response:
    order = text(request, "sort") or "count"
    try:
        found = site_of(request).history.stats(sort=order, limit=_ROWS, **filters(request))
    except InvalidInputError as error:
        return page(request, "stats.html", 400, problem=str(error))
    return page(request, "stats.html", stats=found, order=order)


ROUTES = [Route("/usage", usage), Route("/stats", stats)]
