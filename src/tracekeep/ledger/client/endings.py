"""What an exception says about the call or the cycle that it ended."""

from tracekeep.ledger.records.content import Fields

# Exceptions with which a framework suspends a run, by package and class. None is imported.
_PAUSES = {
    ("langgraph", "GraphBubbleUp"),
    ("langgraph", "GraphInterrupt"),
    ("pydantic_ai", "ApprovalRequired"),
    ("pydantic_ai", "CallDeferred"),
    ("workflows", "WaitingForEvent"),
    ("strands", "InterruptException"),
    ("crewai", "HumanFeedbackPending"),
}
# LangGraph also hands over to a parent graph by raising.
_HANDOVER = ("langgraph", "ParentCommand")

Pauses = tuple[type[BaseException], ...]


def is_pause(error: BaseException, others: Pauses = ()) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(is_pause(one, others) for one in error.exceptions)
    kinds = kinds_of(error)
    return isinstance(error, others) or (bool(kinds & _PAUSES) and _HANDOVER not in kinds)


def is_pause_named(qualified_name: str) -> bool:
    """For an exception known only by its name, such as `langgraph.errors.GraphInterrupt`."""
    return (qualified_name.partition(".")[0], qualified_name.rpartition(".")[2]) in _PAUSES


def ending_fields(error: BaseException, pauses: Pauses = ()) -> Fields:
    """They have an `error_type` only if something went wrong."""
    if is_pause(error, pauses):
        return {"outcome": "escalated"}
    if _HANDOVER in kinds_of(error):
        return {"outcome": "success"}
    outcome = "failure" if isinstance(error, Exception) else "cancelled"
    return {
        "outcome": "timeout" if isinstance(error, TimeoutError) else outcome,
        "error_type": type(error).__name__[:128],
    }


def kinds_of(value: object) -> set[tuple[str, str]]:
    """Return the package and name of each class of a value."""
    classes = type(value).__mro__
    return {(str(kind.__module__).partition(".")[0], kind.__name__) for kind in classes}
