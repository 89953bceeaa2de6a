"""The runtimes that are installed."""

from functools import cache
from importlib.metadata import entry_points

from tracekeep.runtimes.base import Runtime


@cache
def runtimes() -> dict[str, Runtime]:
    found = (point.load()() for point in entry_points(group="tracekeep.runtimes"))
    return {runtime.name: runtime for runtime in sorted(found, key=lambda each: each.name)}
