"""OTLP's binary encoding. No I/O."""

from typing import Any

from tracekeep.errors import lacking_extra
from tracekeep.ledger.otel.span import (
    Attributes,
    Batch,
    Emitter,
    Event,
    Link,
    Span,
    not_otlp,
    plain,
)

try:
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
        ExportTraceServiceRequest,
        ExportTraceServiceResponse,
    )
except ImportError as error:
    raise lacking_extra("otlp", "OTLP in protobuf") from error


def read_request(body: bytes) -> Batch:
    try:
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError as error:
        raise not_otlp(error) from None
    batch = Batch()
    for group in request.resource_spans:
        resource = Emitter("", "", group.schema_url, *_attributed(group.resource))
        for scoped in group.scope_spans:
            given = scoped.scope
            scope = Emitter(given.name, given.version, scoped.schema_url, *_attributed(given))
            for span in scoped.spans:
                batch.add(_span(span, resource, scope))
    return batch


def write_response(refused: int, reason: str) -> bytes:
    response = ExportTraceServiceResponse()
    if refused:
        response.partial_success.rejected_spans = refused
        response.partial_success.error_message = reason
    return bytes(response.SerializeToString())


def _span(span: Any, resource: Emitter, scope: Emitter) -> Span:
    status = span.status
    return Span(
        span.trace_id.hex(),
        span.span_id.hex(),
        span.parent_span_id.hex(),
        span.trace_state,
        span.flags,
        span.name,
        span.kind,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        status.code,
        status.message,
        _attributes(span.attributes),
        [Event(one.name, one.time_unix_nano, *_attributed(one)) for one in span.events],
        [
            Link(
                one.trace_id.hex(), one.span_id.hex(), one.trace_state, one.flags, *_attributed(one)
            )
            for one in span.links
        ],
        span.dropped_attributes_count,
        span.dropped_events_count,
        span.dropped_links_count,
        resource,
        scope,
    )


def _attributed(part: Any) -> tuple[Attributes, int]:
    return _attributes(part.attributes), part.dropped_attributes_count


def _attributes(pairs: Any) -> Attributes:
    return {pair.key: (value := pair.value).string_value or _value(value) for pair in pairs}


def _value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "int_value":
        return value.int_value
    if kind == "array_value":
        return [_value(each) for each in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return plain(getattr(value, kind)) if kind else None
