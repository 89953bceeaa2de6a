"""The fields of Kimi Code's records that are in use. The decoder skips the rest."""

from typing import Any

from msgspec import Struct, field

from tracekeep.model.facts import Count, Usage


class Tokens(Struct, gc=False, rename="camel"):
    input_other: Count | None = None
    output: Count | None = None
    input_cache_read: Count | None = None
    input_cache_creation: Count | None = None

    def usage(self) -> Usage:
        cached, written = self.input_cache_read, self.input_cache_creation
        whole_input = (self.input_other or 0) + (cached or 0) + (written or 0)
        return Usage(whole_input, self.output or 0, cached, written)


class Origin(Struct, gc=False, rename="camel"):
    kind: str = "user"
    name: str | None = None
    trigger: str | None = None
    skill_name: str | None = None
    skill_args: str | None = None


class Function(Struct, gc=False):
    name: str | None = None
    arguments: Any = None


class Call(Function, gc=False):
    id: str | None = None
    function: Function | None = None


class Message(Struct, gc=False, rename="camel"):
    role: str = ""
    content: Any = None
    origin: Origin = field(default_factory=Origin)
    tool_calls: list[Call] = []
    tool_call_id: str | None = None
    is_error: bool | None = None


class Result(Struct, gc=False, rename="camel"):
    output: Any = None
    is_error: bool | None = None
    truncated: bool | None = None
    duration_ms: Any = None
    # Of a request for approval.
    decision: str | None = None
    feedback: str | None = None


class Event(Struct, gc=False, rename="camel"):
    type: str = ""
    part: Any = None
    tool_call_id: str | None = None
    name: str | None = None
    args: Any = None
    result: Result | None = None
    finish_reason: str | None = None


class Line(Struct, gc=False, rename="camel"):
    type: str = ""
    timestamp: float | None = field(default=None, name="time")
    created_at: float | None = field(default=None, name="created_at")
    event: Event | None = None
    message: Message | None = None
    input: Any = None
    origin: Origin = field(default_factory=Origin)
    prompt_id: str | None = None
    prompt_ids: list[str] = []
    continuation: str | None = None
    model: str | None = None
    model_alias: str | None = None
    thinking_effort: str | None = None
    usage: Tokens | None = None
    usage_scope: str | None = None
    reason: str | None = None
    target: str | None = None
    error: Any = None
    summary: Any = None
    count: Count | None = None
    system_prompt: str | None = None
    cwd: str | None = None
    environment_disclosure: Any = None
    mode: str | None = None
    session_id: str | None = None  # In the list of all Sessions.
    subagent_id: str | None = None
    parent_tool_call_id: str | None = None
    tool_call_id: str | None = None
    result: Result | None = None


class State(Struct, rename="camel"):
    """The `state.json` of a Session's folder."""

    cwd: str | None = None
    work_dir: str | None = None
    forked_from: str | None = None
    created_at: str | float | None = None
