"""A connection that gives up on a database that has gone silent.

libpq waits for a frozen server for ever, since its kernel still acknowledges every packet. Some
statements rightly take minutes, so a time limit alone will not do: a second connection asks first.
"""

import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import psycopg

T = TypeVar("T")

# After this long without a byte, the database is asked whether it is at work.
QUIET_SECONDS = 5
# Even if it is. That outlasts the wait for a lock, and ends one for a dead disk or standby.
LONGEST_SECONDS = 90
# For an answer that was sent just as we asked.
_GRACE_SECONDS = 1


class Silence(psycopg.OperationalError):
    pass


class WatchedConnection(psycopg.Connection[Any]):
    # Whether the server is working on this connection's statement.
    is_at_work: Callable[[], bool] = staticmethod(lambda: False)
    # Called when it gives up. psycopg may raise another error in its place as it cleans up.
    on_silence: Callable[[Silence], None] = staticmethod(lambda _error: None)
    _is_patient = False

    @contextmanager
    def patient(self) -> Iterator[None]:
        """Let statements take as long as the server works on them."""
        self._is_patient = True
        try:
            yield
        finally:
            self._is_patient = False

    def wait(self, gen: Generator[Any, Any, T], *arguments: Any, **options: Any) -> T:
        try:
            return super().wait(self._watched(gen), *arguments, **options)
        except Silence as error:
            self.close()
            self.on_silence(error)
            raise

    def _watched(self, steps: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        """psycopg resumes it when the socket is ready, and else with 0 ten times a second."""
        try:
            awaited = next(steps)
            while True:
                if not (ready := (yield awaited)):
                    ready = yield from self._outwait(awaited)
                awaited = steps.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result

    def _outwait(self, awaited: Any) -> Generator[Any, Any, Any]:
        started = time.monotonic()
        ask_at = started + QUIET_SECONDS
        give_up_at = math.inf if self._is_patient else started + LONGEST_SECONDS
        while not (ready := (yield awaited)):
            if time.monotonic() >= give_up_at:
                raise Silence(f"it has not answered for {time.monotonic() - started:.0f} s")
            if time.monotonic() >= ask_at:
                if not self.is_at_work():
                    give_up_at = time.monotonic() + _GRACE_SECONDS
                ask_at = time.monotonic() + QUIET_SECONDS
        return ready
