"""OTLP's JSON encoding. Unknown fields are passed over, as the protocol demands. No I/O."""

import re
from base64 import b64decode
from codecs import BOM_UTF8
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from tracekeep.ledger.otel.span import (
    Attributes,
    Batch,
    Emitter,
    Event,
    Link,
    Span,
    decodable,
    not_otlp,
    plain,
)

_UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)
_KINDS = ("UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER")
_ENUMS = {f"SPAN_KIND_{name}": number for number, name in enumerate(_KINDS)} | {
    f"STATUS_CODE_{name}": number for number, name in enumerate(("UNSET", "OK", "ERROR"))
}

_Time = Annotated[int, Meta(ge=0)] | None


class _Message(Struct, rename="camel", gc=False):
    pass


class _Value(_Message):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    bytes_value: str | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Pairs | None" = None


class _Array(_Message):
    values: list[_Value] | None = None


class _Pair(_Message):
    key: str = ""
    value: _Value | None = None


class _Pairs(_Message):
    values: list[_Pair] | None = None


class _Attributed(_Message):
    name: str | None = None
    attributes: list[_Pair] | None = None
    dropped_attributes_count: int | None = None


class _Event(_Attributed):
    time_unix_nano: _Time = None


class _Emitter(_Attributed):
    version: str | None = None


class _Link(_Attributed):
    trace_id: str | None = None
    span_id: str | None = None
    trace_state: str | None = None
    flags: int | None = None


class _Status(_Message):
    code: int | str | None = None
    message: str | None = None


class _Span(_Link):
    parent_span_id: str | None = None
    kind: int | str | None = None
    start_time_unix_nano: _Time = None
    end_time_unix_nano: _Time = None
    status: _Status | None = None
    events: list[_Event] | None = None
    links: list[_Link] | None = None
    dropped_events_count: int | None = None
    dropped_links_count: int | None = None


class _ScopeSpans(_Message):
    scope: _Emitter | None = None
    schema_url: str | None = None
    spans: list[Raw] | None = None


class _ResourceSpans(_Message):
    resource: _Emitter | None = None
    schema_url: str | None = None
    scope_spans: list[_ScopeSpans] | None = None


class _Request(_Message):
    resource_spans: list[_ResourceSpans] | None = None


# Not strict, because 64-bit numbers are written as strings.
_decode_request = msgspec.json.Decoder(_Request, strict=False).decode
_decode_span = msgspec.json.Decoder(_Span, strict=False).decode


def read_request(body: bytes) -> Batch:
    body, batch = decodable(body.removeprefix(BOM_UTF8)), Batch()
    try:
        for group in _decode_request(body).resource_spans or ():
            resource = _emitter(group.resource, group.schema_url)
            for scoped in group.scope_spans or ():
                scope = _emitter(scoped.scope, scoped.schema_url)
                for raw in scoped.spans or ():
                    try:
                        batch.add(_span(_decode_span(raw), resource, scope))
                    except _UNREADABLE as error:
                        batch.refusals.append(f"a span cannot be read: {str(error)[:200]}")
    except _UNREADABLE as error:
        raise not_otlp(error) from None
    return batch


def _span(span: _Span, resource: Emitter, scope: Emitter) -> Span:
    status = span.status or _Status()
    return Span(
        _id(span.trace_id),
        _id(span.span_id),
        _id(span.parent_span_id),
        span.trace_state or "",
        span.flags or 0,
        span.name or "",
        _enum(span.kind),
        _time(span.start_time_unix_nano),
        _time(span.end_time_unix_nano),
        _enum(status.code),
        status.message or "",
        _attributes(span.attributes),
        [
            Event(one.name or "", _time(one.time_unix_nano), *_attributed(one))
            for one in span.events or ()
        ],
        [_link(one) for one in span.links or ()],
        span.dropped_attributes_count or 0,
        span.dropped_events_count or 0,
        span.dropped_links_count or 0,
        resource,
        scope,
    )


def _link(link: _Link) -> Link:
    ids = _id(link.trace_id), _id(link.span_id)
    return Link(*ids, link.trace_state or "", link.flags or 0, *_attributed(link))


def _emitter(given: _Emitter | None, schema_url: str | None) -> Emitter:
    given = given or _Emitter()
    return Emitter(given.name or "", given.version or "", schema_url or "", *_attributed(given))


def _attributed(part: _Attributed) -> tuple[Attributes, int]:
    return _attributes(part.attributes), part.dropped_attributes_count or 0


def _attributes(pairs: list[_Pair] | None) -> Attributes:
    return {pair.key: pair.value and _value(pair.value) for pair in pairs or ()}


def _value(value: _Value) -> Any:
    if value.string_value is not None:
        return value.string_value
    if value.array_value:
        return [_value(each) for each in value.array_value.values or ()]
    if value.kvlist_value:
        return _attributes(value.kvlist_value.values)
    if value.double_value is not None:
        return plain(value.double_value)
    scalars = value.int_value, value.bool_value, value.bytes_value
    return next((each for each in scalars if each is not None), None)


def _id(text: str | None) -> str:
    """OTLP has ids in hex. A general protobuf library writes them in base64."""
    return b64decode(text).hex() if text and text.endswith("=") else (text or "").lower()


def _enum(value: int | str | None) -> int:
    if isinstance(value, str):
        return _ENUMS[value] if value in _ENUMS else int(value)
    return value or 0


def _time(nanoseconds: int | None) -> int:
    if nanoseconds and nanoseconds >> 64:
        raise ValueError("a time does not fit in 64 bits")
    return nanoseconds or 0


def write_request(spans: list[Span]) -> bytes:
    """The reverse of `read_request`, for spans on their way to a server."""
    groups = []
    for span in spans:
        resource, scope = _fields(span.resource or Emitter()), _fields(span.scope or Emitter())
        fields = _fields(span)
        del fields["resource"], fields["scope"]
        fields["status"] = {
            "code": fields.pop("statusCode"),
            "message": fields.pop("statusMessage"),
        }
        fields |= {"events": [*map(_fields, span.events)], "links": [*map(_fields, span.links)]}
        scoped = {"schemaUrl": scope.pop("schemaUrl"), "scope": scope, "spans": [fields]}
        groups.append(
            {"schemaUrl": resource.pop("schemaUrl"), "resource": resource, "scopeSpans": [scoped]}
        )
    return msgspec.json.encode({"resourceSpans": groups})


def key_values(attributes: Attributes) -> list[dict[str, Any]]:
    return [{"key": key, "value": _any_value(value)} for key, value in attributes.items()]


def _fields(part: Span | Event | Link | Emitter) -> dict[str, Any]:
    fields = {
        re.sub("_(.)", lambda found: found[1].upper(), name): value
        for name, value in msgspec.structs.asdict(part).items()
    }
    return fields | {"attributes": key_values(part.attributes)}


def _any_value(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {"arrayValue": {"values": [_any_value(each) for each in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": key_values(value)}}
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    return (
        {} if value is None else {"stringValue" if isinstance(value, str) else "doubleValue": value}
    )
