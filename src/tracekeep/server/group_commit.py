"""Letting the requests that arrive together share one transaction, signature and flush."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from tracekeep.ledger.admission import Request
from tracekeep.ledger.log import Log
from tracekeep.ledger.model import Result

_Waiter = tuple[Sequence[Request], "asyncio.Future[list[Result]]"]


class GroupCommit:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._waiting: list[_Waiter] = []
        self._task: asyncio.Task[None] | None = None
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

    async def _commit(self, requests: list[Request]) -> list[Result]:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, self._log.append, requests)
