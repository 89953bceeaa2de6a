"""Reading a request's parameters. A form sends its empty fields too, and they mean nothing."""

from typing import Any

from starlette.requests import Request

from tracekeep.api.filters import filters_of
from tracekeep.errors import InvalidInputError, NotFoundError

_LARGEST = 2**62


def text(request: Request, name: str) -> str | None:
    return request.query_params.get(name, "").replace("\0", "").strip() or None


def number(request: Request, name: str) -> int | None:
    given = text(request, name)
    if given is None:
        return None
    if not (given.isascii() and given.isdigit() and len(given) < 19):
        raise InvalidInputError(f"{name} must be a whole number, not {given!r:.40}")
    return int(given)


def path_id(request: Request, name: str = "id") -> int:
    found: int = request.path_params[name]
    if found > _LARGEST:
        raise NotFoundError("nothing has so large an id")
    return found


def filters(request: Request, kind: type) -> dict[str, Any]:
    """The keyword arguments of a question that takes this kind of filters."""
    return {
        name: value if about.metavar else True
        for name, about in filters_of(kind).items()
        if (value := text(request, name))
    }
