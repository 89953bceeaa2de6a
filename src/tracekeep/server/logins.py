"""Logins and rate limits. No login is cached, so a rotated key fails at once."""

import asyncio
import time
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor

from tracekeep.ledger.accounts.owners import Owners
from tracekeep.ledger.errors import RateLimitError
from tracekeep.ledger.storage.store import OwnerRow

_BURST_SECONDS = 5
_MOST_BUCKETS = 100_000


class Logins:
    """In an embedded store: one indexed read that never waits, quicker than a trip to a thread."""

    def __init__(self, owners: Owners) -> None:
        self._owners = owners

    async def owner(self, api_key: str) -> OwnerRow:
        return self._owners.authenticate(api_key)

    def close(self) -> None:
        pass


class SharedLogins(Logins):
    """Across a network: requests with one key share a lookup that begins after they all came."""

    def __init__(self, owners: Owners) -> None:
        super().__init__(owners)
        self._threads = ThreadPoolExecutor(4, "ledger-login")
        self._next: dict[str, asyncio.Task[OwnerRow]] = {}

    async def owner(self, api_key: str) -> OwnerRow:
        if api_key not in self._next:
            self._next[api_key] = asyncio.create_task(self._look_up(api_key))
        return await asyncio.shield(self._next[api_key])

    def close(self) -> None:
        self._threads.shutdown()

    async def _look_up(self, api_key: str) -> OwnerRow:
        await asyncio.sleep(0)  # For the requests that have already reached their sockets.
        del self._next[api_key]
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, self._owners.authenticate, api_key)


class RateLimit:
    """Allows each caller `rate` events a second, with bursts of five seconds' worth."""

    def __init__(self, rate: float, events: str) -> None:
        self._rate = rate
        self._events = events
        self._buckets: dict[Hashable, tuple[float, float]] = {}

    def spend(self, caller: Hashable) -> None:
        now, burst = time.monotonic(), self._rate * _BURST_SECONDS
        tokens, then = self._buckets.get(caller, (burst, now))
        tokens = min(burst, tokens + (now - then) * self._rate)
        if tokens < 1:
            message = f"more than {self._rate:g} {self._events} a second"
            raise RateLimitError(message, retry_after=(1 - tokens) / self._rate)
        if len(self._buckets) >= _MOST_BUCKETS:
            self._buckets.clear()
        self._buckets[caller] = tokens - 1, now

    def charge(self, caller: Hashable, events: int) -> None:
        """Count what a request turned out to cost. A debt keeps the caller's next one waiting."""
        if events and (bucket := self._buckets.get(caller)):
            self._buckets[caller] = bucket[0] - events, bucket[1]
