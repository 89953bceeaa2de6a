"""One JSON object a line: each Session, then its Loops and Items in order, then its model calls."""

from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from tracekeep.query.reading.runs import Run

VERSION = 1


def write(runs: Iterable[Run], out: BinaryIO) -> None:
    encoder = msgspec.json.Encoder()
    for run in runs:
        for each in run.family():
            out.write(encoder.encode_lines(_lines(each)))


def _lines(run: Run) -> Iterator[dict[str, Any]]:
    def line(kind: str, fields: Struct, **more: Any) -> dict[str, Any]:
        whose = {"runtime": run.session.runtime, "session": run.session.native_id}
        return {"type": kind, **whose, **asdict(fields), **more}

    yield line("session", run.session, format_version=VERSION)
    for section in run.sections:
        if section.loop is not None:
            yield line("loop", section.loop)
        for item in section.items:
            arguments, duration = run.arguments.get(item.item_id), run.durations.get(item.item_id)
            yield line("item", item, arguments=arguments, duration_ms=duration)
    for call in run.model_calls:
        yield line("model_call", call)
