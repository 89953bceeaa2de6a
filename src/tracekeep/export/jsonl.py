"""One JSON object a line: each Session, then its Loops and Items in order, then its model calls."""

from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from tracekeep.query.reading.transcript import Transcript

VERSION = 1


def write(transcripts: Iterable[Transcript], out: BinaryIO) -> None:
    encoder = msgspec.json.Encoder()
    for transcript in transcripts:
        for each in transcript.family():
            out.write(encoder.encode_lines(_lines(each)))


def _lines(transcript: Transcript) -> Iterator[dict[str, Any]]:
    def line(kind: str, fields: Struct, **more: Any) -> dict[str, Any]:
        whose = {"runtime": transcript.session.runtime, "session": transcript.session.native_id}
        return {"type": kind, **whose, **asdict(fields), **more}

    yield line("session", transcript.session, format_version=VERSION)
    for section in transcript.sections:
        if section.loop is not None:
            yield line("loop", section.loop)
        for item in section.items:
            arguments, duration = (
                transcript.arguments.get(item.item_id),
                transcript.durations.get(item.item_id),
            )
            yield line("item", item, arguments=arguments, duration_ms=duration)
    for call in transcript.model_calls:
        yield line("model_call", call)
