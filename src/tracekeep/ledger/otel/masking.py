"""Masking spans as `@tool` masks calls, before anything is written."""

import threading
from collections.abc import Hashable, Sequence

from msgspec import Raw

from tracekeep.errors import StoreError
from tracekeep.ledger.client.masking import Masker
from tracekeep.ledger.otel.span import Batch, Span, by_trace, decode_span, encode_span
from tracekeep.ledger.records import limits

_MOST_TRACES = 4096


class SpanMasker:
    """Remembers the secrets of recent traces, since a later span may quote one bare."""

    def __init__(self) -> None:
        self._maskers: dict[tuple[Hashable, str], Masker] = {}
        self._lock = threading.Lock()

    def masked(self, spans: Sequence[Span], owner: Hashable = None) -> Batch:
        batch = Batch()
        for trace_id, own in by_trace(spans).items():
            plain = list(map(encode_span, own))
            masked = self._masker((owner, trace_id)).masked(*map(Raw, plain))
            for span, before, after in zip(own, plain, masked, strict=True):
                if not isinstance(after, Raw):
                    raise StoreError("spans could not be masked, so none of them is stored")
                if len(after) > limits.CONTENT_BYTES:
                    limit = f"{limits.CONTENT_BYTES:,} bytes"
                    batch.refusals.append(f"span {span.span_id} is past the limit of {limit}")
                else:
                    batch.spans.append(span if bytes(after) == before else _with_ids(after, span))
        return batch

    def _masker(self, key: tuple[Hashable, str]) -> Masker:
        with self._lock:
            masker = self._maskers.pop(key) if key in self._maskers else Masker()
            self._maskers[key] = masker
            if len(self._maskers) > _MOST_TRACES:
                del self._maskers[next(iter(self._maskers))]
            return masker


def _with_ids(masked: Raw, plain: Span) -> Span:
    """An id is no secret, even where an attribute named like one repeats it."""
    span = decode_span(masked)
    span.trace_id, span.span_id = plain.trace_id, plain.span_id
    span.parent_span_id = plain.parent_span_id
    return span
