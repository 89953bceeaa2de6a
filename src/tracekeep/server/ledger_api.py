"""The handlers of the ledger's HTTP API. endpoints.py gives each its path."""

import binascii
import hmac
from collections.abc import Callable
from typing import Any

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from tracekeep.ledger.accounts.account import Account
from tracekeep.ledger.accounts.content_keys import ContentKeys, WrappedKey
from tracekeep.ledger.accounts.owners import LOCAL, Owners, describe_owner
from tracekeep.ledger.appending.log import Log
from tracekeep.ledger.client import wire
from tracekeep.ledger.errors import AuthError, InvalidRecordError
from tracekeep.ledger.model import (
    AgentChanges,
    NewOwner,
    OwnerChanges,
    ProofRequest,
    Submission,
    raised,
)
from tracekeep.ledger.records import limits
from tracekeep.ledger.records.content import Content
from tracekeep.ledger.records.ids import new_id
from tracekeep.ledger.storage.store import OwnerRow
from tracekeep.server.group_commit import GroupCommit, SharedCommit
from tracekeep.server.http import (
    content_response,
    json_response,
    proof_response,
    query_number,
    read_body,
    read_json,
    required,
)
from tracekeep.server.logins import Logins, RateLimit, SharedLogins
from tracekeep.server.otlp_api import OtlpApi
from tracekeep.server.received import ReceivedBatch, received_alone
from tracekeep.server.short_records import ShortRecords

_FAILED_LOGINS_A_SECOND = 20
_QUICK_BYTES = 64 * 1024  # Filling in less than this is quicker than a trip to a thread.


class LedgerApi:
    """A handler returns a response, or a value to send as JSON."""

    def __init__(self, log: Log, admin_token: str | None, rate_limit: float) -> None:
        self._log = log
        self._owners = Owners(log.store)
        self._commits = (SharedCommit if log.store.is_shared else GroupCommit)(log)
        self._logins = (SharedLogins if log.store.is_shared else Logins)(self._owners)
        self._admin_token = admin_token
        self._requests = RateLimit(rate_limit, "requests")
        self._failures = RateLimit(_FAILED_LOGINS_A_SECOND, "failed logins")
        self.spans = OtlpApi(log)

    def close(self) -> None:
        self.spans.close()
        self._commits.close()
        self._logins.close()
        self._log.close()

    # Owners

    async def add_owner(self, request: Request) -> Any:
        given = request.headers.get("x-admin-token", "").encode("latin-1")
        # Counted before the comparison: a token that people choose can be guessed.
        self._failures.spend(_address(request))
        if not self._admin_token:
            raise AuthError("this server has no admin token; use `tracekeep ledger owner add`")
        if not hmac.compare_digest(given, self._admin_token.encode()):
            raise AuthError("the x-admin-token header is missing or wrong")
        details = await read_json(request, NewOwner)
        name = details.email or new_id()
        if name == LOCAL:
            raise InvalidRecordError("this name is reserved", "email")
        owner, api_key = await run_in_threadpool(self._owners.add, name, details)
        return msgspec.to_builtins(owner) | ({"api_key": api_key} if api_key else {})

    async def get_owner(self, request: Request) -> Any:
        return describe_owner(await self._owner(request))

    async def update_owner(self, request: Request) -> Any:
        name = (await self._owner(request)).name
        changes = await read_json(request, OwnerChanges)
        return await run_in_threadpool(self._owners.update, name, changes)

    async def rotate_api_key(self, request: Request) -> Any:
        name = (await self._owner(request)).name
        return wire.ApiKey(await run_in_threadpool(self._owners.rotate_key, name))

    # Agents

    async def add_agent(self, request: Request) -> Any:
        account = await self._account(request)
        return await run_in_threadpool(account.register, await read_json(request, AgentChanges))

    async def get_agents(self, request: Request) -> Any:
        account = await self._account(request)
        if "name" in request.query_params:
            return await run_in_threadpool(account.agent, request.query_params["name"])
        return wire.Agents(await run_in_threadpool(account.agents))

    async def get_agent(self, request: Request) -> Any:
        return await self._of_agent(request, Account.agent)

    async def update_agent(self, request: Request) -> Any:
        account, agent = await self._account(request), request.path_params["agent_id"]
        changes = await read_json(request, AgentChanges)
        return await run_in_threadpool(account.update_agent, agent, changes)

    # Records

    async def add_record(self, request: Request) -> Any:
        owner = (await self._owner(request)).number
        body = await read_body(request, limits.REQUEST_BYTES)
        record = received_alone(body, _signature(request))
        if not isinstance(record, Submission):
            short = self._short(owner)
            if len(body) <= _QUICK_BYTES and short.never_waits(record):
                record = short.complete(record)
            else:
                record = await run_in_threadpool(short.complete, record)
        return raised((await self._commits.append([(owner, record)]))[0])

    async def add_batch(self, request: Request) -> Any:
        owner = (await self._owner(request)).number
        batch = ReceivedBatch(await read_body(request, limits.REQUEST_BYTES), limits.BATCH_RECORDS)
        if batch.short:
            await run_in_threadpool(batch.complete, self._short(owner))
        ready = batch.requests(owner)
        return batch.results(await self._commits.append(ready) if ready else [])

    async def validate_batch(self, request: Request) -> Any:
        owner = (await self._owner(request)).number
        body = await read_body(request, limits.REQUEST_BYTES)

        def rehearse() -> wire.BatchResults:
            batch = ReceivedBatch(body, limits.DRY_RUN_RECORDS)
            batch.complete(self._short(owner, dry_run=True))
            return batch.results(self._log.rehearse(batch.requests(owner), batch.promised))

        return await run_in_threadpool(rehearse)

    async def get_record(self, request: Request) -> Any:
        account, record_id = await self._account(request), request.path_params["record_id"]
        return msgspec.Raw(await run_in_threadpool(account.record, record_id))

    async def get_session(self, request: Request) -> Any:
        account, query = await self._account(request), request.query_params
        session_id = request.path_params["session_id"] or query.get("session_id")
        agent, session_id = (
            required("agent_id", query.get("agent_id")),
            required("session_id", session_id),
        )
        records = await run_in_threadpool(account.session, agent, session_id)
        return wire.SessionRecords(session_id, list(map(msgspec.Raw, records)))

    async def get_trace(self, request: Request) -> Any:
        limit = query_number(request, "limit", 1, limits.PAGE_RECORDS) or 100
        before = request.query_params.get("before") or None
        records, cursor = await self._of_agent(request, Account.page, before, limit)
        return wire.TracePage(list(map(msgspec.Raw, records)), cursor)

    # Spans

    async def add_spans(self, request: Request) -> Any:
        return await self.spans.receive(request, self._owner(request))

    async def waiting_spans(self, request: Request) -> Any:
        return await self.spans.waiting((await self._owner(request)).number)

    async def release_spans(self, request: Request) -> Any:
        return await self.spans.release(request, (await self._owner(request)).number)

    # Content

    async def put_content(self, request: Request) -> Any:
        account, sha256 = await self._account(request), request.path_params["sha256"]
        data = await read_body(request, limits.CONTENT_BYTES)

        def put() -> Response:
            content = Content.of(data, request.headers.get("content-type"))
            if content.sha256 != sha256:
                raise InvalidRecordError(f"the bytes sent have the hash {content.sha256}", "sha256")
            ref, is_new = account.put_content(content)
            return json_response(ref, 201 if is_new else 200)

        return await run_in_threadpool(put)

    async def add_contents(self, request: Request) -> Any:
        account = await self._account(request)
        uploads = (await read_json(request, wire.Uploads)).content
        pieces = [Content.of(one.data, one.media_type) for one in uploads]
        stored = await run_in_threadpool(account.put_contents, pieces)
        return wire.Uploaded([ref for ref, _ in stored])

    async def get_content(self, request: Request) -> Any:
        account, sha256 = await self._account(request), request.path_params["sha256"]
        return content_response(await run_in_threadpool(account.content, sha256))

    async def put_content_key(self, request: Request) -> Any:
        keys = ContentKeys(self._log, await self._owner(request))
        given = await read_json(request, WrappedKey)
        key, is_new = await run_in_threadpool(keys.put, request.path_params["key_id"], given)
        return msgspec.to_builtins(key) | {"created": is_new}

    async def get_content_key(self, request: Request) -> Any:
        keys = ContentKeys(self._log, await self._owner(request))
        return await run_in_threadpool(keys.get, request.path_params["key_id"])

    async def get_content_keys(self, request: Request) -> Any:
        keys, query = ContentKeys(self._log, await self._owner(request)), request.query_params
        limit = query_number(request, "limit", 1, limits.PAGE_CONTENT_KEYS) or 200
        agent_id, session_id = query.get("agent_id") or None, query.get("session_id") or None
        return await run_in_threadpool(
            keys.page, query.get("after", ""), limit, agent_id, session_id
        )

    # Checkpoints and proofs

    async def get_keys(self, request: Request) -> Any:
        return wire.Keys(await run_in_threadpool((await self._account(request)).keys))

    async def get_checkpoint(self, request: Request) -> Any:
        size = query_number(request, "size")
        return PlainTextResponse(await self._of_agent(request, Account.checkpoint, size))

    async def get_leaves(self, request: Request) -> Any:
        start = query_number(request, "start") or 0
        limit = query_number(request, "limit", 1, limits.PAGE_LEAVES) or limits.PAGE_LEAVES
        return wire.Leaves(await self._of_agent(request, Account.leaves, start, limit))

    async def get_inclusion(self, request: Request) -> Any:
        return await self._tree_proof(request, Account.inclusion, "position")

    async def get_consistency(self, request: Request) -> Any:
        return await self._tree_proof(request, Account.consistency, "old_size")

    async def make_proof(self, request: Request) -> Any:
        account, wanted = await self._account(request), await read_json(request, ProofRequest)
        return await run_in_threadpool(proof_response, account.proof(wanted))

    async def sign_page(self, request: Request) -> Any:
        account, page = await self._account(request), await read_json(request, wire.Page)
        named = (request.path_params["agent_id"], page.size, page.sha256)
        return wire.Signature(await run_in_threadpool(account.sign_page, *named))

    async def _owner(self, request: Request) -> OwnerRow:
        try:
            owner = await self._logins.owner(request.headers.get("x-api-key", ""))
        except AuthError:
            self._failures.spend(_address(request))
            raise
        self._requests.spend(owner.number)
        return owner

    def _short(self, owner: int, *, dry_run: bool = False) -> ShortRecords:
        return ShortRecords(Account(self._log, owner), dry_run=dry_run)

    async def _account(self, request: Request) -> Account:
        return Account(self._log, (await self._owner(request)).number)

    async def _of_agent(self, request: Request, read: Callable[..., Any], *args: Any) -> Any:
        account, agent = await self._account(request), request.path_params["agent_id"]
        return await run_in_threadpool(read, account, agent, *args)

    async def _tree_proof(self, request: Request, read: Callable[..., Any], name: str) -> Any:
        place = required(name, query_number(request, name))
        return await self._of_agent(request, read, place, query_number(request, "size"))


def _address(request: Request) -> str:
    return request.client.host if request.client else ""


def _signature(request: Request) -> bytes | None:
    text = request.headers.get(wire.SIGNATURE_HEADER)
    try:
        return binascii.a2b_base64(text, strict_mode=True) if text else None
    except ValueError:
        raise InvalidRecordError("expected base64", wire.SIGNATURE_HEADER) from None
