"""`POST /v1/traces`: OTLP over HTTP, with the answers that the protocol asks for."""

import asyncio
import logging
import threading
from typing import TYPE_CHECKING

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from tracekeep.errors import MissingExtraError, TracekeepError
from tracekeep.ledger.appending.log import Log
from tracekeep.ledger.client import wire
from tracekeep.ledger.otel import files, otlp_json
from tracekeep.ledger.otel.intake import Intake
from tracekeep.ledger.otel.masking import SpanMasker
from tracekeep.ledger.otel.span import REQUEST_BYTES
from tracekeep.server.http import error_response, json_response, read_body, read_json

if TYPE_CHECKING:
    from collections.abc import Awaitable

    from tracekeep.ledger.storage.store import OwnerRow

logger = logging.getLogger("tracekeep.server")

PROTOBUF, JSON = "application/x-protobuf", "application/json"
_NO_PROTOBUF = f"Send {JSON}, or install the extra `otlp` on the server"
_RELEASE_SECONDS = 2.0
_AT_ONCE = 2  # One request is read while another commits. More would only take up memory.


class OtlpApi:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._masker = SpanMasker()
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._stopping = threading.Event()
        self._releaser = threading.Thread(target=self._keep_releasing, name="spans", daemon=True)

    def start(self) -> None:
        self._releaser.start()

    def close(self) -> None:
        self._stopping.set()
        if self._releaser.is_alive():
            self._releaser.join()

    async def receive(self, request: Request, login: "Awaitable[OwnerRow]") -> Response:
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        encoding = request.headers.get("content-encoding", "").strip().lower()
        try:
            owner = (await login).number
            if media_type not in (PROTOBUF, JSON):
                raise HTTPException(415, f"Send {PROTOBUF} or {JSON}")
            if encoding not in ("", "identity", "gzip"):
                raise HTTPException(415, "Send gzip or no encoding")
            body = await read_body(request, REQUEST_BYTES)
            async with self._turns:
                return await run_in_threadpool(self._take, owner, body, media_type, encoding)
        except (TracekeepError, HTTPException) as error:
            return _refusal(error, media_type)

    async def waiting(self, owner: int) -> wire.WaitingTraces:
        return wire.WaitingTraces(await run_in_threadpool(Intake(self._log, owner).waiting))

    async def release(self, request: Request, owner: int) -> wire.TraceIds:
        named = await read_json(request, wire.TraceIds)
        traces = {trace_id.lower() for trace_id in named.trace_ids}
        await run_in_threadpool(Intake(self._log, owner).release, traces=traces)
        return named

    def _take(self, owner: int, body: bytes, media_type: str, encoding: str) -> Response:
        if media_type == PROTOBUF:
            try:
                from tracekeep.ledger.otel import otlp_proto
            except MissingExtraError as error:
                logger.error("spans were refused: %s", error)
                raise HTTPException(415, _NO_PROTOBUF) from None
        read = otlp_json.read_request if media_type == JSON else otlp_proto.read_request
        batch = read(files.gunzip(body) if encoding == "gzip" else body)
        masked = self._masker.masked(batch.spans, owner)
        Intake(self._log, owner).take(masked.spans)
        refusals = batch.refusals + masked.refusals
        reason = "; ".join(refusals[:3])
        if media_type == PROTOBUF:
            return Response(otlp_proto.write_response(len(refusals), reason), media_type=PROTOBUF)
        partial = {"rejectedSpans": str(len(refusals)), "errorMessage": reason}
        return json_response({"partialSuccess": partial} if refusals else {})

    def _keep_releasing(self) -> None:
        is_failing = False
        while not self._stopping.wait(_RELEASE_SECONDS):
            try:
                Intake(self._log, None).release()
                is_failing = False
            except Exception as error:
                if not is_failing:
                    logger.error("spans go on waiting for their cycles: %s", error)
                is_failing = True


def _status(message: str) -> bytes:
    """A `google.rpc.Status`, whose second field is its message. It needs no extra."""
    text = message.encode(errors="replace")[:4000].decode(errors="ignore").encode()
    size = len(text)
    return bytes([0x12, size] if size < 128 else [0x12, size & 127 | 128, size >> 7]) + text


def _refusal(error: Exception, media_type: str) -> Response:
    """An exporter sends again after 429 and 503, and reads the reason from a `Status`."""
    usual = error_response(error)
    message = msgspec.json.decode(usual.body, type=wire.Problem).message
    headers = {name: usual.headers[name] for name in ("retry-after",) if name in usual.headers}
    if media_type == PROTOBUF:
        return Response(_status(message), usual.status_code, headers, PROTOBUF)
    return json_response({"message": message}, usual.status_code, headers)
