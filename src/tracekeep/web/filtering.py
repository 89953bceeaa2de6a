"""A request's filters. None is passed over in silence, and times are in the reader's zone."""

from collections.abc import Collection
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from starlette.requests import Request

from tracekeep.api.filters import filters_of
from tracekeep.errors import InvalidInputError
from tracekeep.web.site import text
from tracekeep.when import moment

# `zone.js` sets it to the browser's time zone.
ZONE_COOKIE = "tracekeep-zone"


def zone_of(request: Request) -> ZoneInfo | None:
    """None stands for the server's."""
    try:
        return ZoneInfo(request.cookies.get(ZONE_COOKIE, ""))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None


def zone_name(request: Request) -> str:
    zone = zone_of(request)
    return zone.key if zone else f"{datetime.now().astimezone().tzname()}, the server's zone"


def refuse_unknown(request: Request, *known: str) -> None:
    for name in request.query_params:
        if name not in (*known, "token") and text(request, name):
            takes = ", ".join(sorted(set(known)))
            raise InvalidInputError(f"This page has no filter {name!r:.40}. It takes {takes}.")
        if len(set(request.query_params.getlist(name))) > 1:
            raise InvalidInputError(f"The filter {name!r:.40} can have only one value.")


def one_of(request: Request, name: str, options: Collection[str]) -> str | None:
    if (given := text(request, name)) is None or given in options:
        return given
    raise InvalidInputError(f"{name} is one of {', '.join(options)}; not {given!r:.40}")


def flag(request: Request, name: str) -> bool:
    return one_of(request, name, ("1", "0", "true", "false")) in ("1", "true")


def filters(request: Request, kind: type) -> dict[str, Any]:
    """The keyword arguments of a question that takes this kind of filters."""
    chosen: dict[str, Any] = {
        name: value if about.metavar else flag(request, name)
        for name, about in filters_of(kind).items()
        if (value := text(request, name))
    }
    for name in chosen.keys() & {"since", "until"}:
        chosen[name] = moment(chosen[name], end=name == "until", zone=zone_of(request))
    return chosen
