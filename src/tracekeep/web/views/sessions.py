"""The front page: the Sessions or, with a query, what search finds."""

from contextlib import suppress
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tracekeep.api import ListFilters, SearchFilters
from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.model.item_refs import id_in_ref
from tracekeep.web.rendering import page
from tracekeep.web.site import filters, number, site_of, text
from tracekeep.web.views.session import to_item

_SESSIONS, _HITS = 30, 20
_SCAN_SECONDS = 5


def front(request: Request) -> Response:
    try:
        offset = number(request, "offset") or 0
        query = text(request, "q")
        if item_id := id_in_ref(query or ""):
            with suppress(NotFoundError):  # Then it is only a word.
                return to_item(site_of(request).history, item_id)
        found = _hits(request, query, offset) if query else _sessions(request, offset)
    except InvalidInputError as error:
        return page(request, "sessions.html", 400, problem=str(error))
    return page(request, "sessions.html", offset=offset, **found)


def _sessions(request: Request, offset: int) -> dict[str, Any]:
    history, chosen = site_of(request).history, filters(request, ListFilters)
    chosen |= {"subagents": bool(text(request, "subagents")), "parent": number(request, "parent")}
    listing = history.sessions(limit=_SESSIONS, offset=offset, **chosen)
    costs = history.spent(*(each.session_id for each in listing.sessions))
    return {"listing": listing, "costs": costs, "size": _SESSIONS}


def _hits(request: Request, query: str, offset: int) -> dict[str, Any]:
    mode, chosen = text(request, "mode"), filters(request, SearchFilters)
    chosen |= {each: mode == each for each in ("exact", "substring", "regex")}
    chosen["timeout"] = _SCAN_SECONDS
    search = partial(site_of(request).history.search, limit=_HITS, offset=offset, **chosen)
    result = search(query=query)
    # While it is being typed, the last word is only the start of one.
    widened = not (result.hits or mode) and query[-1].isalnum()
    result = search(query=f"{query}*") if widened else result
    return {"result": result, "widened": widened, "size": _HITS}


ROUTES = [Route("/", front)]
