"""Usage that a runtime reports as a running total, and not call by call."""

from msgspec.structs import astuple

from tracekeep.model.facts import Usage

NOTHING = Usage(0, 0)


def beyond(total: Usage, counted: Usage) -> Usage:
    """What a total holds that was not counted yet."""
    counters = (
        None if a is None and b is None else max((a or 0) - (b or 0), 0)
        for a, b in zip(astuple(total), astuple(counted), strict=True)
    )
    return Usage(*counters)  # type: ignore[arg-type]


def since(total: Usage, earlier: Usage) -> Usage:
    """What was used between two totals. One that fell has started again from nothing."""
    fell = total.input < earlier.input or total.output < earlier.output
    return total if fell else beyond(total, earlier)
