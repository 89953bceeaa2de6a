"""Letting the requests that arrive together share one transaction, signature and flush."""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tracekeep.ledger.appending.admission import Request
from tracekeep.ledger.appending.log import Log
from tracekeep.ledger.model import Result
from tracekeep.ledger.storage.store import WouldWait

_QUICK_SECONDS = 0.004
_LARGEST_GROUP = 100
_TURNS_TO_ARRIVE = 2  # Of the event loop: one reads the socket, the next runs the handler.

Waiter = tuple[Sequence[Request], "asyncio.Future[list[Result]]"]


def requests_of(group: list[Waiter]) -> list[Request]:
    return [one for requests, _ in group for one in requests]


def answer(group: list[Waiter], results: list[Result]) -> None:
    remaining = iter(results)
    for requests, future in group:
        own = [next(remaining) for _ in requests]
        if not future.done():
            future.set_result(own)


def fail(group: list[Waiter], error: Exception) -> None:
    for _, future in group:
        if not future.done():
            future.set_exception(error)


class GroupCommit:
    def __init__(self, log: Log, threads: int = 1) -> None:
        self._log = log
        self._waiting: list[Waiter] = []
        self._task: asyncio.Task[None] | None = None
        self._was_quick = False
        self._threads = ThreadPoolExecutor(threads, "ledger-commit")

    def append(self, requests: Sequence[Request]) -> "asyncio.Future[list[Result]]":
        """Return the results once the commit that holds these requests is durable."""
        future: asyncio.Future[list[Result]] = asyncio.get_running_loop().create_future()
        self._waiting.append((requests, future))
        self._wake()
        return future

    def close(self) -> None:
        self._threads.shutdown()

    def _wake(self) -> None:
        if self._waiting and self._task is None:
            self._task = asyncio.create_task(self._drain())

    async def _drain(self) -> None:
        try:
            while self._waiting:
                await self._gather()
                group, self._waiting = self._waiting, []
                await self._settle(group)
        finally:
            self._task = None

    async def _settle(self, group: list[Waiter]) -> None:
        try:
            answer(group, await self._commit(requests_of(group)))
        except Exception as error:
            if len(group) == 1:
                return fail(group, error)
            for waiter in group:  # One damaged Trace must not fail its neighbours.
                await self._settle([waiter])

    async def _gather(self) -> None:
        """Let the requests that have already reached their sockets join. This never sleeps."""
        seen = 0
        while seen < len(self._waiting) < _LARGEST_GROUP:
            seen = len(self._waiting)
            for _ in range(_TURNS_TO_ARRIVE):
                await asyncio.sleep(0)

    async def _commit(self, requests: list[Request]) -> list[Result]:
        # Handing over to a thread costs more than a quick commit does, because the two then
        # fight over the interpreter. A slow disk or a busy store must not stall the loop, though.
        if self._was_quick and len(requests) <= _LARGEST_GROUP:
            with suppress(WouldWait):
                return self._timed_append(requests, wait=False)
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, self._timed_append, requests)

    def _timed_append(self, requests: list[Request], wait: bool = True) -> list[Result]:
        started = time.perf_counter()
        results = self._log.append(requests, wait=wait)
        self._was_quick = time.perf_counter() - started < _QUICK_SECONDS
        return results
