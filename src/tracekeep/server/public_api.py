"""The routes under `/public`, which need no key. They reach nothing but `PublicTraces`."""

import asyncio
import ipaddress
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from tracekeep.errors import NotFoundError, TracekeepError
from tracekeep.ledger.appending.log import Log
from tracekeep.ledger.client import wire
from tracekeep.ledger.model import ProofRequest
from tracekeep.ledger.public.live import CyclePage, PublicAgents, PublicTraces
from tracekeep.ledger.public.live_pages import agent_page, list_page
from tracekeep.ledger.records import limits
from tracekeep.server.endpoints import BYTES, NOTE, PROOF
from tracekeep.server.http import (
    content_response,
    error_response,
    json_response,
    proof_response,
    query_number,
    required,
)
from tracekeep.server.logins import RateLimit

PREFIX = "/public"
DEFAULT_RATE = 10
# Threads of their own, so that no crowd of readers can keep an owner waiting for one.
_THREADS = 2
_PAGE = "text/html"
_HEADERS = {
    "cache-control": "no-store",  # Or a proxy would go on showing an agent that was made private.
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'",
    "x-content-type-options": "nosniff",
}


def is_for_public(path: str) -> bool:
    return path == PREFIX or path.startswith(f"{PREFIX}/")


class PublicApi:
    """A handler runs in a thread. It returns a response, or a value to send as JSON."""

    def __init__(self, log: Log, rate_limit: float) -> None:
        self._traces = PublicTraces(log)
        self._requests = RateLimit(rate_limit, "public requests")
        self._turns: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()
        self._threads = ThreadPoolExecutor(_THREADS, "ledger-public")

    def routes(self) -> list[Route]:
        return [Route(one.path, self._answering(one.handler)) for one in PUBLIC_ENDPOINTS]

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def list_page(self, request: Request) -> Any:
        return HTMLResponse(list_page(self._traces.agents().agents, _base(request)))

    def agents(self, request: Request) -> Any:
        return self._traces.agents()

    def agent_page(self, request: Request) -> Any:
        agent, score = self._traces.agent(_agent(request)), None
        with suppress(NotFoundError):
            score = self._traces.score(agent.agent_id)
        return HTMLResponse(agent_page(agent, score, self.cycles(request), _base(request)))

    def score(self, request: Request) -> Any:
        return self._traces.score(_agent(request))

    def keys(self, request: Request) -> Any:
        return wire.Keys(self._traces.keys(_agent(request)))

    def checkpoint(self, request: Request) -> Any:
        size = query_number(request, "size")
        return PlainTextResponse(self._traces.checkpoint(_agent(request), size))

    def cycles(self, request: Request) -> CyclePage:
        limit = query_number(request, "limit", 1, limits.PAGE_RECORDS) or 100
        return self._traces.cycles(_agent(request), query_number(request, "before"), limit)

    def cycle(self, request: Request) -> Any:
        session_id = required("session_id", request.query_params.get("session_id"))
        return wire.SessionRecords(session_id, self._traces.cycle(_agent(request), session_id))

    def record(self, request: Request) -> Any:
        return self._traces.record(_agent(request), request.path_params["record_id"])

    def content(self, request: Request) -> Any:
        named = request.path_params["record_id"], request.path_params["sha256"]
        return content_response(self._traces.content(_agent(request), *named))

    def whole_proof(self, request: Request) -> Any:
        return self._proof(request, ProofRequest(agent=_agent(request), exhaustive=True))

    def proof(self, request: Request) -> Any:
        query, earlier = request.query_params, query_number(request, "earlier_size")
        wanted = ProofRequest(
            record_id=query.get("record_id"),
            upstream=query.get("upstream", "false").lower() not in ("false", "0"),
            agent=None if query.get("record_id") else _agent(request),
            session_id=query.get("session_id"),
            since=query_number(request, "since"),
            until=query_number(request, "until"),
            earlier_sizes=[] if earlier is None else [earlier],
        )
        return self._proof(request, wanted)

    def _proof(self, request: Request, wanted: ProofRequest) -> Response:
        def counted() -> Iterator[bytes]:
            for line in self._traces.proof(_agent(request), wanted):
                request.state.streamed += len(line)
                yield line

        return proof_response(counted())

    def _answering(self, handler: "Handler") -> Callable[[Request], Any]:
        def work(request: Request) -> Response:
            answer = handler(self, request)
            return answer if isinstance(answer, Response) else json_response(answer)

        async def answer(request: Request) -> Response:
            caller, request.state.streamed = _network(request), 0
            # In turn, so that each request finds the cost of the last one charged.
            async with self._turns.setdefault(caller, asyncio.Lock()):
                try:
                    self._requests.spend(caller)
                    loop = asyncio.get_running_loop()
                    response = await loop.run_in_executor(self._threads, work, request)
                except TracekeepError as error:
                    response = error_response(error)
                size = request.state.streamed + int(response.headers.get("content-length", 0))
                self._requests.charge(caller, size // limits.MIB)
            for name, value in _HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return answer


def _agent(request: Request) -> str:
    return str(request.path_params["agent"])


def _base(request: Request) -> str:
    return f"{str(request.base_url).rstrip('/')}{PREFIX}"


def _network(request: Request) -> object:
    """The caller's address or, since one host has a whole /64 of IPv6, that network."""
    host = request.client.host if request.client else ""
    with suppress(ValueError):
        address = ipaddress.IPv6Address(host)
        return str(address.ipv4_mapped) if address.ipv4_mapped else address.packed[:8]
    return host


Handler = Callable[[PublicApi, Request], Any]


class PublicEndpoint(NamedTuple):
    """All are GET. The other fields are as in `Endpoint`."""

    path: str
    handler: Handler
    summary: str
    returns: Any
    query: str = ""


_AGENT = PREFIX + "/{agent}"
_RECORD = _AGENT + "/records/{record_id}"
_SCOPE = (
    "record_id:string upstream:boolean session_id:string since:integer until:integer "
    "earlier_size:integer"
)
_PAGING = "before:integer limit:integer"

PUBLIC_ENDPOINTS = (
    PublicEndpoint(PREFIX, PublicApi.list_page, "Show the public agents", _PAGE),
    PublicEndpoint(f"{PREFIX}/index.json", PublicApi.agents, "List public agents", PublicAgents),
    PublicEndpoint(_AGENT, PublicApi.agent_page, "Show a public agent", _PAGE, _PAGING),
    PublicEndpoint(f"{_AGENT}/score.json", PublicApi.score, "Get its score", dict),
    PublicEndpoint(f"{_AGENT}/keys", PublicApi.keys, "List the log's verifier keys", wire.Keys),
    PublicEndpoint(
        f"{_AGENT}/checkpoint", PublicApi.checkpoint, "Get a checkpoint", NOTE, "size:integer"
    ),
    PublicEndpoint(f"{_AGENT}/cycles", PublicApi.cycles, "List its cycles", CyclePage, _PAGING),
    PublicEndpoint(
        f"{_AGENT}/cycle",
        PublicApi.cycle,
        "Read a cycle",
        wire.SessionRecords,
        "session_id*:string",
    ),
    PublicEndpoint(_RECORD, PublicApi.record, "Read a record", dict),
    PublicEndpoint(_RECORD + "/content/{sha256}", PublicApi.content, "Read its content", BYTES),
    PublicEndpoint(f"{_AGENT}/trace.proof", PublicApi.whole_proof, "Prove the whole Trace", PROOF),
    PublicEndpoint(f"{_AGENT}/proof", PublicApi.proof, "Prove a part of it", PROOF, _SCOPE),
)
