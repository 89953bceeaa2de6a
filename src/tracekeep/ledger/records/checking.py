"""Checking one record's bytes against its schema. No I/O."""

import re
from typing import Any, NamedTuple, TypeVar, get_args

import msgspec

from tracekeep.ledger.errors import InvalidRecordError
from tracekeep.ledger.records import limits, schema, shapes
from tracekeep.ledger.records.content import Fields, content_refs, decode_exactly
from tracekeep.ledger.records.ids import id_bytes
from tracekeep.ledger.records.marks import citations, parent_of

T = TypeVar("T")

_decode = msgspec.json.Decoder().decode
_encode_sorted = msgspec.json.Encoder(order="sorted", decimal_format="number").encode
_FAULT = re.compile(r"(?P<reason>.*?)(?: - at `\$\.?(?P<path>[^`]*)`)?", re.DOTALL)
_NAMED = re.compile(r"Object (missing required|contains unknown) field `(.*)`", re.DOTALL)
_TOO_DEEP = f"nested deeper than {limits.NESTING} levels"


class Record(NamedTuple):
    """A record that fits its schema. `body` is its exact bytes."""

    body: bytes
    fields: Fields
    agent_id: str
    record_id: bytes
    links: list[bytes]
    refs: dict[str, Fields]


def parse_record(body: bytes) -> Record:
    if len(body) > limits.RECORD_BYTES:
        raise InvalidRecordError(
            f"the record has {len(body):,} bytes and the limit is {limits.RECORD_BYTES:,}; "
            "from schema 0.4 on, payloads go to content storage"
        )
    fields = decode_object(body)
    version, behavior = fields.get("schema_version"), fields.get("behavior")
    if version not in schema.VERSIONS:
        raise _not_one_of("schema_version", version, schema.VERSIONS)
    if behavior not in schema.behaviors(version):
        raise _not_one_of("behavior", behavior, schema.behaviors(version))
    try:
        check_shape(fields, schema.struct(version, behavior))
    except InvalidRecordError as error:
        raise _explained(error, version, behavior) from None
    _check_across_fields(fields)
    return Record(
        body,
        fields,
        fields["agent_id"].lower(),
        id_bytes(fields["record_id"]),
        [id_bytes(link) for link in links_of(fields)],
        content_refs(fields),
    )


def links_of(fields: Fields) -> list[str]:
    """Return the ids of the records that this one is built on: upstream, then the parent."""
    upstream: list[str] = fields.get("upstream_record_id", [])
    return [*upstream, parent] if (parent := parent_of(fields)) else upstream


def links_and_citations(fields: Fields) -> list[str]:
    """Add the records that its `sources` name, which may be of any agent or ledger."""
    return [*links_of(fields), *(key for key, _ in citations(fields))]


def refs_in(body: bytes) -> list[Fields]:
    """Return the content references of a stored record, decoding it only if it can have any."""
    if b"sha256" not in body and b"\\u00" not in body:
        return []
    return list(content_refs(decode_object(body)).values())


def same_record(first: bytes, second: bytes) -> bool:
    """Compare as JSON, so that spacing and the order of keys do not count."""
    return first == second or _sorted(first) == _sorted(second)


def decode_object(body: bytes) -> Fields:
    try:
        value = _decode(body)
    except RecursionError:
        raise InvalidRecordError(_TOO_DEEP) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidRecordError(f"not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise InvalidRecordError("expected a JSON object")
    if body.count(b"{") + body.count(b"[") > limits.NESTING:
        _check_nesting(value)
    return value


def check_shape(value: object, expected: type[T]) -> T:
    """Convert plain values to a Struct, or raise an error that names the field at fault."""
    try:
        return msgspec.convert(value, expected)
    except msgspec.ValidationError as error:
        fault = _FAULT.fullmatch(str(error))
        assert fault
        reason, path = fault["reason"], fault["path"] or ""
        if named := _NAMED.fullmatch(reason):
            path = f"{path}.{named[2][:100]}".lstrip(".")
            reason = "required" if named[1].startswith("missing") else "unknown field"
        for pattern, name in shapes.PATTERN_NAMES.items():
            if "matching regex" in reason and pattern in reason:
                reason = f"expected {name}"
        raise InvalidRecordError(reason[0].lower() + reason[1:200], path) from None


def _explained(error: InvalidRecordError, version: str, behavior: str) -> InvalidRecordError:
    reason = error.reason
    known = schema.fields(version, behavior).get(error.field)
    if known and reason.startswith("invalid enum"):
        reason = f"expected one of {', '.join(get_args(known[0]))}"
    return InvalidRecordError(f"{reason} ({behavior}, schema {version})", error.field)


def _not_one_of(field: str, found: object, allowed: tuple[str, ...]) -> InvalidRecordError:
    problem = "required" if found is None else f"got {found!r:.60}"
    return InvalidRecordError(f"{problem}; expected one of {', '.join(allowed)}", field)


def _check_across_fields(fields: Fields) -> None:
    version = fields["schema_version"]
    on_chain = fields.get("target_system") == "public-chain"
    # Servers for 0.3 never held their clients to this rule.
    if on_chain and version != "0.3" and fields["execution_status"] == "confirmed":
        _require(fields.get("execution_id"), "execution_id", "a confirmed act on public-chain")
    if disposition := fields.get("disposition"):
        if disposition == "reject":
            _require(fields.get("reason"), "reason", "a rejection")
        outcome = {"cancel": "cancelled", "no_response": "timeout"}.get(disposition)
        if outcome and fields["outcome"] != outcome:
            raise InvalidRecordError(f"must be {outcome} for disposition {disposition}", "outcome")
    call = fields.get("model_invocation")
    if call and call.get("invocation_kind") not in ("replay", "simulated"):
        for key in ("provider", "model_name"):
            _require(call[key], f"model_invocation.{key}", "a call that was really made")


def _require(value: object, field: str, case: str) -> None:
    if not value:
        raise InvalidRecordError(f"required for {case}", field)


def _check_nesting(value: Fields) -> None:
    level: list[Any] = [value]
    for _ in range(limits.NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise InvalidRecordError(_TOO_DEEP)


def _sorted(body: bytes) -> bytes:
    return _encode_sorted(decode_exactly(body))
