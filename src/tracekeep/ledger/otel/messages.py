"""The messages of a model turn, in each form that instrumentations write them. No I/O."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from tracekeep.ledger.otel.span import Attributes, Span, decodable
from tracekeep.ledger.records.content import Fields, decode_exactly, encode_json

Side = Literal["input", "output"]

# Before a message's number: OpenInference's prefix, then that of the earlier GenAI conventions.
_FLATTENED = {
    "input": ("llm.input_messages.", "gen_ai.prompt."),
    "output": ("llm.output_messages.", "gen_ai.completion."),
}
_EVENTS = {
    "input": {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")},
    "output": {"gen_ai.choice": "assistant"},
}
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system"}


class Message(Struct, gc=False):
    role: str
    texts: list[str] = []
    reasoning: list[str] = []
    calls: list[Fields] = []  # Each has an `id`, a `name` and `arguments`.
    answered: list[str] = []  # The ids of the calls whose results it brings.
    finish_reason: str = ""


def parsed(value: Any) -> Any:
    """Return the object or array that a text holds as JSON, or else the value as it is."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            return decode_exactly(decodable(value.encode()))
        except (msgspec.DecodeError, RecursionError):  # It may have been cut at a length limit.
            pass
    return value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else encode_json(value).decode()


def text_of(messages: list[Message]) -> str:
    return "\n".join([text for message in messages for text in message.texts if text])


def unread(messages: list[Message]) -> list[Message]:
    """Return what came after the model last spoke. The rest is history that each turn repeats."""
    for at in range(len(messages), 0, -1):
        if messages[at - 1].role == "assistant":
            return messages[at:] or messages[-1:]
    return messages


def messages_of(span: Span, side: Side) -> list[Message]:
    name = f"gen_ai.{side}.messages"
    given = span.attributes.get(name)
    for event in span.events:
        given = given or event.attributes.get(name)
    given = parsed(given) or _flattened(span.attributes, side) or _in_events(span, side)
    role = "user" if side == "input" else "assistant"
    return [message_of(one, role) for one in (given if isinstance(given, list) else [given])]


def _flattened(attributes: Attributes, side: Side) -> list[Any]:
    prefixes = _FLATTENED[side]
    tree: Fields = {}
    for key, value in attributes.items():
        if key.startswith(prefixes):
            *path, last = key.split(".")[2:]
            holder = tree
            for part in path:
                if not isinstance(holder.get(part), dict):
                    holder[part] = {}
                holder = holder[part]
            holder[last] = value
    return _items(tree)


def _in_events(span: Span, side: Side) -> list[Any]:
    roles = _EVENTS[side]
    return [{"role": roles[one.name], **one.attributes} for one in span.events if one.name in roles]


def _items(value: Any) -> list[Any]:
    """A flattened list is an object whose keys are numbers."""
    if isinstance(value, dict):
        numbers = sorted(filter(str.isdigit, value), key=lambda key: (len(key), key))
        return [value[number] for number in numbers]
    return value if isinstance(value, list) else []


def _inside(value: Any, name: str) -> Fields:
    """Lift the fields of a wrapper, such as `message` or `function`."""
    if not isinstance(value, dict):
        return {"content": value}
    inner = parsed(value.get(name))
    return value | inner if isinstance(inner, dict) else value


def message_of(given: Any, role: str) -> Message:
    if isinstance(given, list) and len(given) == 2:  # LangChain takes a role and a text.
        given = {"role": given[0], "content": given[1]}
    if not isinstance(given, dict) or "parts" not in given:
        given = _inside(_inside(given, "data"), "message")
    role = as_text(given.get("role") or given.get("type") or role)
    message = Message(_ROLES.get(role, role), finish_reason=as_text(given.get("finish_reason")))
    parts = given.get("parts") or given.get("contents")
    if not parts and (content := given.get("content")) is not None:
        if isinstance(content, list):
            parts = content
        else:
            message.texts.append(as_text(content))
    for part in _items(parts):
        _read_part(_inside(part, "message_content"), message)
    if "tool_calls" in given:
        message.calls += map(_call, _items(parsed(given["tool_calls"])))
    if role == "tool" and (call_id := given.get("tool_call_id") or given.get("id")):
        message.answered.append(as_text(call_id))
    return message


def _read_part(part: Fields, message: Message) -> None:
    kind = part.get("type", "text")
    if kind in ("text", "input_text", "output_text"):
        message.texts.append(as_text(part.get("content", part.get("text"))))
    elif kind in ("reasoning", "thinking"):
        message.reasoning.append(as_text(part.get("content", part.get("text", part.get(kind)))))
    elif kind == "tool_call":
        message.calls.append(_call(part))
    elif kind == "tool_call_response":
        message.role = "tool"
        message.answered.append(as_text(part.get("id")))
        message.texts.append(as_text(part.get("response", part.get("result"))))
    elif kind != "tool_use":  # OpenInference lists such a call among the `tool_calls` as well.
        message.texts.append(f"[{as_text(kind)}]")


def _call(given: Any) -> Fields:
    call = given if isinstance(given, dict) and "name" in given else None
    call = call or _inside(_inside(given, "tool_call"), "function")
    return {
        "id": as_text(call.get("id")),
        "name": as_text(call.get("name")),
        "arguments": parsed(call.get("arguments")),
    }
