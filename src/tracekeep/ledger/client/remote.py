"""A `Backend` over HTTP, on a kept connection. Every request that it makes is safe to repeat."""

import codecs
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from tracekeep.errors import InvalidInputError, NotFoundError, TracekeepError
from tracekeep.ledger.accounts.owners import checked_name
from tracekeep.ledger.client import wire
from tracekeep.ledger.client.backend import TIMEOUT, single_attempt
from tracekeep.ledger.errors import AuthError, LedgerTimeoutError, RateLimitError, UnavailableError
from tracekeep.ledger.model import (
    Ack,
    Agent,
    AgentChanges,
    ProofRequest,
    Result,
    Submission,
    TreeProof,
)
from tracekeep.ledger.records import limits
from tracekeep.ledger.records.content import JSON, Content, Fields
from tracekeep.ledger.records.documents import line_groups
from tracekeep.ledger.records.ids import is_uuid

T = TypeVar("T")

_PAUSES = (0.05, 0.25, 1.0, 2.0)  # Seconds before each new attempt.
_GROUP_BYTES = limits.MIB // 2  # In base64, and with media types, it fits a body of 1 MiB.
_PROOF_SECONDS = 90.0  # A server searches a whole Trace for secrets before it answers.


class Remote:
    def __init__(self, url: str, api_key: str | None, timeout: float = TIMEOUT) -> None:
        self._timeout = timeout
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL:  # Not quoted, since it may hold a password.
            raise InvalidInputError("the server's URL is not a URL") from None
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise InvalidInputError("a ledger's URL starts with http://, https:// or postgresql://")
        self._api_key = (api_key or "").strip()
        if not (self._api_key.isascii() and self._api_key.isprintable() and self._api_key):
            raise AuthError("a server needs an API key: set TRACEKEEP_API_KEY, or pass api_key")
        self._client: httpx.Client | None = None
        self._process = 0
        # Now, and not in the sending thread: a fork hangs on what that thread was importing.
        self._connected()
        codecs.lookup("idna")

    @property
    def identity(self) -> tuple[str, str]:
        """Which ledger this writes to, and as whom."""
        return str(_shown(self._url)).rstrip("/"), self._api_key

    def agents(self) -> list[Agent]:
        return self._call(wire.Agents, "GET", "agents").agents

    def agent(self, reference: str) -> Agent:
        if is_uuid(reference):
            with suppress(NotFoundError):
                return self._call(Agent, "GET", f"agents/{reference}")
        return self._call(Agent, "GET", "agents", name=checked_name(reference, "agent"))

    def register(self, details: AgentChanges) -> Agent:
        return self._call(Agent, "POST", "agents", details)

    def update_agent(self, reference: str, changes: AgentChanges) -> Agent:
        return self._call(Agent, "PATCH", f"agents/{self._id(reference)}", changes)

    def author_id(self, reference: str, *, create: bool) -> str | None:
        if is_uuid(reference):
            return reference.lower()
        if create:
            return self.register(AgentChanges(checked_name(reference, "agent_id"))).agent_id
        with suppress(NotFoundError):
            return self.agent(reference).agent_id
        return None

    def submit(self, submissions: Sequence[Submission], *, dry_run: bool) -> list[Result]:
        content = {item.sha256: item for one in submissions for item in one.content}
        if dry_run:  # In one request, since no record of an earlier one would be there to cite.
            sizes = {sha256: len(item.data) for sha256, item in content.items()}
            return self._batch("records/validate", submissions, sizes)
        for pieces in _groups(content.values()):
            self._upload(pieces)
        return [
            one for part in _parts(submissions) for one in self._batch("records/batch", part, {})
        ]

    def send_spans(self, otlp_json: bytes) -> None:
        if partial := self._decoded(self._send("POST", "traces", otlp_json), Fields):
            raise InvalidInputError(f"the server refused spans: {partial!r:.300}")

    def waiting_spans(self) -> list[wire.WaitingTrace]:
        return self._call(wire.WaitingTraces, "GET", "spans/waiting").traces

    def release_spans(self, trace_ids: list[str]) -> None:
        self._call(wire.TraceIds, "POST", "spans/release", wire.TraceIds(trace_ids))

    def record(self, record_id: str) -> bytes:
        return bytes(self._call(msgspec.Raw, "GET", f"records/{_segment(record_id)}"))

    def session(self, agent: str, session_id: str) -> list[bytes]:
        # In the query, where no proxy will tidy the id's slashes and dots.
        query = {"agent_id": self._id(agent), "session_id": session_id}
        return list(
            map(bytes, self._call(wire.SessionRecords, "GET", "sessions/", **query).records)
        )

    def page(self, agent: str, before: str | None, limit: int) -> tuple[list[bytes], str | None]:
        page = self._call(wire.TracePage, "GET", self._trace(agent), before=before, limit=limit)
        return list(map(bytes, page.records)), page.next_cursor

    def put_content(self, content: Content) -> tuple[Fields, bool]:
        response = self._send("PUT", f"content/{content.sha256}", content.data, content.media_type)
        return self._decoded(response, Fields), response.status_code == 201

    def content(self, sha256: str) -> Content:
        response = self._send("GET", f"content/{_segment(sha256)}")
        content = Content.of(response.content, response.headers.get("content-type"))
        if content.sha256 != sha256:
            raise UnavailableError(f"the server sent other bytes than those of content {sha256}")
        return content

    def keys(self) -> list[str]:
        return self._call(wire.Keys, "GET", "keys").keys

    def checkpoint(self, agent: str, size: int | None) -> str:
        return self._send("GET", f"{self._trace(agent)}/checkpoint", query={"size": size}).text

    def leaves(self, agent: str, start: int, limit: int) -> list[bytes]:
        path = f"{self._trace(agent)}/leaves"
        return self._call(wire.Leaves, "GET", path, start=start, limit=limit).leaves

    def inclusion(self, agent: str, position: int, size: int | None) -> TreeProof:
        path = f"{self._trace(agent)}/inclusion"
        return self._call(TreeProof, "GET", path, position=position, size=size)

    def consistency(self, agent: str, old_size: int, size: int | None) -> TreeProof:
        path = f"{self._trace(agent)}/consistency"
        return self._call(TreeProof, "GET", path, old_size=old_size, size=size)

    def proof(self, request: ProofRequest) -> Iterator[bytes]:
        body = msgspec.json.encode(request)
        with closing(self._send("POST", "proofs", body, stream=True)) as response:
            # Not `iter_lines`, which also splits at Unicode separators inside JSON strings.
            try:
                for lines in line_groups(response.iter_bytes()):
                    yield from (line + b"\n" for line in lines)
            except httpx.HTTPError as error:
                raise UnavailableError(f"the proof was cut short: {error}") from error

    def sign_page(self, agent: str, size: int, sha256: str) -> bytes | None:
        path = f"{self._trace(agent)}/page-signature"
        return self._call(wire.Signature, "POST", path, wire.Page(size, sha256)).signature

    def close(self) -> None:
        if self._client and self._process == os.getpid():
            self._client.close()
        self._client = None

    def _upload(self, pieces: list[Content]) -> None:
        if len(pieces) > 1:
            uploads = wire.Uploads([wire.Upload(one.media_type, one.data) for one in pieces])
            with suppress(NotFoundError):  # Other servers of this API take only one at a time.
                self._call(wire.Uploaded, "POST", "content", uploads)
                return
        for piece in pieces:
            self.put_content(piece)

    def _id(self, agent: str) -> str:
        return agent if is_uuid(agent) else self.agent(agent).agent_id

    def _trace(self, agent: str) -> str:
        return f"traces/{self._id(agent)}"

    def _batch(self, path: str, part: Sequence[Submission], sizes: dict[str, int]) -> list[Result]:
        signatures = [one.signature for one in part]
        records = [msgspec.Raw(one.record.body) for one in part]
        batch = wire.Batch(records, signatures if any(signatures) else [], sizes)
        return [
            wire.error_from(msgspec.convert(result, wire.Problem))
            if "code" in result
            else msgspec.convert(result, Ack)
            for result in self._call(wire.BatchResults, "POST", path, batch).results
        ]

    def _call(self, expected: type[T], method: str, path: str, body: Any = None, **query: Any) -> T:
        data = None if body is None else msgspec.json.encode(body)
        return self._decoded(self._send(method, path, data, query=query), expected)

    def _decoded(self, response: httpx.Response, expected: type[T]) -> T:
        try:
            return msgspec.json.decode(response.content, type=expected)
        except msgspec.DecodeError as error:
            raise UnavailableError(
                f"{_shown(self._url)} does not answer as a ledger: {error}"
            ) from error

    def _send(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        media_type: str = JSON,
        *,
        query: dict[str, Any] | None = None,
        stream: bool = False,
    ) -> httpx.Response:
        client = self._connected()
        request = client.build_request(
            method,
            f"v1/{path}",
            content=body,
            params={key: value for key, value in (query or {}).items() if value is not None},
            headers={"content-type": media_type},
        )
        seconds = max(self._timeout, _PROOF_SECONDS) if stream else self._timeout
        deadline = time.monotonic() + seconds
        for pause in (None,) if single_attempt.get() else (*_PAUSES, None):
            left = max(deadline - time.monotonic(), 0.001)
            request.extensions["timeout"] = httpx.Timeout(left).as_dict()
            try:
                response = client.send(request, stream=stream)
                if response.is_success:
                    return response
                failure = _failure(response)
            except httpx.TimeoutException:
                failure = LedgerTimeoutError(f"{_shown(self._url)} gave no answer in {seconds:g} s")
            except httpx.HTTPError as error:
                failure = UnavailableError(
                    f"cannot reach {_shown(self._url)}: {error or repr(error)}"
                )
            if pause is None or not isinstance(failure, UnavailableError):
                break
            pause = max(pause, getattr(failure, "retry_after", 0))
            if time.monotonic() + pause >= deadline:
                break
            time.sleep(pause)
        raise failure

    def _connected(self) -> httpx.Client:
        if self._client is None or self._process != os.getpid():  # A fork must not share sockets.
            self._process = os.getpid()
            self._client = httpx.Client(
                base_url=self._url,
                headers={"x-api-key": self._api_key},
            )
        return self._client


def _shown(url: httpx.URL) -> httpx.URL:
    """Without the password that a proxy in front may need."""
    return url.copy_with(userinfo=b"")


def _failure(response: httpx.Response) -> TracekeepError:
    try:
        problem = msgspec.json.decode(response.read(), type=wire.Problem)
    except msgspec.DecodeError:
        problem = wire.Problem(message=f"{response.reason_phrase} from {_shown(response.url)}")
    problem.status = response.status_code
    error = wire.error_from(problem)
    if isinstance(error, RateLimitError):
        with suppress(ValueError):
            error.retry_after = float(response.headers.get("retry-after", ""))
    return error


def _parts(submissions: Sequence[Submission]) -> Iterator[list[Submission]]:
    part: list[Submission] = []
    size = 0
    for one in submissions:
        size += len(one.record.body)
        if len(part) == limits.BATCH_RECORDS or size > limits.REQUEST_BYTES - limits.MIB:
            yield part
            part, size = [], len(one.record.body)
        part.append(one)
    yield part


def _groups(content: Iterable[Content]) -> Iterator[list[Content]]:
    """Small pieces share a request and a commit. A large one goes alone."""
    group: list[Content] = []
    size = 0
    for piece in content:
        size += len(piece.data)
        if group and (len(group) == limits.BATCH_CONTENT or size > _GROUP_BYTES):
            yield group
            group, size = [], len(piece.data)
        group.append(piece)
    if group:
        yield group


def _segment(text: str) -> str:
    return quote(text or "-", safe="", errors="replace").replace(".", "%2E")
