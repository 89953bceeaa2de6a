"""Tools' schemas in few tokens, since a model is sent them with every request."""

from typing import Any

# Larger bounds only keep numbers within SQLite's. They are still checked.
_WORTH_SAYING = 100_000


def compact(schema: dict[str, Any]) -> dict[str, Any]:
    properties = {name: _parameter(each) for name, each in schema["properties"].items()}
    required = {"required": schema["required"]} if schema.get("required") else {}
    return {"type": "object", "properties": properties, **required, "additionalProperties": False}


def _parameter(schema: dict[str, Any]) -> dict[str, Any]:
    """Of several types the first is named. The others, and null, are accepted all the same."""
    first = schema.get("anyOf", [{}])[0]
    return {
        key: value
        for key, value in (first | schema).items()
        if key not in ("title", "anyOf", "additionalProperties")
        and not (key in ("default", "minimum") and not value)
        and not (key in ("maximum", "exclusiveMaximum") and value > _WORTH_SAYING)
    }
