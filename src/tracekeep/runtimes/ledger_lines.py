"""The fields of TraceRecords that are in use."""

from typing import Any

from msgspec import UNSET, Struct


class Invocation(Struct, gc=False):
    model_name: str | None = None
    invocation_kind: str = "live"
    internal_reasoning: Any = None
    tokens_in: int | None = None
    tokens_out: int | None = None
    cache_read_tokens: int | None = None
    cache_creation_tokens: int | None = None


class Input(Struct, gc=False):
    input_payload: Any = None


class TraceRecord(Struct, gc=False):
    """Of any behavior and version of the schema, with its content in place of references."""

    behavior: str = ""
    agent_id: str = ""
    model_invocation: Invocation | None = None
    outcome: str = ""
    success: bool | None = None
    duration_ms: int | None = None
    execution_status: str = ""
    delegate_agent_id: str | None = None
    child_session_id: str | None = None
    tool_meta: Any = None
    inputs: list[Input] = []
    # None if it was erased, and then its summary does not stand in.
    trigger_payload: Any = UNSET
    # These are only made text.
    action_summary: Any = None
    action_type: Any = None
    asked: Any = None
    contingencies: Any = None
    data: Any = None
    decision: Any = None
    description: Any = None
    disposition: Any = None
    execution_id: Any = None
    gate_kind: Any = None
    goal: Any = None
    input_payload: Any = None
    label: Any = None
    notes: Any = None
    op: Any = None
    operator_id: Any = None
    options: Any = None
    output_payload: Any = None
    parameters: Any = None
    patch: Any = None
    prompt: Any = None
    reason: Any = None
    result: Any = None
    scope: Any = None
    steps: Any = None
    tags: Any = None
    target: Any = None
    target_system: Any = None
    trigger_description: Any = None
    trigger_payload_summary: Any = None
    trigger_source: Any = None
    verdict: Any = None

    @property
    def input_payloads(self) -> list[Any]:
        return [each.input_payload for each in self.inputs]

    @property
    def trigger(self) -> Any:
        stated = self.trigger_payload is not UNSET
        return self.trigger_payload if stated else self.trigger_payload_summary
