"""Letting threads that append at the same time share one transaction, signature and flush."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice

from tracekeep.ledger.appending.admission import Request
from tracekeep.ledger.model import Result
from tracekeep.ledger.storage.patience import current_patience


class _Waiter:
    results: list[Result] | None = None

    def __init__(self, requests: Sequence[Request]) -> None:
        self.requests = requests


class Together:
    """Whichever thread has the turn commits for all that wait. None waits for more to come."""

    def __init__(self, commit: Callable[[Sequence[Request]], list[Result]]) -> None:
        self._commit = commit
        self._start()

    def append(self, requests: Sequence[Request]) -> list[Result]:
        """Return the results once the commit that holds these requests is durable."""
        if self._process != os.getpid():  # Forked: the turn and the waiters are the parent's.
            self._start()
        mine, patience = _Waiter(requests), current_patience()
        try:
            self._waiting[mine] = None
            if not self._turn.acquire(timeout=patience.left() if patience else -1):
                assert patience
                raise patience.exhausted()
            try:
                if mine.results is None and len(self._waiting) > 1:
                    # If it fails, each tries alone: one damaged Trace must not fail the others.
                    with suppress(Exception):
                        self._commit_all()
                self._waiting.pop(mine, None)
                if mine.results is None:
                    return self._commit(requests)
                if patience:
                    patience.renew()
                return mine.results
            finally:
                self._turn.release()
        finally:
            self._waiting.pop(mine, None)

    def _start(self) -> None:
        self._turn = threading.RLock()
        self._waiting: dict[_Waiter, None] = {}
        self._process = os.getpid()

    def _commit_all(self) -> None:
        group = list(self._waiting)
        for waiter in group:
            self._waiting.pop(waiter, None)
        results = iter(self._commit([one for waiter in group for one in waiter.requests]))
        for waiter in group:
            waiter.results = list(islice(results, len(waiter.requests)))
