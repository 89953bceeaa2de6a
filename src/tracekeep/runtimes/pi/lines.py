"""The fields of Pi's entries that are in use. The decoder skips the rest."""

from typing import Any

from msgspec import Struct, field

from tracekeep.model.facts import Count, ExitCode, Usage


class Cost(Struct, gc=False, rename="camel"):
    total: float | None = None
    # Otherwise it is Pi's own estimate.
    total_from_provider: bool | None = None


class Tokens(Struct, gc=False, rename="camel"):
    input: Count | None = None
    output: Count | None = None
    cache_read: Count | None = None
    cache_write: Count | None = None
    cache_write_1h: Count | None = field(default=None, name="cacheWrite1h")
    reasoning: Count | None = None
    reasoning_tokens: Count | None = None  # As OpenClaw spells it.
    cost: Cost | None = None

    def charged(self) -> float | None:
        total = self.cost.total if self.cost and self.cost.total_from_provider else None
        return total if total is not None and 0 <= total < 2**40 else None

    def usage(self) -> Usage | None:
        if self.input is None or self.output is None:
            return None
        return Usage(
            self.input + (self.cache_read or 0) + (self.cache_write or 0),
            self.output,
            self.cache_read,
            self.cache_write,
            self.cache_write_1h,
            self.reasoning_tokens if self.reasoning is None else self.reasoning,
        )


class Message(Struct, gc=False, rename="camel"):
    role: str = ""
    content: Any = None
    provider: str | None = None
    model: str | None = None
    response_model: str | None = None
    thinking_level: str | None = None
    usage: Tokens | None = None
    stop_reason: str | None = None
    error_message: str | None = None
    tool_call_id: str | None = None
    tool_name: str | None = None
    is_error: bool | None = None
    duration_ms: Any = None
    details: Any = None
    provenance: Any = None
    sections: dict[str, str | None] = {}
    tools_added: list[Any] = []
    tools_removed: list[Any] = []
    custom_type: str | None = None
    command: str | None = None
    output: str | None = None
    exit_code: ExitCode | None = None


class Entry(Struct, gc=False, rename="camel"):
    type: str = ""
    timestamp: str | float | None = None
    id: str | None = None
    parent_id: str | None = None
    message: Message | None = None
    cwd: str | None = None
    parent_session: str | None = None
    branched_from: str | None = None
    name: str | None = None
    provider: str | None = None
    model_id: str | None = None
    model: str | None = None
    thinking_level: str | None = None
    summary: str | None = None
    usage: Tokens | None = None
    system_message: Message | None = None
    target_id: str | None = None
    replacement: Any = None
    custom_type: str | None = None
    content: Any = None
