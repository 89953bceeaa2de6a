"""OTLP in JSON: one request a line, as the Collector's file receiver reads it."""

from collections.abc import Iterable
from typing import BinaryIO

import msgspec

from tracekeep.export.spans import request_of
from tracekeep.query.reading.runs import Run


def write(runs: Iterable[Run], out: BinaryIO) -> None:
    for run in runs:
        out.write(msgspec.json.encode(request_of(run)) + b"\n")
