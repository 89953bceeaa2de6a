"""Letting the requests that arrive together share one transaction, signature and flush."""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tracekeep.ledger.admission import Request
from tracekeep.ledger.log import Log
from tracekeep.ledger.model import Result
from tracekeep.ledger.store import WouldWait

_QUICK_SECONDS = 0.004
_LARGEST_GROUP = 100
_TURNS_TO_ARRIVE = 2  # Of the event loop: one reads the socket, the next runs the handler.

_Waiter = tuple[Sequence[Request], "asyncio.Future[list[Result]]"]


class GroupCommit:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._waiting: list[_Waiter] = []
        self._task: asyncio.Task[None] | None = None
        self._was_quick = False
        self._thread = ThreadPoolExecutor(1, "ledger-commit")

    def append(self, requests: Sequence[Request]) -> "asyncio.Future[list[Result]]":
        """Return the results once the commit that holds these requests is durable."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[list[Result]] = loop.create_future()
        self._waiting.append((requests, future))
        if self._task is None:
            self._task = loop.create_task(self._drain())
        return future

    def close(self) -> None:
        self._thread.shutdown()

    async def _drain(self) -> None:
        try:
            while self._waiting:
                await self._gather()
                group, self._waiting = self._waiting, []
                await self._settle(group)
        finally:
            self._task = None

    async def _settle(self, group: list[_Waiter]) -> None:
        try:
            results = iter(await self._commit([one for requests, _ in group for one in requests]))
        except Exception as error:
            if len(group) > 1:  # One damaged Trace must not fail its neighbours.
                for waiter in group:
                    await self._settle([waiter])
            elif not group[0][1].done():
                group[0][1].set_exception(error)
            return
        for requests, future in group:
            own = [next(results) for _ in requests]
            if not future.done():
                future.set_result(own)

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
        return await loop.run_in_executor(self._thread, self._timed_append, requests)

    def _timed_append(self, requests: list[Request], wait: bool = True) -> list[Result]:
        started = time.perf_counter()
        results = self._log.append(requests, wait=wait)
        self._was_quick = time.perf_counter() - started < _QUICK_SECONDS
        return results
