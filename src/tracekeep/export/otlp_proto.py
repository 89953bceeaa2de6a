"""OTLP in Protocol Buffers, which some backends insist on. Requests in a row parse as one."""

from base64 import b64encode
from collections.abc import Iterable
from typing import BinaryIO

from tracekeep.errors import lacking_extra
from tracekeep.export.spans import request_of
from tracekeep.query.reading.transcript import Transcript

try:
    from google.protobuf.json_format import ParseDict  # type: ignore[import-untyped]
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
except ImportError as error:
    raise lacking_extra("otlp", "this format") from error


def write(transcripts: Iterable[Transcript], out: BinaryIO) -> None:
    for transcript in transcripts:
        request = request_of(transcript)
        for span in request["resourceSpans"][0]["scopeSpans"][0]["spans"]:
            # OTLP's JSON has ids in hex, where that of Protocol Buffers has base64.
            for name in span.keys() & {"traceId", "spanId", "parentSpanId"}:
                span[name] = b64encode(bytes.fromhex(span[name])).decode()
        out.write(ParseDict(request, ExportTraceServiceRequest()).SerializeToString())
