"""The shapes of a request and its response."""

from typing import Any

from msgspec import Struct, field

from tracekeep.model.facts import Count, ExitCode


class Shape(Struct, gc=False, rename="camel"):
    pass


class Call(Shape):
    id: str | None = None
    name: str | None = None
    arguments: Any = None


class Round(Shape):
    """One response of the model."""

    response: str | None = None
    tool_calls: list[Call] = []
    thinking: Any = None
    summary: str | None = None
    timestamp: float | None = None


class Tokens(Shape):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    output_tokens: Count | None = None


class Metadata(Tokens):
    tool_call_rounds: list[Round] = []
    tool_call_results: dict[str, Any] = {}
    resolved_model: str | None = None
    summary: Any = None
    cache_key: Any = None


class Result(Shape):
    metadata: Metadata = field(default_factory=Metadata)
    usage: Tokens = field(default_factory=Tokens)
    error_details: Any = None
    timings: Any = None


class ModelTotal(Shape):
    model: str | None = None
    input_tokens: Count = 0
    cached_tokens: Count | None = None
    output_tokens: Count = 0


class ModelState(Shape):
    value: int | None = None
    completed_at: float | None = None


class Request(Tokens):
    request_id: str | None = None
    timestamp: float | None = None
    message: Any = None
    variable_data: Any = None
    is_system_initiated: bool | None = None
    model_id: str | None = None
    result: Result | None = None
    model_state: ModelState | None = None
    is_canceled: bool | None = None
    should_be_removed_on_send: Any = None
    copilot_credits: float | None = None
    model_totals: list[ModelTotal] | None = None


class CommandState(Shape):
    exit_code: ExitCode | None = None
    duration: Any = None


class Particulars(Shape):
    command_line: Any = None
    command: Any = None
    terminal_command_state: CommandState | None = None
    terminal_command_output: Any = None
    cwd: Any = None
    raw_input: Any = None
    input: Any = None
    output: Any = None
    prompt: str | None = None
    result: Any = None


class Part(Shape):
    """What the editor shows of a response."""

    kind: str | None = None
    value: Any = None
    content: Any = None
    name: str | None = None
    inline_reference: Any = None
    uri: Any = None
    edits: Any = None
    done: bool | None = None
    tool_id: str | None = None
    tool_call_id: str | None = None
    invocation_message: Any = None
    is_confirmed: Any = None
    result_details: Any = None
    tool_specific_data: Particulars | None = None
    sub_agent_invocation_id: str | None = None
