"""Reading the spans of OpenTelemetry's Python SDK. No I/O."""

from typing import TYPE_CHECKING

from tracekeep.ledger.otel.span import PARENT_IS_REMOTE, Emitter, Event, Link, Span, plain

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.trace import SpanContext

_IS_LOCAL = 0x100


def span_of(given: "ReadableSpan") -> Span:
    assert given.context
    resource, scope, parent = given.resource, given.instrumentation_scope, given.parent
    return Span(
        *_ids(given.context),
        _ids(parent)[1] if parent else "",
        given.context.trace_state.to_header(),
        _flags(parent),
        plain(str(given.name)),
        given.kind.value + 1,  # OTLP keeps 0 for a kind that is not stated.
        int(given.start_time or 0),
        int(given.end_time or 0),
        given.status.status_code.value,
        plain(given.status.description or ""),
        plain(given.attributes or {}),
        [
            Event(plain(str(one.name)), int(one.timestamp), plain(one.attributes or {}))
            for one in given.events
        ],
        [
            Link(*_ids(one.context), "", _flags(one.context), plain(one.attributes or {}))
            for one in given.links
        ],
        given.dropped_attributes,
        given.dropped_events,
        given.dropped_links,
        Emitter("", "", resource.schema_url, plain(resource.attributes)),
        Emitter(
            scope.name, scope.version or "", scope.schema_url or "", plain(scope.attributes or {})
        )
        if scope
        else Emitter(),
    )


def _ids(context: "SpanContext") -> tuple[str, str]:
    return f"{context.trace_id:032x}", f"{context.span_id:016x}"


def _flags(context: "SpanContext | None") -> int:
    return PARENT_IS_REMOTE if context and context.is_remote else _IS_LOCAL
