"""The runtimes that are installed."""

import warnings
from functools import cache
from importlib.metadata import entry_points

from tracekeep.runtimes.base import Runtime


@cache
def runtimes() -> dict[str, Runtime]:
    found = []
    for point in entry_points(group="tracekeep.runtimes"):
        try:
            found.append(point.load()())
        except Exception as error:  # Another package's fault must not stop the other runtimes.
            warnings.warn(f"the runtime {point.name} cannot be loaded: {error!r}", stacklevel=1)
    return {runtime.name: runtime for runtime in sorted(found, key=lambda each: each.name)}
