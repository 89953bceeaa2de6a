"""The application: the ledger's API, `/health` and `/openapi.json`, and the pages beside them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from tracekeep.errors import TracekeepError
from tracekeep.ledger.appending.log import Log
from tracekeep.ledger.client import wire
from tracekeep.server.endpoints import ENDPOINTS, Endpoint
from tracekeep.server.http import error_response, json_response
from tracekeep.server.ledger_api import LedgerApi
from tracekeep.server.public_api import DEFAULT_RATE, PublicApi, is_for_public
from tracekeep.web.access import Hosts
from tracekeep.web.app import is_for_pages

ADMIN_TOKEN_VARIABLE = "TRACEKEEP_ADMIN_TOKEN"


def create_app(
    log: Log, *, admin_token: str | None, rate_limit: float, public_rate_limit: float = DEFAULT_RATE
) -> Starlette:
    """`rate_limit` is in requests a second for each owner, and the other for each address."""
    api = LedgerApi(log, admin_token, rate_limit)
    public = PublicApi(log, public_rate_limit)

    def health(request: Request) -> Response:
        with log.store.reading() as view:
            view.last_sequence()
        return json_response({"status": "ok"})

    async def openapi(request: Request) -> Response:
        from tracekeep.server.openapi import openapi_document

        return json_response(await run_in_threadpool(openapi_document))

    async def on_error(request: Request, error: Exception) -> Response:
        return error_response(error)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        api.spans.start()
        yield
        public.close()
        api.close()

    routes = []
    for endpoint in ENDPOINTS:
        method, path = endpoint.route.split()
        routes.append(Route(path, _Handler(api, endpoint), methods=[method]))
    routes += [Route("/health", health), Route("/openapi.json", openapi), *public.routes()]
    errors = dict.fromkeys((TracekeepError, HTTPException, ClientDisconnect, Exception), on_error)
    return Starlette(routes=routes, exception_handlers=errors, lifespan=lifespan)


def with_pages(api: ASGIApp, pages: ASGIApp, hosts: Hosts) -> ASGIApp:
    """The two share the check of Host and Origin, and no credential."""

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        answer = api
        if scope["type"] == "http":
            if objection := hosts.objection(scope):
                answer = json_response(wire.Problem("FORBIDDEN", 403, objection), 403)
            elif is_for_pages(scope) and not is_for_public(scope["path"]):
                answer = pages
        await answer(scope, receive, send)

    return app


class _Handler:
    """One endpoint as an ASGI application."""

    def __init__(self, api: LedgerApi, endpoint: Endpoint) -> None:
        self._api = api
        self._handler = endpoint.handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = await self._handler(self._api, Request(scope, receive))
        response = answer if isinstance(answer, Response) else json_response(answer)
        await response(scope, receive, send)
