"""Reading requests and writing responses, with the limits and errors that all routes share."""

import logging
import math
from collections.abc import Iterator
from typing import Any, BinaryIO, TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse

from tracekeep.errors import InvalidInputError, TracekeepError
from tracekeep.ledger.client import wire
from tracekeep.ledger.client.wire import WITHHELD_HEADER
from tracekeep.ledger.errors import InvalidRecordError, RateLimitError, TooLargeError
from tracekeep.ledger.proofs.withholding import noting_secrets
from tracekeep.ledger.records import limits
from tracekeep.ledger.records.checking import check_shape, decode_object
from tracekeep.ledger.records.content import Content
from tracekeep.web.rendering import spooled

T = TypeVar("T")

logger = logging.getLogger("tracekeep.server")
_encode = msgspec.json.Encoder().encode
# Content is whatever an agent uploaded, and pages share this origin: it must never run here.
_NO_SCRIPTS = {
    "content-disposition": "attachment",
    "content-security-policy": "sandbox; default-src 'none'",
    "x-content-type-options": "nosniff",
}


def json_response(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(_encode(body), status, headers, "application/json")


async def read_body(request: Request, limit: int) -> bytes:
    """Return the body, refusing one past `limit` as soon as that is known."""
    size = int(request.headers.get("content-length", 0))
    chunks, received = [], 0
    while size <= limit:
        message = await request.receive()
        if message["type"] != "http.request":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        received += len(chunks[-1])
        size = max(size, received)
        if size <= limit and not message.get("more_body"):
            return b"".join(chunks)
    raise TooLargeError(f"the request body is past this route's limit of {limit:,} bytes")


async def read_json(request: Request, expected: type[T]) -> T:
    return check_shape(decode_object(await read_body(request, limits.MIB)), expected)


def query_number(request: Request, name: str, least: int = 0, most: int = 2**62) -> int | None:
    text = request.query_params.get(name)
    if not text:
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 20 and least <= int(text) <= most):
        raise InvalidRecordError(f"expected a whole number from {least} to {most}", name)
    return int(text)


def required(name: str, value: T | None) -> T:
    if value is None:
        raise InvalidRecordError("required", name)
    return value


def error_response(error: Exception) -> Response:
    headers: dict[str, str] = {}
    if isinstance(error, HTTPException):
        code = error.detail.upper().replace(" ", "_")
        problem = wire.Problem(code, error.status_code, error.detail)
        headers.update(error.headers or {})
    else:
        if isinstance(error, ClientDisconnect):
            error = InvalidInputError("the request was cut short")
        known = error if isinstance(error, TracekeepError) else TracekeepError()
        kind = wire.kind_of(known)
        problem = wire.Problem(kind.code, kind.status, str(known), wire.details_of(known))
        if kind.status >= 500:  # The cause names paths and agents that are not the client's.
            logger.error("%s", error)
            problem.message = "the ledger cannot do this now; the server's log says why"
        if isinstance(error, RateLimitError):
            headers["retry-after"] = str(math.ceil(error.retry_after))
    return json_response(problem, problem.status, headers)


def content_response(content: Content) -> Response:
    headers = {"content-type": content.media_type, "etag": f'"{content.sha256}"', **_NO_SCRIPTS}
    return Response(content.data, headers=headers)


def proof_response(lines: Iterator[bytes]) -> Response:
    withheld: list[str] = []

    def write(file: BinaryIO) -> None:
        for line in noting_secrets(lines, withheld.extend):
            file.write(line)  # `writelines` may hold it all in memory before the file spills.

    chunks = spooled(write)
    headers = {WITHHELD_HEADER: str(len(withheld)), **_NO_SCRIPTS}
    return StreamingResponse(chunks, media_type="application/jsonl", headers=headers)
