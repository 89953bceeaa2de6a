"""The fields of Claude Code's lines that are in use. The decoder skips the rest."""

from typing import Any

from msgspec import Raw, Struct, field

from tracekeep.model.facts import Count, Usage
from tracekeep.runtimes.blocks import Block
from tracekeep.runtimes.calls import Tools
from tracekeep.runtimes.edits import forms

_EDITORS = {
    "Write": forms.WRITE,
    "mcp__acp__Write": forms.WRITE,
    "Edit": forms.REPLACE,
    "MultiEdit": forms.REPLACE,
    "mcp__acp__Edit": forms.REPLACE,
    "NotebookEdit": forms.NOTEBOOK,
}
TOOLS = Tools(
    {"Bash": "command", "PowerShell": "command"},
    {"Agent": "prompt", "Task": "prompt"},
    editors=_EDITORS,
)
# The model of a reply that the runtime wrote itself.
SYNTHETIC = "<synthetic>"
# How the runtime's words begin when a person stopped it, and after a compaction.
INTERRUPTION = "[Request interrupted by user"
SUMMARY = "This session is being continued from a previous"


class CacheCreation(Struct, gc=False):
    ephemeral_1h_input_tokens: Count | None = None


class OutputDetails(Struct, gc=False):
    thinking_tokens: Count | None = None


class ServerTools(Struct, gc=False):
    web_search_requests: Count | None = None


class Counts(Struct, gc=False):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: CacheCreation | None = None
    output_tokens_details: OutputDetails | None = None

    def usage(self) -> Usage | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        cached, written = self.cache_read_input_tokens, self.cache_creation_input_tokens
        whole_input = self.input_tokens + (cached or 0) + (written or 0)
        for_an_hour = self.cache_creation.ephemeral_1h_input_tokens if self.cache_creation else None
        thinking = (
            self.output_tokens_details.thinking_tokens if self.output_tokens_details else None
        )
        return Usage(whole_input, self.output_tokens, cached, written, for_an_hour, thinking)


class Iteration(Counts, gc=False):
    """One of the requests that the server made for a response."""

    type: str | None = None
    model: str | None = None


class Tokens(Counts, gc=False):
    iterations: list[Iteration] | None = None
    server_tool_use: ServerTools | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None


class Message(Struct, gc=False):
    content: str | list[Block] = ""
    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    usage: Tokens | None = None

    def blocks(self) -> list[Block]:
        return [Block("text", self.content)] if isinstance(self.content, str) else self.content

    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks() if block.text)


class ToolResult(Struct, gc=False, rename="camel"):
    """What the runtime noted beside an output. Each tool fills it in its own way."""

    agent_id: Any = None
    task_id: Any = None
    background_task_id: Any = None
    total_duration_ms: Any = None
    duration_ms: Any = None
    total_tokens: Any = None
    truncated: Any = None
    code: Any = None
    search_count: Any = None
    git_operation: Any = None
    answers: Any = None
    annotations: Any = None
    response: Any = None
    results: Raw = Raw()
    # These repeat the output, and are decoded only where that is empty.
    stdout: Raw = Raw()
    stderr: Raw = Raw()


class Origin(Struct, gc=False):
    kind: str | None = None


class Sent(Struct, gc=False):
    model: str | None = None


class Came(Struct, gc=False, rename="camel"):
    request_id: str | None = None
    usage: Tokens | None = None


class Attachment(Struct, gc=False, rename="camel"):
    type: str = ""
    text: Any = None
    prompt: Any = None
    snippet: Any = None
    reason: Any = None
    message: Any = None
    content: Any = None
    skills: Any = None
    added_lines: Any = None
    added_blocks: Any = None
    display_path: Any = None
    filename: Any = None
    messages: Any = None
    memories: Any = None
    context: Any = None
    command_mode: str | None = None
    origin: Origin | None = None
    is_meta: bool | None = None
    met: bool | None = None
    sentinel: bool | None = None
    sent: Sent | None = None
    came: Came | None = None


class TurnPosition(Struct, gc=False, rename="camel"):
    prompt_index: Count = 0
    turn_index: Count = 0


class ForkedFrom(Struct, gc=False, rename="camel"):
    session_id: str | None = None


class Worktree(Struct, gc=False, rename="camel"):
    original_cwd: str | None = None
    original_head_commit: str | None = None
    worktree_path: str | None = None
    worktree_branch: str | None = None


class Line(Struct, gc=False, rename="camel"):
    type: str = ""
    timestamp: str | float | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    session_id: str | None = None
    cwd: str | None = None
    message: Message | str | None = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    request_id: str | None = None
    effort: str | None = None
    tool_use_result: ToolResult | str | list[Any] | None = None
    attachment: Attachment | None = None
    rendered: Any = None
    subtype: str | None = None
    content: Any = None
    error: Any = None
    result: Any = None
    origin: Origin | None = None
    prompt_source: str | None = None
    turn_position: TurnPosition | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    is_aborted_mid_stream: bool | None = None
    is_virtual: bool | None = None
    interrupted_message_id: str | None = None
    interrupted_by_cancel: bool | None = None
    source_tool_use_id: str | None = field(default=None, name="sourceToolUseID")
    forked_from: ForkedFrom | None = None
    request_session_id: str | None = None
    parent_session_id: str | None = None
    task_id: str | None = None
    operation: str | None = None
    reason: str | None = None
    hook_errors: list[Any] | None = None
    custom_title: str | None = None
    ai_title: str | None = None
    summary: Any = None
    leaf_uuid: str | None = None
    git_branch: str | None = None
    permission_mode: str | None = None
    pr_url: str | None = None
    relocated_cwd: str | None = None
    worktree_session: Worktree | None = None
    prompt_id: str | None = None
    tool_denial_kind: str | None = None
    user_feedback: Any = None
