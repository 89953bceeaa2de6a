"""Filling in what a caller left out of a record. No I/O."""

from collections.abc import Mapping
from decimal import Decimal
from functools import cache
from typing import Any

import msgspec

from tracekeep.ledger.errors import InvalidRecordError
from tracekeep.ledger.records import limits, schema
from tracekeep.ledger.records.checking import Record, decode_object, parse_record
from tracekeep.ledger.records.content import (
    SPILLABLE,
    SPILLED,
    Content,
    Fields,
    encode_json,
    is_ref,
    payload_slots,
)
from tracekeep.ledger.records.ids import new_id, now_ms

# A record as a mapping, or as JSON.
Draft = Mapping[str, Any] | bytes | str

# Stands for an agent whose id is not known yet, so that its draft can be checked.
NOBODY = "00000000-0000-4000-8000-000000000000"
# Past this, a record with no version takes one that keeps payloads as content.
_INLINE_BYTES = 64 * 1024

# For required fields only. None of them says that something went well.
_DEFAULTS: Fields = {
    "executor": "ai",
    "record_phase": "post_execution",
    "inputs": [],
    "steps": [],
    "parameters": {},
    "data": {},
    "tool_meta": {},
    "dry_run": False,
    "trigger_type": "signal_trigger",
    "trigger_payload_summary": "",
}
_MAY_BE_NULL = ("input_payload", "output_payload", "decision")
_decode_exactly = msgspec.json.Decoder(float_hook=Decimal).decode


def draft_fields(draft: Draft) -> Fields:
    """Return a draft's fields as a new dict. Numbers in JSON keep all their digits."""
    if isinstance(draft, str):
        draft = draft.encode(errors="surrogatepass")
    if isinstance(draft, bytes):
        decode_object(draft)
        fields: Fields = _decode_exactly(draft)
        return fields
    if not isinstance(draft, Mapping):
        raise InvalidRecordError(f"expected a mapping or JSON, got {type(draft).__name__}")
    return dict(draft)


def complete(given: Fields, agent_id: str) -> tuple[Record, list[Content]]:
    """Return the whole record, and the payloads that it cites as content.

    With no `schema_version` it gets the oldest that fits, which changes it the least.
    """
    fields = {k: v for k, v in given.items() if v is not None or k in _MAY_BE_NULL}
    fields["agent_id"] = agent_id
    if "record_id" not in fields:
        fields["record_id"] = new_id()
    if "client_ts_utc" not in fields:
        fields["client_ts_utc"] = now_ms()
    behavior = str(fields.get("behavior"))
    if behavior == "Reflecting":
        fields.setdefault("session_id", f"reflection-{fields['record_id']}")
    if "schema_version" in fields:
        return _as_version(fields, str(fields["schema_version"]), behavior)
    errors = []
    for version in _candidates(fields, behavior):
        try:
            return _as_version({"schema_version": version, **fields}, version, behavior)
        except InvalidRecordError as error:
            errors.append(error)
    raise errors[0]


def _candidates(fields: Fields, behavior: str) -> list[str]:
    misfits = {
        version: len(fields.keys() - schema.fields(version, behavior).keys())
        for version in schema.VERSIONS
        if behavior in schema.behaviors(version)
    }
    fewest = min(misfits.values(), default=0)
    versions = [version for version in misfits if misfits[version] == fewest] or [schema.LATEST]
    if versions[0] == schema.INLINE_VERSION and versions[1:]:
        payloads = [holder[key] for holder, key, _ in payload_slots(fields)]
        payloads += [fields[key] for key in SPILLABLE if key in fields]
        if any(is_ref(value) or isinstance(value, bytes) for value in payloads) or (
            len(_encoded(payloads)) > _INLINE_BYTES
        ):
            return [*versions[1:], versions[0]]
    return versions


def _as_version(fields: Fields, version: str, behavior: str) -> tuple[Record, list[Content]]:
    content: list[Content] = []
    if version in schema.VERSIONS and behavior in schema.behaviors(version):
        for key, value in _defaults(version, behavior):
            fields.setdefault(key, value)
        if version != schema.INLINE_VERSION:
            _move_payloads(fields, content)
    body = _encoded(fields)
    if len(body) > limits.RECORD_BYTES:
        for key in fields.keys() & SPILLABLE:
            if isinstance(fields[key], dict):
                content.append(Content.of(fields[key]))
                fields[key] = {SPILLED: content[-1].ref()}
        body = _encoded(fields)
    return parse_record(body), content


@cache
def _defaults(version: str, behavior: str) -> list[tuple[str, Any]]:
    defaults = {**_DEFAULTS, "executor": "human"} if behavior == "Attesting" else _DEFAULTS
    known = schema.fields(version, behavior)
    return [(key, value) for key, value in defaults.items() if key in known and known[key][1]]


def _move_payloads(fields: Fields, content: list[Content]) -> None:
    # Copies, because the caller's own objects must not change.
    if isinstance(inputs := fields.get("inputs"), list | tuple):
        fields["inputs"] = [dict(item) if isinstance(item, dict) else item for item in inputs]
    if isinstance(call := fields.get("model_invocation"), dict):
        fields["model_invocation"] = dict(call)
    for holder, key, path in payload_slots(fields):
        if not is_ref(holder[key]):
            try:
                content.append(Content.of(holder[key]))
            except _UNENCODABLE as error:
                raise InvalidRecordError(f"cannot be written as JSON: {error}", path) from None
            holder[key] = content[-1].ref()


_UNENCODABLE = (TypeError, ValueError, RecursionError, OverflowError)


def _encoded(value: object) -> bytes:
    try:
        return encode_json(value)
    except _UNENCODABLE as error:
        field = ""
        for key in value if isinstance(value, dict) else ():
            try:
                encode_json(value[key])  # type: ignore[index]
            except _UNENCODABLE:
                field = str(key)
        raise InvalidRecordError(f"cannot be written as JSON: {error}", field) from None
