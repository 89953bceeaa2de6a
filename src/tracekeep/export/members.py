"""The members of JSON objects that ATIF and OTLP write alike."""

from typing import Any

from tracekeep.query.reading.transcript import Item

Json = dict[str, Any]


def call_id(item: Item) -> str:
    """Of a call, or of the call that an output answers."""
    return f"call_{item.item_id if item.is_call else item.call_item_id}"


def tool_name(call: Item) -> str:
    """The formats need a name, which not every runtime gives."""
    return call.tool_name or call.role


def present(**members: Any) -> Json:
    """What was not reported stays absent."""
    return {name: value for name, value in members.items() if value is not None}
