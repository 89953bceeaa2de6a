"""A span as the ledger keeps it, whichever way it came. No I/O."""

import math
import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from tracekeep.errors import InvalidInputError

Attributes = dict[str, Any]

MILLISECOND = 1_000_000
CLIENT = 3
ERROR = 2
PARENT_IS_REMOTE = 0x300
# Of one request once it is unpacked, as OTLP recommends.
REQUEST_BYTES = 64 * 1024 * 1024

_is_trace_id = re.compile("(?!0{32})[0-9a-f]{32}").fullmatch
_is_span_id = re.compile("(?!0{16})[0-9a-f]{16}").fullmatch
# JavaScript cuts strings in the middle of a surrogate pair. The first two choices are sound.
_ESCAPES = re.compile(rb"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..")


class Event(Struct, omit_defaults=True, gc=False):
    name: str = ""
    time_unix_nano: int = 0
    attributes: Attributes = {}
    dropped_attributes_count: int = 0


class Link(Struct, omit_defaults=True, gc=False):
    trace_id: str = ""
    span_id: str = ""
    trace_state: str = ""
    flags: int = 0
    attributes: Attributes = {}
    dropped_attributes_count: int = 0


class Emitter(Struct, omit_defaults=True, gc=False):
    """A resource or an instrumentation scope."""

    name: str = ""
    version: str = ""
    schema_url: str = ""
    attributes: Attributes = {}
    dropped_attributes_count: int = 0


class Span(Struct, omit_defaults=True, gc=False):
    """OTLP's fields. Attributes are plain JSON, so that a secret stands beside its name."""

    trace_id: str
    span_id: str
    parent_span_id: str = ""
    trace_state: str = ""
    flags: int = 0
    name: str = ""
    kind: int = 0
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    status_code: int = 0
    status_message: str = ""
    attributes: Attributes = {}
    events: list[Event] = []
    links: list[Link] = []
    dropped_attributes_count: int = 0
    dropped_events_count: int = 0
    dropped_links_count: int = 0
    resource: Emitter | None = None
    scope: Emitter | None = None

    @property
    def is_root(self) -> bool:
        """Whether it encloses all that its process did in the trace."""
        return not self.parent_span_id or self.flags & PARENT_IS_REMOTE == PARENT_IS_REMOTE

    @property
    def identity(self) -> str:
        """The same for a span that is sent again, in any encoding."""
        return f"{self.span_id} {self.start_time_unix_nano} {self.end_time_unix_nano}"


class Batch(Struct):
    """The sound spans of a request, and a reason for each of the others."""

    spans: list[Span] = []
    refusals: list[str] = []

    def add(self, span: Span) -> None:
        if not span.parent_span_id.strip("0"):
            span.parent_span_id = ""
        if not _is_trace_id(span.trace_id):
            self.refusals.append("a span's trace id is not 16 bytes, or is all zeros")
        elif not _is_span_id(span.span_id):
            self.refusals.append(f"a span's id in trace {span.trace_id} is not 8 bytes, or is zero")
        elif span.parent_span_id and not _is_span_id(span.parent_span_id):
            self.refusals.append(f"the parent id of span {span.span_id} is not 8 bytes")
        else:
            self.spans.append(span)


class Received(Struct):
    """What became of some spans. All but the `refused` are durable."""

    accepted: int = 0
    refused: int = 0
    reasons: list[str] = []


encode_span = msgspec.json.Encoder().encode
decode_span = msgspec.json.Decoder(Span).decode


def by_trace(spans: Sequence[Span]) -> dict[str, list[Span]]:
    traces: dict[str, list[Span]] = {}
    for span in spans:
        traces.setdefault(span.trace_id, []).append(span)
    return traces


def plain(value: Any) -> Any:
    """Return an attribute's value in a form that JSON holds without loss."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if isinstance(value, Mapping):
        return {plain(str(key)): plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, Sequence) else value


def decodable(json: bytes) -> bytes:
    """Turn each half of a surrogate pair, which would stop the decoder, into its escape as text."""
    if b"\\ud" in json or b"\\uD" in json:
        return _ESCAPES.sub(lambda escape: escape[1] or b"\\" + escape[0], json)
    return json


def not_otlp(error: Exception) -> InvalidInputError:
    return InvalidInputError(f"not an OTLP request with traces: {str(error)[:200]}")
