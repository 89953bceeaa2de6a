"""The projects, and a page for each."""

import sys
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tracekeep.api import Digest, History, UsageRow, Work
from tracekeep.errors import NotFoundError
from tracekeep.model.ids import LEDGER
from tracekeep.model.places import ALONE
from tracekeep.web.chart import chart_of
from tracekeep.web.filtering import refuse_unknown, zone_of
from tracekeep.web.rendering import page
from tracekeep.web.site import number, site_of
from tracekeep.when import moment

_PROJECTS, _SESSIONS, _FAILURES, _ENTRIES = 30, 10, 3, 6


class Week(NamedTuple):
    first: date
    last: date
    digest: Digest
    # The latest of those that the digest counts and has no room for.
    unfinished_cycles: list[Work]


def read_week(request: Request, project: str | None = None, last_at: int | None = None) -> Week:
    """The seven days up to that time, or up to today."""
    zone, now = zone_of(request), moment("now")
    last = datetime.fromtimestamp(min(last_at or now, now) // 1000, zone).date()
    first = last - timedelta(6)
    since, until = moment(first, zone=zone), moment(last, end=True, zone=zone)
    history = site_of(request).history
    read = partial(history.digest, limit=_ENTRIES, project=project, since=since, until=until)
    digest = read()
    listed = _unfinished(digest)
    unlisted = []
    if digest.total.cycles and digest.total.unfinished > len(listed):
        unlisted = [work for work in _unfinished(read(runtime=LEDGER)) if work not in listed]
    return Week(first, last, digest, unlisted)


def _unfinished(digest: Digest) -> list[Work]:
    days = (day for project in digest.projects for day in project.days)
    return [work for day in days for work in day.sessions if work.unfinished]


def costs_by_project(history: History, **filters: Any) -> dict[str | None, UsageRow]:
    rows = history.costliest({"project": range(sys.maxsize)}, **filters)["project"]
    return {row.key: row for row in rows}


def projects(request: Request) -> Response:
    refuse_unknown(request, "offset")
    history, offset = site_of(request).history, number(request, "offset") or 0
    names = history.names("project")
    costs = costs_by_project(history)
    shown = {"names": names[offset : offset + _PROJECTS], "total": len(names), "costs": costs}
    return page(request, "projects.html", 200, offset=offset, size=_PROJECTS, **shown)


def project(request: Request) -> Response:
    refuse_unknown(request, "folder")
    history, folder = site_of(request).history, request.query_params.get("folder", "")
    alone = ALONE + folder
    listing = history.sessions(limit=_SESSIONS, subagents=False, project=alone)
    latest = history.sessions(limit=1, project=alone).sessions
    if not latest:
        raise NotFoundError(f"no project has the folder {folder!r:.200}")
    report = history.usage("day", zone=zone_of(request), project=alone)
    return page(
        request,
        "project.html",
        folder=folder,
        latest=latest[0],
        listing=listing,
        costs=history.spent(*(each.session_id for each in listing.sessions)),
        total=report.total,
        chart=chart_of(report.rows, None),
        week=read_week(request, alone, latest[0].last_active_at),
        failures=history.tool_calls(limit=_FAILURES, failed=True, project=alone),
    )


ROUTES = [Route("/projects", projects), Route("/project", project)]
