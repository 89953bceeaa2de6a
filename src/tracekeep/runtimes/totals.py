"""Usage that a runtime reports as a running total, and not call by call."""

from collections.abc import Callable
from operator import add, sub

from msgspec.structs import astuple

from tracekeep.model.facts import Usage

NOTHING = Usage(0, 0)


def _combined(first: Usage, second: Usage, how: Callable[[int, int], int]) -> Usage:
    counters = (
        None if a is None and b is None else max(how(a or 0, b or 0), 0)
        for a, b in zip(astuple(first), astuple(second), strict=True)
    )
    return Usage(*counters)  # type: ignore[arg-type]


def plus(first: Usage, second: Usage) -> Usage:
    return _combined(first, second, add)


def beyond(total: Usage, counted: Usage) -> Usage:
    """What a total holds that was not counted yet."""
    return _combined(total, counted, sub)


def since(total: Usage, earlier: Usage) -> Usage:
    """What was used between two totals. One that fell has started again from nothing."""
    fell = total.input < earlier.input or total.output < earlier.output
    return total if fell else beyond(total, earlier)
