"""Group commit on a store that other servers write to, where a Trace may be locked elsewhere."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tracekeep.errors import StoreError
from tracekeep.ledger.appending.log import Log
from tracekeep.ledger.errors import InterruptedStoreError
from tracekeep.ledger.storage.store import WouldWait
from tracekeep.server.group_commit import GroupCommit, Waiter, answer, fail, requests_of

_LANES = 2  # One group is prepared while the database commits another.
_WAITING_THREADS = 8
_WAIT_SECONDS = 60
_WORTH_A_LANE = 25
_LARGEST_GROUP = 500


class SharedCommit(GroupCommit):
    """A Trace is in one commit at a time, and one that is locked holds up no other."""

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
            elif agents & taken or size >= _LARGEST_GROUP:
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
            fail(group, error)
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
            fail(group, error)
        finally:
            self._held_up.remove(agents)
            self._wake()

    async def _attempt(self, group: list[Waiter], threads: ThreadPoolExecutor) -> None:
        append = partial(self._log.append, requests_of(group), wait=False)
        answer(group, await asyncio.get_running_loop().run_in_executor(threads, append))

    def _start(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _agents(waiter: Waiter) -> frozenset[str]:
    return frozenset(submission.record.agent_id for _, submission in waiter[0])
