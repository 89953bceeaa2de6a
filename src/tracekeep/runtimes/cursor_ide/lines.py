"""The shapes of the values in Cursor's rows."""

from typing import Any

from msgspec import Struct

from tracekeep.model.facts import Count


class Shape(Struct, gc=False, rename="camel"):
    pass


class Tokens(Shape):
    input_tokens: Count = 0
    output_tokens: Count = 0


class Tool(Shape):
    name: str | None = None
    status: str | None = None
    user_decision: str | None = None
    # Each is JSON, mostly within a string: as the model gave them, and as the editor took them.
    raw_args: Any = None
    params: Any = None
    result: Any = None
    error: Any = None
    additional_data: Any = None


class Context(Shape):
    selected_images: list[Any] | None = None


class Message(Shape):
    bubble_id: str | None = None
    id: str | None = None
    type: int | str | None = None
    text: str | None = None
    created_at: str | float | None = None
    timing_info: Any = None
    thinking: Any = None
    tool_former_data: Tool | None = None
    token_count: Tokens | None = None
    model_info: Any = None
    model_type: str | None = None
    images: list[Any] | None = None
    context: Context | None = None
    code_blocks: list[Any] | None = None
    error_details: Any = None
    conversation_summary: Any = None
    is_simulated_msg: bool | None = None
    workspace_uris: list[Any] | None = None


class Value(Message):
    """A message, or a chat."""

    name: str | None = None
    chat_title: str | None = None
    status: str | None = None
    last_send_time: float | None = None
    workspace_identifier: Any = None
    subagent_info: Any = None
    subagent_composer_ids: list[str] | None = None
    created_on_branch: str | None = None
    # The messages that it has now: by their ids, or whole in early releases.
    full_conversation_headers_only: list[Message] | None = None
    conversation: list[Message] | None = None
    bubbles: list[Message] | None = None


class Row(Shape):
    value: Value | str | None = None


class Line(Shape):
    table: str = ""
    id: str = ""
    row: Row | None = None
