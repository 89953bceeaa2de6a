"""The front page: where the day starts or, with filters or a query, what they find."""

from contextlib import suppress
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tracekeep.api import CallFilters, ListFilters, SearchFilters
from tracekeep.api.filters import filters_of
from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.model.item_refs import id_in_ref
from tracekeep.web.filtering import filters, flag, one_of, refuse_unknown
from tracekeep.web.rendering import page
from tracekeep.web.site import number, site_of, text
from tracekeep.web.views.projects import read_week
from tracekeep.web.views.session import to_item

_SESSIONS, _HITS, _CALLS, _RUNNING = 30, 20, 20, 5
_SCAN_SECONDS = 5
_MODES = ("exact", "substring", "regex")
# The parameters of each thing that the page can list. One form has them all.
_OF_SESSIONS = (*filters_of(ListFilters), "subagents", "parent")
_OF_CALLS = (*filters_of(CallFilters), "calls", "subagents")
_OF_HITS = (*filters_of(SearchFilters), "mode", "subagents")
_ALL = tuple(dict.fromkeys((*_OF_SESSIONS, *_OF_CALLS, *_OF_HITS)))


def front(request: Request) -> Response:
    try:
        refuse_unknown(request, "q", "offset", *_ALL)
        offset, query = number(request, "offset") or 0, text(request, "q")
        if item_id := id_in_ref(query or ""):
            with suppress(NotFoundError):  # Then it is only a word.
                return to_item(site_of(request).history, item_id)
        given = [name for name in _ALL if text(request, name)]
        if query:
            found, used = _hits(request, query, offset), _OF_HITS
        elif flag(request, "failed") or flag(request, "calls"):
            found, used = _calls(request, offset), _OF_CALLS
        else:
            found, used = _sessions(request, offset), _OF_SESSIONS
        if not (query or given or offset):
            found |= _start_of_the_day(request)
    except InvalidInputError as error:
        return page(request, "sessions.html", 400, problem=str(error))
    unused = [name for name in given if name not in (*used, "failed", "calls")]
    return page(request, "sessions.html", offset=offset, unused=unused, **found)


def _start_of_the_day(request: Request) -> dict[str, Any]:
    history = site_of(request).history
    running = history.sessions(since="15min", limit=_RUNNING)
    return {"running": running, "week": read_week(request), "watched": history.is_watched()}


def _sessions(request: Request, offset: int) -> dict[str, Any]:
    history, chosen = site_of(request).history, filters(request, ListFilters)
    chosen |= {"subagents": flag(request, "subagents"), "parent": number(request, "parent")}
    listing = history.sessions(limit=_SESSIONS, offset=offset, **chosen)
    costs = history.spent(*(each.session_id for each in listing.sessions))
    return {"listing": listing, "costs": costs, "size": _SESSIONS}


def _calls(request: Request, offset: int) -> dict[str, Any]:
    chosen = filters(request, CallFilters)
    calls = site_of(request).history.tool_calls(limit=_CALLS, offset=offset, **chosen)
    return {"calls": calls, "failed": chosen.get("failed"), "size": _CALLS}


def _hits(request: Request, query: str, offset: int) -> dict[str, Any]:
    mode, chosen = one_of(request, "mode", _MODES), filters(request, SearchFilters)
    chosen |= {each: mode == each for each in _MODES}
    if flag(request, "calls"):
        chosen.setdefault("role", "call")
    chosen["timeout"] = _SCAN_SECONDS
    search = partial(site_of(request).history.search, limit=_HITS, offset=offset, **chosen)
    result = search(query=query)
    # While it is being typed, the last word is only the start of one.
    widened = not (result.hits or mode) and query[-1].isalnum()
    result = search(query=f"{query}*") if widened else result
    return {"result": result, "widened": widened, "size": _HITS}


ROUTES = [Route("/", front)]
