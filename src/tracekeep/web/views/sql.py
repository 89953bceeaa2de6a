"""Read-only SQL, with the schema beside it."""

from functools import cache

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tracekeep.api import History
from tracekeep.errors import InvalidInputError
from tracekeep.web.rendering import page
from tracekeep.web.site import site_of, text

_schema = cache(History.schema)


def sql(request: Request) -> Response:
    result, problem = None, None
    if query := text(request, "q"):
        try:
            result = site_of(request).history.sql(query, limit=200, max_bytes=1 << 20, timeout=10)
        except InvalidInputError as error:
            problem = str(error)
    status = 400 if problem else 200
    return page(request, "sql.html", status, schema=_schema(), result=result, problem=problem)


ROUTES = [Route("/sql", sql)]
