"""How OTLP's JSON form spells values."""

from typing import Any

from tracekeep.export.members import Json, present


def nanoseconds(at: int) -> str:
    return str(min(max(at, 0) * 1_000_000, 2**64 - 1))


def key_values(values: Json) -> list[Json]:
    return [{"key": key, "value": _any_value(value)} for key, value in present(**values).items()]


def _any_value(value: Any) -> Json:
    if isinstance(value, list):
        return {"arrayValue": {"values": [_any_value(each) for each in value]}}
    if type(value) is int:
        return {"intValue": str(value)}
    return {{bool: "boolValue", float: "doubleValue", str: "stringValue"}[type(value)]: value}
