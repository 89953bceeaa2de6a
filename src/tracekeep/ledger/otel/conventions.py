"""What a span means under the GenAI conventions and OpenInference. No I/O."""

from typing import Any

from tracekeep.ledger.client.endings import is_pause_named
from tracekeep.ledger.otel.messages import as_text, message_of, messages_of, parsed, text_of, unread
from tracekeep.ledger.otel.span import ERROR, Attributes, Span
from tracekeep.ledger.records.content import Fields

# A chain is a framework's own unit of work. Only an outermost one counts as an agent's run.
MODEL, TOOL, AGENT, CHAIN, PLAIN = "model", "tool", "agent", "chain", ""
UNKNOWN = "unknown"
CONVERSATION = "gen_ai.conversation.id"
PAUSED: tuple[Fields, str] = {"outcome": "escalated"}, "Paused until it is resumed"

_OPERATIONS = {
    **dict.fromkeys(("chat", "text_completion", "generate_content"), MODEL),
    **dict.fromkeys(("execute_tool", "retrieval", "embeddings"), TOOL),
    **dict.fromkeys(("invoke_agent", "invoke_workflow"), AGENT),
}
_OPENINFERENCE = {
    "LLM": MODEL,
    **dict.fromkeys(("TOOL", "RETRIEVER", "RERANKER", "EMBEDDING", "GUARDRAIL"), TOOL),
    "AGENT": AGENT,
    "CHAIN": CHAIN,
}
# For each count, today's name comes first.
_TOKENS = {
    "tokens_in": (
        "gen_ai.usage.input_tokens",
        "gen_ai.usage.prompt_tokens",
        "llm.token_count.prompt",
    ),
    "tokens_out": (
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
    ),
    "cache_read_tokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.details.cache_read_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    "cache_creation_tokens": (
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "gen_ai.usage.details.cache_write_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
}
_COSTS = ("llm.cost.total", "gen_ai.usage.cost", "operation.cost", "tracekeep.cost_usd")
_PROVIDERS = ("gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system")
_MODELS = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_AGENT_NAMES = ("gen_ai.agent.name", "agent.name", "gen_ai.workflow.name")


def first(attributes: Attributes, names: tuple[str, ...]) -> Any:
    for name in names:
        if name in attributes and (value := attributes[name]) not in (None, ""):
            return value
    return None


def role_of(span: Span) -> str:
    attributes = span.attributes
    operation = as_text(attributes.get("gen_ai.operation.name"))
    kind = as_text(attributes.get("openinference.span.kind"))
    if operation or kind:
        return _OPERATIONS.get(operation) or _OPENINFERENCE.get(kind.upper(), PLAIN)
    if "gen_ai.tool.name" in attributes:
        return TOOL
    return MODEL if "gen_ai.request.model" in attributes else PLAIN


def agent_name(span: Span) -> str:
    return as_text(first(span.attributes, _AGENT_NAMES)).strip()


def name_in_title(span: Span) -> str:
    """The conventions call a span `invoke_agent NAME`."""
    operation = as_text(span.attributes.get("gen_ai.operation.name"))
    return span.name.removeprefix(operation).strip()


def service_name(span: Span) -> str:
    name = as_text(span.resource and span.resource.attributes.get("service.name")).strip()
    return "unknown_service" if name.startswith("unknown_service") or not name else name


def tokens(span: Span) -> Fields:
    counts = {}
    for field, names in _TOKENS.items():
        if (count := first(span.attributes, names)) is not None:
            count = _number(count)
            if count is not None and count == int(count):
                counts[field] = int(count)
    return counts


def invocation(span: Span) -> Fields:
    """A record's `model_invocation`, as far as the span states it."""
    attributes = span.attributes
    fields = {
        "provider": as_text(first(attributes, _PROVIDERS))[:256] or UNKNOWN,
        "model_name": as_text(first(attributes, _MODELS))[:256] or UNKNOWN,
        **tokens(span),
    }
    if (cost := _number(first(attributes, _COSTS))) is not None:
        fields["cost_usd"] = cost
    if (temperature := _number(attributes.get("gen_ai.request.temperature"))) is not None:
        fields["temperature"] = temperature
    if response_id := as_text(attributes.get("gen_ai.response.id")):
        fields["request_id"] = response_id[:256]
    if reason := first(attributes, ("gen_ai.response.finish_reasons", "llm.finish_reason")):
        fields["finish_reason"] = as_text(reason[0] if isinstance(reason, list) else reason)[:256]
    return fields


def _number(value: Any) -> float | None:
    if isinstance(value, str) and value.isascii() and value.replace(".", "", 1).isdigit():
        value = float(value)
    return value if type(value) in (int, float) and 0 <= value < 2**53 else None


def tool_name(span: Span) -> str:
    named = first(span.attributes, ("gen_ai.tool.name", "tool.name"))
    return (as_text(named) or span.name.removeprefix("execute_tool ") or UNKNOWN)[:256]


def tool_call(span: Span) -> tuple[str, Any, Any]:
    """Return the call's id, its arguments and its result, as far as the span has them."""
    attributes = span.attributes
    call_id = first(attributes, ("gen_ai.tool.call.id", "tool.id", "tool_call.id"))
    arguments = first(
        attributes,
        (
            "gen_ai.tool.call.arguments",
            "gen_ai.retrieval.query.text",
            "tool_arguments",
            "input.value",
        ),
    )
    result = first(
        attributes,
        ("gen_ai.tool.call.result", "gen_ai.retrieval.documents", "tool_response", "output.value"),
    )
    result = parsed(result)
    if isinstance(result, dict):  # LangChain wraps a result in the message for the model.
        wrapped = result.get("data", result) if result.get("type") == "tool" else None
        if isinstance(wrapped, dict) and {"tool_call_id", "content"} <= wrapped.keys():
            call_id, result = call_id or wrapped["tool_call_id"], parsed(wrapped["content"])
    elif result is None:
        prefixes = "retrieval.documents.", "reranker.output_documents."
        result = {key: one for key, one in attributes.items() if key.startswith(prefixes)} or None
    return as_text(call_id)[:256], parsed(arguments), result


def run_input(span: Span) -> Any:
    if "input.value" in span.attributes:
        return _of_state(parsed(span.attributes["input.value"]), "user")
    asked = [one for one in unread(messages_of(span, "input")) if one.role != "system"]
    return text_of(asked) or None


def run_output(span: Span) -> Any:
    if (stated := first(span.attributes, ("output.value", "final_result"))) is not None:
        return _of_state(parsed(stated), "assistant")
    return text_of(messages_of(span, "output")) or None


def _of_state(state: Any, role: str) -> Any:
    """A graph whose state is only a conversation takes and gives its last message."""
    if isinstance(state, dict) and state.keys() == {"messages"} and (said := state["messages"]):
        last = message_of(said[-1] if isinstance(said, list) else said, role)
        return text_of([last]) or state
    return state


def conversation(span: Span) -> str:
    """What a run that pauses has in common with the one that resumes it."""
    return as_text(first(span.attributes, (CONVERSATION, "session.id")))


def new_request(span: Span) -> str:
    """When a model call fails, pydantic-ai has the prompt only in the run's whole history."""
    history = parsed(span.attributes.get("pydantic_ai.all_messages"))
    if not isinstance(history, list):
        return ""
    messages = unread([message_of(one, "user") for one in history])
    return text_of([one for one in messages if one.role == "user"])


def may_await_approval(tool: Span) -> bool:
    """The OpenAI Agents SDK ends the span of a call that it holds back, and gives it no result."""
    is_of_sdk = bool(tool.scope and tool.scope.name.endswith(".openai_agents"))
    return is_of_sdk and "input.value" in tool.attributes and "output.value" not in tool.attributes


def _is_deferred(attributes: Attributes) -> bool:
    """pydantic-ai marks a call that it began. One that it did not is only in the run's result."""
    result = parsed(attributes.get("final_result"))
    has_requests = isinstance(result, dict) and {"calls", "approvals", "metadata"} <= result.keys()
    return has_requests or "pydantic_ai.tool.deferral.name" in attributes


def ending(span: Span) -> tuple[Fields, str]:
    """Return a record's `outcome` and `error_type`, and the error's message."""
    raised = next((one.attributes for one in span.events[::-1] if one.name == "exception"), {})
    kind = as_text(span.attributes.get("error.type") or raised.get("exception.type"))
    # Frameworks give a pause the status of a success.
    if _is_deferred(span.attributes) or (kind and is_pause_named(kind)):
        return PAUSED
    if span.status_code != ERROR and "error.type" not in span.attributes:
        return {"outcome": "success"}, ""
    message = span.status_message or as_text(raised.get("exception.message")) or kind
    outcome = "timeout" if "timeout" in kind.lower() else "failure"
    outcome = "cancelled" if kind.endswith("CancelledError") else outcome
    return {"outcome": outcome, "error_type": kind[-128:] or "error"}, message
