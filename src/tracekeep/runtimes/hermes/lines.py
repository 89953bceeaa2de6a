"""The columns of Hermes's tables that are in use."""

from typing import Any

from msgspec import Struct

from tracekeep.model.facts import Count, Usage


class Row(Struct, gc=False):
    # Of a message. Times are in seconds.
    role: str = ""
    content: Any = None
    tool_call_id: str | None = None
    tool_calls: str | None = None
    tool_name: str | None = None
    timestamp: float = 0
    finish_reason: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    active: int | None = 1
    compacted: int | None = 0
    # Of a Session.
    source: str | None = None
    model_config: str | None = None
    system_prompt: str | None = None
    parent_session_id: str | None = None
    started_at: float = 0
    cwd: str | None = None
    git_branch: str | None = None
    git_repo_root: str | None = None
    title: str | None = None
    # Of a Session, or of its use of one model for one task.
    model: str | None = None
    task: str | None = None
    billing_provider: str | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    actual_cost_usd: float | None = None
    last_seen: float | None = None

    def usage(self) -> Usage:
        cached, written = self.cache_read_tokens or 0, self.cache_write_tokens or 0
        whole_input = (self.input_tokens or 0) + cached + written
        return Usage(
            whole_input, self.output_tokens or 0, cached, written, None, self.reasoning_tokens
        )


class Line(Struct, gc=False):
    table: str = ""
    id: str = ""
    # None if it was deleted.
    row: Row | None = None
