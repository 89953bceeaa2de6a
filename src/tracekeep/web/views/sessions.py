"""The front page: the Sessions or, with a query, what search finds."""

from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tracekeep.errors import InvalidInputError
from tracekeep.query.listing import Choice
from tracekeep.query.scope import Scope
from tracekeep.web.params import filters, number, text
from tracekeep.web.rendering import page
from tracekeep.web.site import site_of

_SESSIONS, _HITS = 30, 20
_SCAN_SECONDS = 5
_USES = ("tool", "program", "file")


def front(request: Request) -> Response:
    try:
        offset = number(request, "offset") or 0
        query = text(request, "q")
        found = _hits(request, query, offset) if query else _sessions(request, offset)
    except InvalidInputError as error:
        return page(request, "sessions.html", 400, problem=str(error))
    return page(request, "sessions.html", offset=offset, **found)


def _sessions(request: Request, offset: int) -> dict[str, Any]:
    used = {kind: name for kind in _USES if (name := text(request, kind))}
    choice = Choice(bool(text(request, "subagents")), number(request, "parent"), used)
    listing = site_of(request).history.listing(Scope(**filters(request)), choice, offset, _SESSIONS)
    return {"listing": listing, "size": _SESSIONS}


def _hits(request: Request, query: str, offset: int) -> dict[str, Any]:
    mode = text(request, "mode")
    search = partial(
        site_of(request).history.search,
        substring=mode == "substring", regex=mode == "regex", failed=bool(text(request, "failed")),
        limit=_HITS, offset=offset, timeout=_SCAN_SECONDS,
        **filters(request, "session", "role", "tool", "file"),
    )  # fmt: skip
    result = search(query=query)
    # While it is being typed, the last word is only the start of one.
    widened = not (result.hits or mode) and query[-1].isalnum()
    result = search(query=f"{query}*") if widened else result
    return {
        "result": result,
        "widened": widened,
        "program": text(request, "program"),
        "size": _HITS,
    }


ROUTES = [Route("/", front)]
