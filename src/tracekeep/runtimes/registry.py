"""The runtimes that are installed."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING

from tracekeep.runtimes.base import Runtime
from tracekeep.runtimes.faults import blamed

if TYPE_CHECKING:
    from tracekeep.runtimes.contents import Contents

_METHODS = [name for name, each in vars(Runtime).items() if callable(each) and name[0] != "_"]
_REQUIRED = ("name", "home", "folders")


def runtimes() -> dict[str, Runtime]:
    """Each by its name. A fault in any of their methods is a `RuntimeFaultError`."""
    return _installed()[0]


def unloadable() -> dict[str, str]:
    """The runtimes that cannot be loaded, and why."""
    return _installed()[1]


@cache
def reading_tools() -> frozenset[str]:
    return frozenset(tool for each in runtimes().values() for tool in each.reading_tools)


@cache
def contents_of(name: str) -> "Contents":
    """What the runtime's traces show of files: nothing, if it is no longer installed."""
    return (runtimes().get(name) or Runtime()).file_contents()


@cache
def _installed() -> tuple[dict[str, Runtime], dict[str, str]]:
    found, failed = [], {}
    for point in entry_points(group="tracekeep.runtimes"):
        try:
            found.append(_load(point))
        except Exception as error:  # Another package's fault must not stop the other runtimes.
            failed[point.name] = repr(error)
    return {runtime.name: runtime for runtime in sorted(found, key=lambda each: each.name)}, failed


def _load(point: EntryPoint) -> Runtime:
    runtime = point.load()()
    if not isinstance(runtime, Runtime):
        raise TypeError(f"{point.value} is not a subclass of Runtime")
    if missing := [name for name in _REQUIRED if not hasattr(runtime, name)]:
        raise TypeError(f"{point.value} does not set {', '.join(missing)}")
    for name in _METHODS:
        setattr(runtime, name, blamed(runtime.name, getattr(runtime, name)))
    return runtime
