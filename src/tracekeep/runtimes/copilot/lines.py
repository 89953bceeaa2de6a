"""The fields of Copilot CLI's events and rows that are in use. The decoder skips the rest."""

from typing import Any

from msgspec import Struct, field

from tracekeep.model.facts import Count, Usage


class Credits(Struct, gc=False, rename="camel"):
    total_nano_aiu: float | None = None


class Tokens(Struct, gc=False, rename="camel"):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    model: str | None = None
    copilot_usage: Credits | None = None

    def usage(self) -> Usage | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        cache = self.cache_read_tokens, self.cache_write_tokens
        return Usage(self.input_tokens, self.output_tokens, *cache, None, self.reasoning_tokens)


class Metrics(Credits, gc=False, rename="camel"):
    usage: Tokens = field(default_factory=Tokens)
    requests: Any = None

    def is_of_several(self) -> bool:
        return not isinstance(self.requests, dict) or self.requests.get("count") != 1


class ToolRequest(Struct, gc=False, rename="camel"):
    tool_call_id: str | None = None
    name: str | None = None
    arguments: Any = None


class Result(Struct, gc=False):
    content: Any = None
    # Of a request for permission.
    kind: str | None = None
    feedback: str | None = None


class Data(Struct, gc=False, rename="camel"):
    context: Any = None
    content: Any = None
    message: Any = None
    source: Any = None
    delivery: str | None = None
    attachments: list[Any] | None = None
    model: str | None = None
    new_model: str | None = None
    reasoning_effort: str | None = None
    reasoning_text: str | None = None
    reasoning_opaque: Any = None
    output_tokens: Count | None = None
    tool_requests: list[ToolRequest] | None = None
    tool_call_id: str | None = None
    parent_tool_call_id: str | None = None
    tool_name: str | None = None
    arguments: Any = None
    is_user_requested: bool | None = None
    success: bool | None = None
    result: Result | str | None = None
    error: Any = None
    summary: str | None = None
    summary_content: str | None = None
    compaction_tokens_used: Tokens | None = None
    model_metrics: dict[str, Metrics] | None = None
    agent_name: str | None = None
    new_mode: str | None = None
    up_to_event_id: str | None = None
    title: str | None = None
    name: str | None = None
    trigger: Any = None
    mode: Any = None
    allow_all_permissions: bool | None = None
    is_autopilot_continuation: bool | None = None
    # A change of folder has these here. A start has them in its `context`.
    git_root: str | None = None
    repository: Any = None
    repository_host: str | None = None
    branch: str | None = None
    head_commit: str | None = None


class Row(Struct, gc=False):
    """A row of any table of `session-store.db`."""

    created_at: str | float | None = None
    model: str | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    total_nano_aiu: float | None = None
    initiator: str | None = None
    cwd: str | None = None
    branch: str | None = None
    summary: str | None = None
    ref_type: str | None = None
    ref_value: str | None = None


class Event(Struct, gc=False, rename="camel"):
    type: str = ""
    id: str | None = None
    timestamp: str | float | None = None
    agent_id: str | None = None
    data: Data = field(default_factory=Data)
    # Whether it was copied to the start of a new file.
    checkpoint: bool | None = None
    table: str | None = None
    row: Row | None = None
