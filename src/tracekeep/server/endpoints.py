"""Every route of the ledger's API. Routing and the OpenAPI document both come from this table."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from starlette.requests import Request

from tracekeep.ledger import model
from tracekeep.ledger.accounts.content_keys import ContentKey, ContentKeyPage, WrappedKey
from tracekeep.ledger.client import wire
from tracekeep.server.ledger_api import LedgerApi as Api

# Bodies that no Struct describes.
RECORD = "a record"
BYTES = "*/*"
NOTE = "text/plain"
PROOF = "application/jsonl"


class Endpoint(NamedTuple):
    """`query` lists parameters as `name:type`, with a `*` after the name of a required one."""

    route: str
    handler: Callable[[Api, Request], Awaitable[Any]]
    summary: str
    returns: Any
    takes: Any = None
    query: str = ""


_TRACE = "GET /v1/traces/{agent_id}"
_BATCH = ("Append up to 50 records; a bad one fails alone", wire.BatchResults, wire.Batch)

# fmt: off
ENDPOINTS = (
    Endpoint("POST /v1/records", Api.add_record, "Append a record", model.Ack, RECORD),
    Endpoint("POST /v1/records/batch", Api.add_batch, *_BATCH),
    Endpoint("POST /v1/records:batch", Api.add_batch, *_BATCH),
    Endpoint("POST /v1/records/validate", Api.validate_batch,
             "Judge a batch and store nothing", wire.BatchResults, wire.Batch),
    Endpoint("POST /v1/traces", Api.add_spans,
             "Take OpenTelemetry's spans by OTLP/HTTP, in protobuf or JSON", BYTES, BYTES),
    Endpoint("GET /v1/spans/waiting", Api.waiting_spans,
             "List the traces that wait for more spans", wire.WaitingTraces),
    Endpoint("POST /v1/spans/release", Api.release_spans,
             "Write these traces without waiting for more spans", wire.TraceIds, wire.TraceIds),
    Endpoint("GET /v1/records/{record_id}", Api.get_record,
             "Read a record, with server_ts_utc and sequence added", dict),
    Endpoint("GET /v1/sessions/{session_id:path}", Api.get_session,
             "Read a cycle, oldest first", wire.SessionRecords, query="agent_id*:string"),
    Endpoint(_TRACE, Api.get_trace, "Read a page of a Trace, newest first", wire.TracePage,
             query="before:string limit:integer"),
    Endpoint("PUT /v1/content/{sha256}", Api.put_content, "Store content", dict, BYTES),
    Endpoint("POST /v1/content", Api.add_contents,
             "Store up to 500 small pieces of content at once", wire.Uploaded, wire.Uploads),
    Endpoint("GET /v1/content/{sha256}", Api.get_content, "Read content", BYTES),
    Endpoint("PUT /v1/content-keys/{key_id:path}", Api.put_content_key,
             "Store or replace the wrapped key of encrypted content", dict, WrappedKey),
    Endpoint("GET /v1/content-keys/{key_id:path}", Api.get_content_key,
             "Get a wrapped key", ContentKey),
    Endpoint("GET /v1/content-keys", Api.get_content_keys, "List wrapped keys", ContentKeyPage,
             query="after:string limit:integer agent_id:string session_id:string"),
    Endpoint("POST /v1/agents", Api.add_agent,
             "Add an agent, or get the one of that name", model.Agent, model.AgentChanges),
    Endpoint("GET /v1/agents", Api.get_agents,
             "List agents, or get the one of that name", (wire.Agents, model.Agent),
             query="name:string"),
    Endpoint("GET /v1/agents/{agent_id}", Api.get_agent, "Get an agent", model.Agent),
    Endpoint("PATCH /v1/agents/{agent_id}", Api.update_agent,
             "Change an agent, its key or who may read it", model.Agent, model.AgentChanges),
    Endpoint("POST /v1/owners", Api.add_owner,
             "Add an owner; a new one also gets api_key", model.Owner, model.NewOwner),
    Endpoint("GET /v1/owners/me", Api.get_owner, "Get the caller", model.Owner),
    Endpoint("PATCH /v1/owners/me", Api.update_owner,
             "Change the caller", model.Owner, model.OwnerChanges),
    Endpoint("POST /v1/owners/me/rotate-key", Api.rotate_api_key,
             "Replace the caller's API key", wire.ApiKey),
    Endpoint("GET /v1/keys", Api.get_keys, "List the log's verifier keys", wire.Keys),
    Endpoint(f"{_TRACE}/checkpoint", Api.get_checkpoint,
             "Get a signed checkpoint, by default the latest", NOTE, query="size:integer"),
    Endpoint(f"{_TRACE}/leaves", Api.get_leaves, "Read leaves, oldest first", wire.Leaves,
             query="start:integer limit:integer"),
    Endpoint(f"{_TRACE}/inclusion", Api.get_inclusion, "Get an RFC 9162 inclusion proof",
             model.TreeProof, query="position*:integer size:integer"),
    Endpoint(f"{_TRACE}/consistency", Api.get_consistency, "Get an RFC 9162 consistency proof",
             model.TreeProof, query="old_size*:integer size:integer"),
    Endpoint("POST /v1/proofs", Api.make_proof, "Make a proof file", PROOF, model.ProofRequest),
    Endpoint("POST /v1/traces/{agent_id}/page-signature", Api.sign_page,
             "Sign the hash of a public folder's page", wire.Signature, wire.Page),
)
# fmt: on
