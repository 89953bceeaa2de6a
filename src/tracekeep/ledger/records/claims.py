"""Reading a proven record: its content in place, and what its agent claims in it. No I/O."""

from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec

from tracekeep.ledger.records.content import (
    SPILLED,
    Fields,
    content_value,
    ref_slots,
)

_CLAIMING = ("verdict", "parameters", "data")

# Reads JSON. The score computes with floats, and all else keeps each digit.
Decode = Callable[[Any], Any]


def resolve_content(
    fields: Fields, content: Mapping[str, bytes], absent: Callable[[str, Fields], Any]
) -> None:
    """Replace each reference by its value, or by what `absent` makes of its path and itself."""
    for holder, key, path in ref_slots(fields):
        if (data := content.get(holder[key]["sha256"])) is None:
            holder[key] = absent(path, holder[key])
        else:
            put_content(fields, holder, key, path, content_value(holder[key], data))


def put_content(fields: Fields, holder: Any, key: Any, path: str, value: Any) -> None:
    value = {"base64": b64encode(value).decode()} if isinstance(value, bytes) else value
    if key == SPILLED:
        fields[path.partition(".")[0]] = value
    else:
        holder[key] = value


def claims_in(fields: Fields, decode: Decode = msgspec.json.decode) -> Iterator[tuple[str, Fields]]:
    """Yield the objects in which an agent speaks for itself. A tool's output is not one."""
    yield "", fields
    reasoned = fields["behavior"] in ("Thinking", "Reflecting")
    for name in (*_CLAIMING, "output_payload") if reasoned else _CLAIMING:
        if name in fields and (value := as_object(fields[name], decode)) is not None:
            yield f"{name}.", value


def as_object(value: Any, decode: Decode = msgspec.json.decode) -> Fields | None:
    if isinstance(value, str) and value.lstrip().startswith("{"):
        try:  # Schema 0.3 has only strings in some places, so agents put JSON in them.
            value = decode(value)
        except (msgspec.DecodeError, RecursionError):
            return None
    return value if isinstance(value, dict) else None
