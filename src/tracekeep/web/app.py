"""The pages as one ASGI application, behind the token."""

import threading
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tracekeep.errors import InvalidInputError, NoIndexError, NotFoundError, TracekeepError
from tracekeep.folder import INDEX_FILE
from tracekeep.ledger import Log
from tracekeep.secrets import mask
from tracekeep.web.access import Access
from tracekeep.web.cache import PageCache
from tracekeep.web.rendering import assets, page
from tracekeep.web.site import Site
from tracekeep.web.views import (
    changes,
    continuing,
    evidence,
    health,
    ledger,
    projects,
    session,
    sessions,
    sql,
    totals,
)

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-dns-prefetch-control": "off",
}
_LONGEST_PATH = 2000
_VIEWS = (sessions, projects, session, changes, continuing, evidence, totals, sql, health, ledger)
_ROUTES = [route for view in _VIEWS for route in view.ROUTES]
_AREAS = {"static", *(route.path.split("/")[1] for route in _ROUTES)}
_AREAS_OF_THE_API = {"v1", "health", "openapi.json"}


def is_for_pages(scope: Scope) -> bool:
    """An address that nothing answers to gets the error page if a browser asks, and else JSON."""
    area = scope["path"].removeprefix("/").partition("/")[0]
    return area in _AREAS or (
        area not in _AREAS_OF_THE_API and "text/html" in Headers(scope=scope).get("accept", "")
    )


def create_pages(
    folder: Path, log: Log, access: Access, refresh: Callable[[], str | None]
) -> ASGIApp:
    """`refresh` is called for each admitted request. It returns a note on the index's age."""
    errors = dict.fromkeys((TracekeepError, HTTPException, Exception), _on_error)
    app = Starlette(routes=_ROUTES, exception_handlers=errors)
    site = app.state.site = Site(folder, log)
    cached = PageCache(app, folder, site.traces)
    if (folder / INDEX_FILE).exists():
        # The rules for secrets take seconds to compile the first time, and every page needs them.
        threading.Thread(target=mask, args=("any text that is long enough",), daemon=True).start()

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        cookie = access.cookie_for(request)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                if location := headers.get("location"):
                    # The router's own name the Host, which a proxy may have replaced.
                    headers["location"] = urlsplit(location)._replace(scheme="", netloc="").geturl()
                if cookie:
                    headers["set-cookie"] = cookie
            await send(message)

        answer: ASGIApp
        if asset := assets().get(scope["path"]):
            forever = {"cache-control": "max-age=31536000, immutable"}
            answer = Response(asset.data, headers=forever, media_type=asset.media_type)
        elif len(scope["path"]) > _LONGEST_PATH:
            answer = Response("That address is too long.", 414, media_type="text/plain")
        elif cookie or access.admits(request):
            answer, site.freshness = cached, refresh()
        else:
            answer = page(request, "locked.html", 401, refused="token" in request.query_params)
            answer.headers["www-authenticate"] = "Bearer"
        await answer(scope, receive, send_with_headers)

    return guarded


def _on_error(request: Request, error: Exception) -> Response:
    if isinstance(error, NoIndexError):
        return page(request, "unindexed.html", reason=mask(str(error)))
    if isinstance(error, HTTPException):
        status, message = error.status_code, "No page answers to that."
    elif isinstance(error, TracekeepError):
        refused = 400 if isinstance(error, InvalidInputError) else 500
        status, message = 404 if isinstance(error, NotFoundError) else refused, mask(str(error))
    else:
        status, message = 500, "The server's log says what went wrong."
    return page(request, "error.html", status=status, code=status, message=message)
