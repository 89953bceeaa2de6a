"""Sending a cycle's steps to the ledger in order, each linked to those before it."""

import logging
import threading
from typing import Protocol

from tracekeep.errors import StoreError
from tracekeep.ledger.errors import UnavailableError
from tracekeep.ledger.model import Ack
from tracekeep.ledger.records import limits, schema
from tracekeep.ledger.records.content import Fields
from tracekeep.ledger.records.ids import new_id, now_ms

logger = logging.getLogger("tracekeep.ledger")

_MOST_WAITING = 1000


class Appender(Protocol):
    """What a cycle needs of a `Ledger`."""

    def append(self, record: Fields, /) -> Ack: ...

    def last_step(self, agent: str, session_id: str) -> str | None: ...


class Recorder:
    """Safe to share between threads."""

    def __init__(self, ledger: Appender, agent: str, session_id: str, *, is_new: bool) -> None:
        self._ledger, self._agent, self._session_id = ledger, agent, session_id
        self._lock = threading.RLock()
        # The steps that nothing is built on yet; several after calls that ran side by side.
        self._ends: list[str] = []
        self._resumed = is_new
        self._waiting: list[Fields] = []

    def ends(self) -> list[str] | None:
        """Return the ids that the next step will link to, or None if they are not read yet."""
        return self._ends[-limits.LINKS :] if self._resumed else None

    def record(self, behavior: str, fields: Fields) -> Ack:
        """Record a step after those that wait. The next one is built on it alone."""
        with self._lock:
            self.flush()
            ack = self._send(self._draft(behavior, fields))
            self._ends = [ack.record_id]
        return ack

    def record_quietly(self, behavior: str, fields: Fields) -> None:
        """Record a step and never raise. If the ledger is out of reach, a later step sends it."""
        with self._lock:
            if len(self._waiting) < _MOST_WAITING:
                self._waiting.append(self._draft(behavior, fields))
            else:
                logger.error("dropped a %s: %d steps wait for the ledger", behavior, _MOST_WAITING)
        self.flush_quietly()

    def flush(self) -> None:
        """Send the steps that wait, or raise."""
        with self._lock:
            while self._waiting:
                try:
                    self._send(self._waiting[0])
                except (StoreError, UnavailableError):
                    raise
                except Exception as error:
                    logger.error("a %s was refused: %s", self._waiting[0]["behavior"], error)
                del self._waiting[0]

    def flush_quietly(self) -> None:
        try:
            self.flush()
        except (StoreError, UnavailableError) as error:
            logger.warning("%d steps are not recorded yet: %s", len(self._waiting), error)

    def _draft(self, behavior: str, fields: Fields) -> Fields:
        # The id and time are fixed here, so that sending a step again cannot store it twice.
        return {
            "schema_version": schema.LATEST,
            "agent_id": self._agent,
            "session_id": self._session_id,
            "record_id": new_id(),
            "behavior": behavior,
            "client_ts_utc": now_ms(),
            **fields,
        }

    def _send(self, draft: Fields) -> Ack:
        if not self._resumed:
            last = self._ledger.last_step(self._agent, self._session_id)
            self._ends = [last] if last else []
            self._resumed = True
        if draft.get("upstream_record_id") is None:
            draft["upstream_record_id"] = self.ends()
        ack = self._ledger.append(draft)
        self._ends = [end for end in self._ends if end not in draft["upstream_record_id"]]
        self._ends.append(ack.record_id)
        return ack
