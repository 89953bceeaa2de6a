"""A call's arguments and results, as they were at that moment."""

import inspect
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import msgspec

from tracekeep.errors import InvalidInputError
from tracekeep.ledger.client.endings import kinds_of
from tracekeep.ledger.records.content import Fields, encode_json

# What a framework hands to a tool beside the model's arguments: the run's whole state and clients.
_CONTEXTS = {
    ("pydantic_ai", "RunContext"),
    ("agents", "RunContextWrapper"),
    ("langgraph", "ToolRuntime"),
    ("langgraph", "Runtime"),
}


class Arguments:
    """Names the arguments of one function's calls, and leaves out those in `omit`."""

    def __init__(self, function: Callable[..., Any], name: str, omit: Collection[str]) -> None:
        self._omit = {omit} if isinstance(omit, str) else set(omit)
        self._signature = None
        with suppress(TypeError, ValueError):  # Some callables have none.
            self._signature = inspect.signature(function)
        parameters = self._signature.parameters.values() if self._signature else ()
        self._open_ended = [each.name for each in parameters if each.kind is each.VAR_KEYWORD]
        self._defaults = {each.name: each.default for each in parameters}
        unknown = self._omit - {each.name for each in parameters}
        if unknown and self._signature and not self._open_ended:
            raise InvalidInputError(f"{name} has no argument {min(unknown)!r} to omit")

    def of_call(self, args: tuple[Any, ...], kwargs: Fields) -> tuple[Fields, list[Any]]:
        """Return the arguments to record, and the values of those that are omitted."""
        named, hidden = self._named(args, kwargs), self._omit | {"self", "cls"}
        omitted = [named.get(name, self._defaults.get(name)) for name in self._omit]
        if self._omit and named is kwargs:
            omitted += args
        kept = (k for k in named if k not in hidden and _CONTEXTS.isdisjoint(kinds_of(named[k])))
        return {name: frozen(named[name]) for name in kept}, omitted

    def _named(self, args: tuple[Any, ...], kwargs: Fields) -> Fields:
        if self._signature:
            with suppress(TypeError):
                named = dict(self._signature.bind_partial(*args, **kwargs).arguments)
                for key in self._open_ended:
                    if key not in self._omit:
                        named.update(named.pop(key, {}))
                return named
        # Without names there is no telling which positional argument was to be omitted.
        return kwargs if self._omit else {"args": args, **kwargs}


def frozen(value: Any) -> Any:
    """Freeze a value as JSON, or as its `repr` if JSON cannot hold it."""
    with suppress(Exception):
        return msgspec.Raw(encode_json(value))
    with suppress(Exception):
        return repr(value).encode(errors="backslashreplace").decode()
    return object.__repr__(value)
