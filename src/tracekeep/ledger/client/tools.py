"""The decorator that records a function's calls as ToolCalling."""

import functools
import inspect
import logging
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from traceback import format_exception_only
from typing import Any, TypeVar, overload

import msgspec

from tracekeep.errors import InvalidInputError
from tracekeep.ledger.client.cycle import Cycle, current_cycle, failure_fields, tool_fields
from tracekeep.ledger.client.rule_loading import rule_loader
from tracekeep.ledger.errors import TooLargeError
from tracekeep.ledger.records.content import Content, Fields, encode_json

logger = logging.getLogger("tracekeep.ledger")

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(
    *,
    name: str | None = None,
    omit: Collection[str] = (),
    reveal: Collection[str] = (),
    cycle: Cycle | None = None,
) -> Callable[[Function], Function]: ...


def tool(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    omit: Collection[str] = (),
    reveal: Collection[str] = (),
    cycle: Cycle | None = None,
) -> Any:
    """Record each call of a sync or async function: arguments, result or failure, and duration.

    Calls go to `cycle`, or else to the cycle whose `with` block they are made in. Arguments
    named in `omit` are left out, and their values and likely secrets are masked in the rest.
    `reveal` names arguments, or fields of arguments and results, that only look like secrets.
    The function runs exactly once, and its caller gets its result or exception, whatever happens
    to the recording.
    """
    if function is None:
        return lambda later: _Tool(later, name, omit, reveal, cycle).wrapper()
    return _Tool(function, name, omit, reveal, cycle).wrapper()


class _Tool:
    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None,
        omit: Collection[str],
        reveal: Collection[str],
        to: Cycle | None,
    ) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise InvalidInputError(
                "@tool records one result a call, so it cannot wrap a generator"
            )
        self.function = function
        self.name = name or str(getattr(function, "__name__", type(function).__name__))
        self.arguments = Arguments(function, self.name, omit)
        self.reveal = {reveal} if isinstance(reveal, str) else set(reveal)
        self._cycle = to
        self._warned = False
        rule_loader.note_tool()

    def wrapper(self) -> Callable[..., Any]:
        function = self.function

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            recording = self._begin(args, kwargs)
            try:
                result = function(*args, **kwargs)
            except BaseException as error:
                recording.end(None, error)
                raise
            if inspect.iscoroutine(result):  # An async function behind a plain wrapper.
                return recording.awaiting(result)
            recording.end(result, None)
            return result

        @functools.wraps(function)
        async def call_async(*args: Any, **kwargs: Any) -> Any:
            return await call(*args, **kwargs)

        return call_async if inspect.iscoroutinefunction(function) else call

    def _begin(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "_Recording":
        cycle = self._cycle or current_cycle.get()
        if cycle is None and not self._warned:
            self._warned = True
            logger.warning("%s was called outside any cycle, and is not recorded", self.name)
        return _Recording(self, cycle, args, kwargs)


class _Recording:
    def __init__(
        self, tool: _Tool, cycle: Cycle | None, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self._name, self._reveal = tool.name, tool.reveal
        self._cycle = cycle
        self._block = current_cycle.get()
        self._arguments: Any = None
        if cycle:
            # Taken now: the function may change its arguments, and other calls may end first.
            self._upstream = cycle.recorder.ends()
            with self._logging_errors():
                arguments, omitted = tool.arguments.of_call(args, kwargs)
                for value in omitted:
                    cycle.masker.omitted.add(value)
                self._arguments = arguments
        self._started = time.perf_counter()

    async def awaiting(self, coroutine: Any) -> Any:
        try:
            result = await coroutine
        except Exception as error:
            await self._end_off_the_loop(None, error)
            raise
        except BaseException as error:  # A cancelled task may not get to wait again.
            self.end(None, error)
            raise
        await self._end_off_the_loop(result, None)
        return result

    def end(self, result: Any, error: BaseException | None) -> None:
        if self._cycle:
            with self._logging_errors():
                self._record(self._cycle, self._fields(result, error))

    async def _end_off_the_loop(self, result: Any, error: BaseException | None) -> None:
        import asyncio

        if self._cycle:
            with self._logging_errors():
                await asyncio.to_thread(self._record, self._cycle, self._fields(result, error))

    def _record(self, cycle: Cycle, fields: Fields) -> None:
        output = fields["output_payload"]
        masked = cycle.masker.masked(fields["input_payload"], output, reveal=self._reveal)
        fields["input_payload"], fields["output_payload"] = masked
        if "error_type" in fields and isinstance(output, str):
            cycle.masker.note_error(output, masked[1])
        if self._block:  # An exception goes on to the block that the call was made in.
            self._block.masker.learn_from(cycle.masker)
        cycle.recorder.record_quietly("ToolCalling", fields)

    def _fields(self, result: Any, error: BaseException | None) -> Fields:
        duration_ms = round((time.perf_counter() - self._started) * 1000)
        output = result if error is None else "".join(format_exception_only(error)).strip()
        output = output if isinstance(output, str | bytes) else _frozen(output)
        return {
            **tool_fields(self._name, _storable(self._arguments), _storable(output)),
            **({} if error is None else failure_fields(error)),
            "executor": "det",
            "duration_ms": duration_ms,
            "upstream_record_id": self._upstream,
        }

    @contextmanager
    def _logging_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            logger.exception("a call of %s could not be recorded in full", self._name)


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
        return {k: _frozen(v) for k, v in named.items() if k not in hidden}, omitted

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


def _frozen(value: Any) -> Any:
    """Freeze a value as JSON, or as its `repr` if JSON cannot hold it."""
    with suppress(Exception):
        return msgspec.Raw(encode_json(value))
    with suppress(Exception):
        return repr(value).encode(errors="backslashreplace").decode()
    return object.__repr__(value)


def _storable(value: Any) -> Any:
    """A payload past the limit must not take the record of its call with it."""
    try:
        Content.of(value)
    except TooLargeError as error:
        logger.error("a call is recorded without a payload: %s", error)
        return {"not_stored": str(error)}
    return value
