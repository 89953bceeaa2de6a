"""The record schemas: 0.3 in full, then each later version as its changes.

A shape maps field names to types, and a name that ends in `*` is required. A change maps a name
to its new type, or to `GONE`.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from msgspec import Meta

from tracekeep.ledger.records import limits
from tracekeep.ledger.records.ids import UUID_PATTERN

Shape = dict[str, Any]
Shapes = dict[str, Shape]

GONE = object()
_END = r"$(?!\n)"  # A bare `$` would let a final newline through.

Text = Annotated[str, Meta(min_length=1)]
Uuid = Annotated[str, Meta(pattern=f"^{UUID_PATTERN}{_END}")]
Hex64 = Annotated[str, Meta(pattern=f"^[0-9a-f]{{64}}{_END}")]
ActionType = Annotated[str, Meta(pattern=rf"^[a-z0-9_-]+(\.[a-z0-9_-]+)+{_END}")]
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Millis = Annotated[int, Meta(ge=0, le=253_402_300_799_999)]  # The end of the year 9999.
Share = Annotated[float, Meta(ge=0, le=1)]
Object = dict[str, Any]

# What to tell a user in place of each pattern.
PATTERN_NAMES = {
    "[0-9a-fA-F]{8}": "a UUID",
    "[0-9a-f]{64}": "64 lowercase hex digits",
    "[a-z0-9_-]+": "two or more lowercase parts joined by dots, such as order.fill",
}

# Where a payload is inline in 0.3 or new since, and a content reference from 0.4 on.
CONTENT_FIELDS = {
    "Observing": ("trigger_payload",),
    "ToolCalling": ("input_payload", "output_payload"),
    "Thinking": ("prompt", "output_payload"),
    "Acting": ("output_payload",),
    "Reflecting": ("output_payload",),
    "Attesting": ("effects",),
    "Escalating": ("asked",),
    "Delegating": ("goal", "result"),
    "Memorizing": ("target",),
}


class Part:
    """A field whose value is the shape of that name, or an array or a choice that holds it."""

    def __init__(self, name: str, wrap: Callable[[Any], Any] = lambda struct: struct) -> None:
        self.name = name
        self.wrap = wrap


def _string(most: int, least: int = 0) -> Any:
    return Annotated[str, Meta(min_length=least, max_length=most)]


def _array(item: Any, most: int | None = None) -> Any:
    return Annotated[list[item], Meta(max_length=most)]


def _parts(name: str, most: int | None = None) -> Part:
    return Part(name, lambda struct: _array(struct, most))


def _one_of(words: str) -> Any:
    return Literal[tuple(words.split())]


_REF = Part("ref")
OPEN = {"source", "verdict", "tool_meta"}  # These parts accept fields that they do not name.
_TRIGGERS = "signal_trigger cron_trigger"
_STATUSES = "confirmed failed simulated pending"
_OUTCOMES = "success failure denied escalated timeout"
_DISPOSITIONS = "approve reject edit"
_OUTCOME = _one_of(f"{_OUTCOMES} cancelled")

# A capitalised shape is a behavior, which also has the fields of `common`.
_V03: Shapes = {
    "common": {
        "schema_version*": Text,
        "agent_id*": Uuid,
        "session_id*": Text,
        "record_id*": Uuid,
        "behavior*": Text,
        "client_ts_utc*": Millis,
        "notes": _string(2048),
        "tags": _array(_string(64), 32),
        "upstream_record_id": _array(Uuid, limits.LINKS),
        "parent_record_id": Uuid,
        "model_invocation": Part("invocation"),
    },
    "invocation": {
        "provider*": Text,
        "model_name*": Text,
        "model_version": str,
        "finish_reason": str,
        "internal_reasoning": str,
        "tokens_in": Count,
        "tokens_out": Count,
        "cost_usd": Annotated[float, Meta(ge=0)],
        "temperature": float,
    },
    "step": {"index*": Count, "description*": Text, "depends_on": list[Count]},
    "input": {"input_payload*": str, "input_record_id": Uuid},
    "Observing": {
        "trigger_source*": Text,
        "trigger_description*": Text,
        "trigger_type*": _one_of(_TRIGGERS),
        "trigger_payload_summary*": _string(4096),
        "external_trigger_id": str,
        "event_ts_utc": Millis,
    },
    "ToolCalling": {
        "tool_meta*": Object,
        "description*": Text,
        "input_payload*": Any,
        "output_payload*": Any,
        "success*": bool,
    },
    "Planning": {"goal*": Text, "steps*": _parts("step"), "contingencies": list[str]},
    "Thinking": {"prompt*": Text, "output_payload*": Text, "inputs*": _parts("input")},
    "Acting": {
        "action_type*": Text,
        "target_system*": Text,
        "action_summary*": Text,
        "parameters*": Object,
        "dry_run*": bool,
        "execution_status*": _one_of(_STATUSES),
        "execution_id": str,
    },
    "Reflecting": {"inputs*": _parts("input"), "output_payload*": Text},
    "Other": {"label*": Text, "data*": Object},
}

_V04: Shapes = {
    "common": {
        "executor*": _one_of("ai det human"),
        "record_phase*": _one_of("pre_execution concurrent post_execution"),
        "outcome": _one_of(_OUTCOMES),
        "duration_ms": Count,
        "sources": _parts("source", 64),
        "verdict": Part("verdict"),
    },
    "ref": {"sha256*": Hex64, "bytes*": Count, "media_type*": Text},
    "source": {
        "kind*": Text,
        "ref*": Text,
        "fetched_at": Millis,
        "sha256": Hex64,
        "record_id": Uuid,
    },
    "verdict": {
        "conclusion*": Any,
        "decided_by*": Text,
        "signals": list[Object],
        "dissent": list[Object],
        "rule_ref": list[Text],
        "confidence": Share | None,
        "sources": _parts("source"),
        "counterfactual": str,
    },
    "writer": {"component*": Text, "credential*": Text},
    "invocation": {"internal_reasoning": _REF},
    "input": {"input_payload*": _REF},
    "ToolCalling": {
        "success": GONE,
        "outcome*": _one_of(_OUTCOMES),
        "input_payload*": _REF,
        "output_payload*": _REF,
    },
    "Thinking": {"prompt*": _REF, "output_payload*": _REF},
    "Reflecting": {"output_payload*": _REF},
    "Attesting": {
        "executor*": _one_of("human"),
        "operator_id*": Text,
        "gate_kind*": Text,
        "disposition*": _one_of(_DISPOSITIONS),
        "written_by*": Part("writer"),
        "reason": Text,
        "decision": Any,
        "patch": Object,
        "policy_snapshot": Object,
        "seen_digest": Text,
        "evidence_refs": Part("ref", lambda ref: _array(ref | Uuid, 64)),
        "effects": _REF,
    },
}

_V05: Shapes = {
    "common": {
        "parent_record_id": GONE,
        "outcome": _OUTCOME,
        "error_type": _string(128),
        "written_by": Part("writer"),
        "on_behalf_of_agent_id": Uuid,
        "classification": Part("classification"),
    },
    "classification": {
        "source*": _one_of("instrumented rule judge human"),
        "mapper": Text,
        "confidence": Share,
        "alternatives": _parts("alternative", 8),
    },
    "alternative": {"behavior": Text, "confidence": Share},
    "ref": {"enc": Part("encryption")},
    "encryption": {
        "alg*": _one_of("A256GCM"),
        "key_id*": _string(128, least=1),
        "plaintext_sha256*": Hex64,
        "plaintext_bytes*": Count,
        "plaintext_media_type*": Text,
    },
    "source": {"record_id": GONE},
    "verdict": {
        "decided_by*": _one_of("human model rule policy classifier config consensus"),
        "sources": GONE,
        "counterfactual": GONE,
        "dissent": GONE,
    },
    "invocation": {
        "provider*": Text | None,
        "model_name*": Text | None,
        "model_version": GONE,
        "invocation_kind": _one_of("live replay cached simulated"),
        "replay_of": Part("ref", lambda ref: ref | Uuid),
        "cache_read_tokens": Count,
        "cache_creation_tokens": Count,
        "request_id": Text,
    },
    "tool_meta": {
        "name*": Text,
        **dict.fromkeys(("call_id", "namespace", "server", "version"), Text),
        "tool_type": _one_of("function mcp skill subagent shell http datastore"),
    },
    "Observing": {
        "external_trigger_id": GONE,
        "trigger_type*": _one_of(f"{_TRIGGERS} human_trigger outcome_trigger agent_trigger"),
        "trigger_payload": _REF,
    },
    "ToolCalling": {
        "outcome*": _OUTCOME,
        "tool_meta*": Part("tool_meta"),
        "description": Text,
        "effect": _one_of("read write execute"),
    },
    "Planning": {"revision_of": Uuid},
    "Thinking": {"prompt": _REF, "inputs": _parts("input")},
    "Acting": {
        "outcome*": _OUTCOME,
        "dry_run": GONE,
        "action_type*": ActionType,
        "parameters": Object,
        "execution_status*": _one_of(f"{_STATUSES} cancelled"),
        "output_payload": _REF,
    },
    "Reflecting": {"kind": _one_of("process evaluation settlement")},
    "Attesting": {
        "outcome*": _OUTCOME,
        "evidence_refs": GONE,
        "disposition*": _one_of(f"{_DISPOSITIONS} cancel no_response"),
        "channel": _one_of("interactive async headless"),
        "seen_completeness": _one_of("complete partial unknown"),
    },
    "Other": {"proposed_behavior": Text},
    "Escalating": {
        "outcome*": _OUTCOME,
        "kind*": _one_of("question permission plan handoff"),
        "asked*": _REF,
        "options": _array(str, 32),
        "default": str,
    },
    "Delegating": {
        "outcome*": _OUTCOME,
        "kind*": _one_of("spawn handoff message"),
        "goal*": _REF,
        "delegate_agent_id": Text,
        "child_session_id": Text,
        "awaited": bool,
        "result": _REF,
    },
    "Memorizing": {
        "outcome*": _OUTCOME,
        "scope*": _one_of("session project user customer org global"),
        "target*": _REF,
        "op*": _one_of("add update delete"),
        "approved_by": Uuid,
    },
}

CHANGES = {"0.3": _V03, "0.4": _V04, "0.5": _V05}
