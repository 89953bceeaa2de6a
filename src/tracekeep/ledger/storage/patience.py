"""How long a caller waits for other writers. The time runs anew for each of its commits."""

import time
from contextvars import ContextVar

from tracekeep.ledger.errors import BusyStoreError


class Patience:
    """Inside its block, a store waits for `seconds` and then raises `BusyStoreError`."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._ends: float | None = None

    def __enter__(self) -> None:
        self._token = _current.set(self)

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)

    def left(self) -> float:
        now = time.monotonic()
        self._ends = self._ends or now + self._seconds
        return max(self._ends - now, 0.001)  # To PostgreSQL, 0 means for ever.

    def renew(self) -> None:
        self._ends = None

    def exhausted(self) -> BusyStoreError:
        return BusyStoreError(f"another writer has held the ledger for {self._seconds:g} s")


_current: ContextVar[Patience | None] = ContextVar("tracekeep_patience", default=None)
current_patience = _current.get
