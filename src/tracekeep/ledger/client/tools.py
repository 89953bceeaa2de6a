"""The decorator that records a function's calls as ToolCalling."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Collection, Generator
from contextlib import nullcontext
from typing import Any, TypeVar, overload

from tracekeep.ledger.client.arguments import Arguments
from tracekeep.ledger.client.blocks import blocks_in_doubt, current_block
from tracekeep.ledger.client.calls import Call, Settings
from tracekeep.ledger.client.cycle import Cycle
from tracekeep.ledger.client.recorder import logger
from tracekeep.ledger.client.rule_loading import rule_loader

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
    pauses: Collection[type[BaseException]] = (),
) -> Callable[[Function], Function]: ...


def tool(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    omit: Collection[str] = (),
    reveal: Collection[str] = (),
    cycle: Cycle | None = None,
    pauses: Collection[type[BaseException]] = (),
) -> Any:
    """Record each call of a function or generator, sync or async: arguments, result and duration.

    Calls go to `cycle`, or else to the cycle whose `with` block they are made in. Arguments
    named in `omit` are left out, and their values and likely secrets are masked in the rest.
    `reveal` names arguments, or fields of arguments and results, that only look like secrets.
    `pauses` are exceptions that ask for approval and are no failures; the usual ones are known.
    The function runs exactly once, and its caller gets its result or exception, whatever happens
    to the recording.
    """
    if function is None:
        return lambda later: _Tool(later, name, omit, reveal, cycle, pauses).wrapper()
    return _Tool(function, name, omit, reveal, cycle, pauses).wrapper()


class _Tool:
    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None,
        omit: Collection[str],
        reveal: Collection[str],
        to: Cycle | None,
        pauses: Collection[type[BaseException]],
    ) -> None:
        self._function = function
        name = name or str(getattr(function, "__name__", type(function).__name__))
        self._settings = Settings(
            name,
            Arguments(function, name, omit),
            {reveal} if isinstance(reveal, str) else set(reveal),
            tuple(pauses),
        )
        self._cycle = to
        self._warned = False
        rule_loader.note_tool()

    def wrapper(self) -> Callable[..., Any]:
        """Frameworks look at what kind of function a tool is, so this is of the same kind."""
        function = self._function

        def call(*args: Any, **kwargs: Any) -> Any:
            return self._run(args, kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            return await self._run(args, kwargs)

        def generate(*args: Any, **kwargs: Any) -> Any:
            return (yield from self._run(args, kwargs))

        chosen: Callable[..., Any] = call
        if inspect.iscoroutinefunction(function):
            chosen = call_async
        elif inspect.isgeneratorfunction(function):
            chosen = generate
        elif inspect.isasyncgenfunction(function):
            chosen = _relaying_async(lambda *a, **k: (self._begin(a, k), lambda: function(*a, **k)))
        return functools.wraps(function)(chosen)

    def _begin(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        if cycle := self._cycle or current_block():
            return Call(self._settings, cycle, args, kwargs)
        for cycle in blocks_in_doubt():
            cycle.recorder.note_unplaced_call()
        if not self._warned:
            self._warned = True
            logger.warning(
                "%s was called outside any cycle, and is not recorded", self._settings.name
            )
        return None

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (call := self._begin(args, kwargs)) is None:
            return self._function(*args, **kwargs)
        try:
            with call.inside():
                result = self._function(*args, **kwargs)
        except BaseException as error:
            call.end(None, error)
            raise
        # By the result, since any of these may stand behind a plain wrapper.
        relay: object
        if inspect.iscoroutine(result):
            relay = _awaiting(call, result)
        elif inspect.isgenerator(result):
            relay = _relaying(call, result)
        elif inspect.isasyncgen(result):
            relay = _relaying_async(lambda: (call, lambda: result))()
        else:
            call.end(result, None)
            return result
        call.end_if_never_started(relay, result)
        return relay


async def _awaiting(call: Call, coroutine: Any) -> Any:
    try:
        with call.inside():
            result = await coroutine
    except BaseException as error:
        call.end(None, error)
        raise
    call.end(result, None)
    return result


def _relaying(call: Call, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """As `yield from`, but what the consumer does between two items is not inside the call."""
    call.as_generator()
    resume: Callable[[Any], Any] = generator.send
    given = None
    while True:
        try:
            with call.inside():
                item = resume(given)
        except StopIteration as stop:
            call.end(stop.value, None)
            return stop.value
        except BaseException as error:
            call.end(None, error)
            raise
        call.note_yield(item)
        try:
            resume, given = generator.send, (yield item)
        except BaseException as error:
            resume, given = generator.throw, error


def _relaying_async(
    begin: Callable[..., tuple[Call | None, Callable[[], Any]]],
) -> Callable[..., AsyncGenerator[Any, Any]]:
    """Return an async generator function. `begin` gives its call, and how to start the original."""

    async def relay(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        call, start = begin(*args, **kwargs)
        failure = None
        try:
            if call:
                call.as_generator()
            generator = start()
            resume, given = generator.asend, None
            while True:
                try:
                    with call.inside() if call else nullcontext():
                        item = await resume(given)
                except StopAsyncIteration:
                    return
                if call:
                    call.note_yield(item)
                try:
                    resume, given = generator.asend, (yield item)
                except BaseException as error:
                    resume, given = generator.athrow, error
        except BaseException as error:
            failure = error
            raise
        finally:
            if call:
                call.end(None, failure)

    return relay
