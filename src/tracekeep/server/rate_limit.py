"""Token buckets."""

import time
from collections.abc import Hashable

from tracekeep.ledger.errors import RateLimitError

_BURST_SECONDS = 5
_MOST_BUCKETS = 100_000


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
