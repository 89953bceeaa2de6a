"""OTLP in JSON: one request a line, as the Collector's file receiver reads it."""

from collections.abc import Iterable
from typing import BinaryIO

import msgspec

from tracekeep.export.spans import request_of
from tracekeep.query.reading.transcript import Transcript


def write(transcripts: Iterable[Transcript], out: BinaryIO) -> None:
    for transcript in transcripts:
        out.write(msgspec.json.encode(request_of(transcript)) + b"\n")
