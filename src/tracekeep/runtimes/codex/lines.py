"""The fields of Codex's lines that are in use. The decoder skips the rest."""

from typing import Any

from msgspec import Struct, field

from tracekeep.model.facts import Count, ExitCode, Usage

FAILED_BY_STATUS = {"completed": False, "failed": True, "declined": True}


class Tokens(Struct, gc=False):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cached_input_tokens: Count | None = None
    cache_write_input_tokens: Count | None = None
    reasoning_output_tokens: Count | None = None

    def usage(self) -> Usage | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        cache = self.cached_input_tokens, self.cache_write_input_tokens, None
        return Usage(self.input_tokens, self.output_tokens, *cache, self.reasoning_output_tokens)


class TokenInfo(Struct, gc=False):
    total_token_usage: Tokens | None = None
    last_token_usage: Tokens | None = None
    model_context_window: Count | None = None


class Duration(Struct, gc=False):
    secs: Count = 0
    nanos: Count = 0


class HistoryBase(Struct, gc=False):
    thread_id: str | None = None
    end_ordinal_exclusive: Count = 0


class Payload(Struct, gc=False):
    """Every kind of payload, and the items inside `item_completed`, which share field names."""

    type: str | None = None
    id: str | None = None
    call_id: str | None = None
    turn_id: str | None = None
    thread_id: str | None = None
    # Messages
    role: str | None = None
    content: Any = None
    message: Any = None
    phase: str | None = None
    images: list[Any] | None = None
    local_images: list[Any] | None = None
    summary: Any = None
    text: Any = None
    item: "Payload | None" = None
    # Tools
    name: str | None = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    query: Any = None
    output: Any = None
    tools: Any = None
    status: Any = None
    command: Any = None
    source: Any = None
    cwd: str | None = None
    aggregated_output: str | None = None
    formatted_output: str | None = None
    stdout: str | None = None
    stderr: str | None = None
    exit_code: ExitCode | None = None
    duration: Duration | None = None
    success: bool | None = None
    changes: Any = None
    invocation: Any = None
    server: str | None = None
    tool: str | None = None
    result: Any = None
    revised_prompt: str | None = None
    revised_prompt_of_item: str | None = field(default=None, name="revisedPrompt")
    # Usage
    info: TokenInfo | None = None
    usage: Tokens | None = None
    turn_token_usage: Tokens | None = None
    response_id: str | None = None
    compaction_response_id: str | None = None
    service_tier: str | None = None
    model_provider: str | None = None
    model_provider_id: str | None = None
    # Turns
    thread_settings: "Payload | None" = None
    approval_policy: Any = None
    sandbox_policy: Any = None
    permission_profile: Any = None
    started_at: Any = None
    duration_ms: Any = None
    last_agent_message: Any = None
    user_facing_hint: str | None = None
    goal: Any = None
    goal_turn_id: str | None = field(default=None, name="turnId")
    model: str | None = None
    effort: str | None = None
    model_context_window: Count | None = None
    reason: Any = None
    error: Any = None
    num_turns: Count = 0
    # Sessions and subagents
    timestamp: str | float | None = None
    git: Any = None
    history_mode: Any = None
    forked_from_id: str | None = None
    parent_thread_id: str | None = None
    parent_session_id: str | None = None
    thread_source: Any = None
    subagent_history_start_ordinal: Count | None = None
    history_base: HistoryBase | None = None
    thread_name: str | None = None
    author: str | None = None
    recipient: str | None = None
    kind: Any = None
    event_id: str | None = None
    agent_path: str | None = None
    agent_thread_id: str | None = None
    new_thread_id: str | None = None
    receiver_thread_ids: list[str] | None = None


class Metadata(Struct, gc=False):
    compaction_output: bool | None = None


class Line(Struct, gc=False):
    timestamp: str | float | None = None
    type: str | None = None
    payload: Payload | None = None
    ordinal: Count | None = None
    metadata: Metadata | None = None
    # The first releases wrote these with no envelope.
    id: str | None = None
    record_type: str | None = None
    role: str | None = None
    content: Any = None
    summary: Any = None
    name: str | None = None
    arguments: Any = None
    action: Any = None
    call_id: str | None = None
    output: Any = None

    def bare_payload(self) -> Payload:
        names = ("role", "content", "summary", "name", "arguments", "action", "output", "timestamp")
        return Payload(self.type, self.id, self.call_id, **{n: getattr(self, n) for n in names})
