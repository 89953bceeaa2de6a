"""Letting the requests that arrive together share one transaction, signature and flush."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from tracekeep.errors import StoreError
from tracekeep.ledger.appending.admission import Request
from tracekeep.ledger.appending.log import Log
from tracekeep.ledger.errors import InterruptedStoreError
from tracekeep.ledger.model import Result
from tracekeep.ledger.storage.store import WouldWait

_QUICK_SECONDS = 0.004
_LARGEST_GROUP = 100
_TURNS_TO_ARRIVE = 2  # Of the event loop: one reads the socket, the next runs the handler.

Waiter = tuple[Sequence[Request], "asyncio.Future[list[Result]]"]
_LANES = 2  # One group is prepared while the database commits another.
_WAITING_THREADS = 8
_WAIT_SECONDS = 60
_WORTH_A_LANE = 25
_LARGEST_SHARED_GROUP = 500


def _requests_of(group: list[Waiter]) -> list[Request]:
    return [one for requests, _ in group for one in requests]


def _answer(group: list[Waiter], results: list[Result]) -> None:
    remaining = iter(results)
    for requests, future in group:
        own = [next(remaining) for _ in requests]
        if not future.done():
            future.set_result(own)


def _fail(group: list[Waiter], error: Exception) -> None:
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
            _answer(group, await self._commit(_requests_of(group)))
        except Exception as error:
            if len(group) == 1:
                return _fail(group, error)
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


class SharedCommit(GroupCommit):
    """For a store that other servers write to, where a Trace may be locked elsewhere.

    A Trace is in one commit at a time, and one that is locked holds up no other.
    """

    def __init__(self, log: Log) -> None:
        super().__init__(log, threads=_LANES)
        self._slow_lane = ThreadPoolExecutor(_WAITING_THREADS, "ledger-wait")
        self._free_lanes = _LANES
        self._committing: set[str] = set()
        self._held_up: list[frozenset[str]] = []
        self._tasks: set[asyncio.Task[None]] = set()  # The loop keeps only weak references.

    def close(self) -> None:
        super().close()
        self._slow_lane.shutdown()

    async def _drain(self) -> None:
        try:
            if self._may_start():
                await self._gather()
            while self._may_start() and (group := self._next_group()):
                agents = frozenset().union(*map(_agents, group))
                self._free_lanes -= 1
                self._committing |= agents
                self._start(self._commit_group(group, agents))
        finally:
            self._task = None

    def _may_start(self) -> bool:
        """While one commit is under way, start a second only if enough records wait for it."""
        if self._free_lanes in (0, _LANES):
            return bool(self._free_lanes)
        return sum(len(requests) for requests, _ in self._waiting) >= _WORTH_A_LANE

    def _next_group(self) -> list[Waiter]:
        group, left, size = [], [], 0
        taken, held_up = set(self._committing), frozenset().union(*self._held_up)
        for waiter in self._waiting:
            agents = _agents(waiter)
            if agents & held_up:
                left.append(waiter)
            elif agents & taken or size >= _LARGEST_SHARED_GROUP:
                left.append(waiter)
                taken |= agents  # Or later requests could keep a batch of several waiting for ever.
            else:
                group.append(waiter)
                size += len(waiter[0])
        self._waiting = left
        return group

    async def _commit_group(self, group: list[Waiter], agents: frozenset[str]) -> None:
        try:
            await self._attempt(group, self._threads)
        except InterruptedStoreError as error:
            _fail(group, error)
        except Exception:  # One Trace is locked or damaged, so each goes on by itself.
            parts = defaultdict(list)
            for waiter in group:
                parts[_agents(waiter)].append(waiter)
            for theirs, part in parts.items():
                self._held_up.append(theirs)
                self._start(self._commit_apart(part, theirs))
        finally:
            self._free_lanes += 1
            self._committing -= agents
            self._wake()

    async def _commit_apart(self, group: list[Waiter], agents: frozenset[str]) -> None:
        """In short attempts, so that locked Traces cannot take up every thread."""
        deadline = time.monotonic() + _WAIT_SECONDS
        try:
            while time.monotonic() < deadline:
                try:
                    return await self._attempt(group, self._slow_lane)
                except WouldWait:
                    continue
            raise StoreError(f"another writer has held a Trace for {_WAIT_SECONDS} s")
        except Exception as error:
            _fail(group, error)
        finally:
            self._held_up.remove(agents)
            self._wake()

    async def _attempt(self, group: list[Waiter], threads: ThreadPoolExecutor) -> None:
        append = partial(self._log.append, _requests_of(group), wait=False)
        _answer(group, await asyncio.get_running_loop().run_in_executor(threads, append))

    def _start(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _agents(waiter: Waiter) -> frozenset[str]:
    return frozenset(submission.record.agent_id for _, submission in waiter[0])
