"""The fields of Factory Droid's lines and settings that are in use."""

from msgspec import Struct, field

from tracekeep.model.facts import Count, Usage
from tracekeep.runtimes.blocks import Block


class Tokens(Struct, gc=False, rename="camel"):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_creation_tokens: Count = 0
    cache_read_tokens: Count = 0
    thinking_tokens: Count = 0

    def usage(self) -> Usage:
        cached, written = self.cache_read_tokens, self.cache_creation_tokens
        whole_input, reasoning = self.input_tokens + cached + written, self.thinking_tokens or None
        return Usage(whole_input, self.output_tokens, cached, written, reasoning=reasoning)


class Settings(Struct, gc=False, rename="camel"):
    model: str | None = None
    # `inclusiveTokenUsage` adds those of its subagents, which have settings of their own.
    token_usage: Tokens | None = None
    last_call_token_usage: Tokens | None = None


class Message(Struct, gc=False, rename="camel"):
    role: str = ""
    content: str | list[Block] = []
    visibility: str | None = None
    hook_event_name: str | None = None
    model_id: str | None = None
    reasoning_effort: str | None = None


class Line(Struct, gc=False, rename="camel"):
    type: str = ""
    timestamp: str | float | None = None
    id: str | None = None
    parent_id: str | None = None
    message: Message | None = None
    cwd: str | None = None
    title: str | None = None
    session_title: str | None = None
    is_named: bool = field(default=False, name="isSessionTitleManuallySet")
    parent: str | None = None
    forked_at_message_id: str | None = None
    calling_session_id: str | None = None
    calling_tool_use_id: str | None = None
    summary_text: str | None = None
    reason: str | None = None
