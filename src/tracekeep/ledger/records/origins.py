"""How a record got into the ledger, by its own account. No I/O."""

from typing import Any

SELF_REPORTED = "self-reported"  # The agent's code wrote it.
INSTRUMENTED = "instrumented"  # It was made from a framework's span.
RUNTIME = "runtime"  # It was published from the file that a runtime wrote.

_BY_CLASSIFIER = {"instrumented": INSTRUMENTED, "rule": RUNTIME}


def origin_of(fields: dict[str, Any]) -> str:
    if "classification" not in fields or not isinstance(stated := fields["classification"], dict):
        return SELF_REPORTED
    origin = _BY_CLASSIFIER.get(str(stated.get("source")), SELF_REPORTED)
    if origin == RUNTIME and all(
        one["kind"] != "trace_record" for one in fields.get("sources", ())
    ):
        return SELF_REPORTED
    return origin


def is_instrumented(fields: dict[str, Any]) -> bool:
    return origin_of(fields) == INSTRUMENTED


def in_words(counts: dict[str, int]) -> str:
    """Such as `3 self-reported, 12 instrumented`."""
    words = {SELF_REPORTED: SELF_REPORTED, INSTRUMENTED: INSTRUMENTED, RUNTIME: "from a runtime"}
    return ", ".join(f"{counts[key]:,} {words[key]}" for key in words if counts.get(key))
