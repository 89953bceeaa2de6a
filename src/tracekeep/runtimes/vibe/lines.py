"""The fields that are read of Vibe's messages and totals."""

from typing import Any

from msgspec import Struct

from tracekeep.model.facts import Count, Usage


class Function(Struct, gc=False):
    name: str | None = None
    arguments: Any = None


class ToolCall(Struct, gc=False):
    id: str | None = None
    function: Function | None = None


class ToolResult(Struct, gc=False):
    duration: float | None = None


class Cell(Struct, gc=False):
    value: Any = None


class Line(Struct, gc=False):
    """A message, or a row of one of the JSON files, or Vibe 3's `CURRENT`."""

    role: str | None = None
    content: Any = None
    input_text: str | None = None
    images: list[Any] | None = None
    injected: bool = False
    context_boundary: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[ToolCall] | None = None
    name: str | None = None
    tool_call_id: str | None = None
    tool_result: ToolResult | None = None
    message_id: str | None = None
    table: str | None = None
    id: str = ""
    row: Cell | None = None
    generation: str | None = None


class Stats(Struct, gc=False):
    # One for each request and each response.
    steps: Count = 0
    session_prompt_tokens: Count = 0
    session_completion_tokens: Count = 0
    session_cached_tokens: Count | None = None
    last_turn_prompt_tokens: Count = 0
    last_turn_completion_tokens: Count = 0
    last_turn_cached_tokens: Count | None = None

    def total(self) -> Usage:
        cached = self.session_cached_tokens
        return Usage(self.session_prompt_tokens, self.session_completion_tokens, cached)

    def last_call(self) -> Usage:
        cached = self.last_turn_cached_tokens
        return Usage(self.last_turn_prompt_tokens, self.last_turn_completion_tokens, cached)
