"""What is kept, what is missing or not understood, the secrets in it, and the audit."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from tracekeep.web.rendering import page
from tracekeep.web.site import site_of

_MOST_LISTED = 20
_MISSING = """SELECT locator, session_id FROM sources
WHERE missing OR source_id IN (SELECT value FROM json_each(?)) ORDER BY missing, source_id DESC"""


def status(request: Request) -> Response:
    site = site_of(request)
    found = site.history.status()
    any_missing = any(each.missing for each in found.runtimes)
    newly = [str(found.newly_missing)]
    missing = site.history.sql(_MISSING, newly, limit=_MOST_LISTED).rows if any_missing else []
    values = {"kept": found, "checks": site.checks, "freshness": site.freshness}
    return page(request, "health.html", 200, missing=missing, most=_MOST_LISTED, **values)


def start_check(request: Request) -> Response:
    name = request.path_params["check"]
    if (check := site_of(request).checks.get(name)) is None:
        raise HTTPException(404)
    if request.method == "POST":  # Unlocking the page comes back here with a GET.
        check.start()
    return RedirectResponse(f"/status#{name}", 303)


ROUTES = [Route("/status", status), Route("/status/{check}", start_check, methods=["GET", "POST"])]
