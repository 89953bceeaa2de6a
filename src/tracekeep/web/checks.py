"""Checks that read the whole archive. They run when asked for, and no page waits for them."""

import threading
import time
from collections.abc import Callable
from typing import Any

from tracekeep.errors import TracekeepError


class Check:
    def __init__(self, run: Callable[[], Any]) -> None:
        """`run` is a question to a masked `History`."""
        self._run, self._lock = run, threading.Lock()
        self.report: Any = None
        self.problem: str | None = None
        self.finished_at: int | None = None

    @property
    def running(self) -> bool:
        return self._lock.locked()

    def start(self) -> None:
        if self._lock.acquire(blocking=False):
            threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        report, problem = None, "it failed. The server's log says why."
        try:
            report, problem = self._run(), ""
        except TracekeepError as error:
            problem = str(error)
        finally:
            self.report, self.problem, self.finished_at = report, problem, int(time.time() * 1000)
            self._lock.release()
