"""The steps that wait for one ledger, and the two threads that see to them.

The sender may hang on the ledger, so it is a daemon. The keeper never touches the ledger: it
masks what was too slow to mask during a call, flushes the spool to disk, and keeps the process
alive for as long as the sender is getting somewhere.
"""

import itertools
import logging
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tracekeep.errors import InvalidInputError, TracekeepError
from tracekeep.ledger.client.backend import single_attempt
from tracekeep.ledger.client.delivery import BehindAnotherSpool, Delivery
from tracekeep.ledger.client.spool import Extent, Line, Spool, SpoolFile
from tracekeep.ledger.client.spooled import Spooled
from tracekeep.ledger.errors import (
    AuthError,
    ConflictError,
    InterruptedStoreError,
    LedgerTimeoutError,
    UnavailableError,
)
from tracekeep.ledger.model import Ack
from tracekeep.ledger.records import limits, marks

logger = logging.getLogger("tracekeep.ledger")

# In seconds.
_TICK = 0.05  # Steps that nobody waits for gather this long, and go as one batch.
_IDLE = 1.0
_LONGEST_PAUSE = 2.0
PATIENCE = 2.0  # How long an answer may take before the ledger counts as out of reach.

# A file is emptied only when all its steps are sent, which for a busy agent may be never.
_FULL_BYTES = 8 * limits.MIB
_FEW_STEPS = 200

_NOWHERE = Extent(0, 0)
_PASSING = (UnavailableError, InterruptedStoreError)


@dataclass(eq=False, slots=True)
class Entry:
    key: int
    file: SpoolFile | None = None
    extent: Extent = _NOWHERE
    step: Spooled | None = None  # Only if it could not be written.
    is_ready: bool = True
    is_dropped: bool = False
    waiter: "Future[Ack] | None" = None


class Outbox:
    """Safe to share between threads, and starts afresh in a fork."""

    def __init__(self, spool: Spool, delivery: Delivery, timeout: float) -> None:
        self.spool, self.timeout, self._delivery = spool, timeout, delivery
        self._keys = itertools.count(1)
        self._files: list[SpoolFile] = []
        self._has_forked = False
        self._users: weakref.WeakSet[object] = weakref.WeakSet()
        self._reset()
        weakref.finalize(self, _close_files, self._files)
        _outboxes.add(self)

    def _reset(self) -> None:
        self.lock = threading.Condition()
        self._queue: deque[Entry] = deque()
        # Steps that lack the right key. They go back into the queue when someone waits.
        self._parked: list[Entry] = []
        self._jobs: deque[tuple[Callable[[], None], bool]] = deque()
        self._job_lock = threading.RLock()
        self._own: SpoolFile | None = None
        self._has_warned = self._is_hurried = False
        self._threads: dict[str, threading.Thread] = {}
        self._used_at = 0.0
        self._sending_since: float | None = None
        self._attempts = 0
        self._failure: Exception | None = None
        _inherited.extend(self._files)
        self._files.clear()

    # Adding

    def hold(self, user: object) -> None:
        """Open the file and keep the threads running while `user` lives, so that no call has to."""
        with self.lock:
            self._users.add(user)
            self._open_own()
            self._start()

    def release(self, user: object) -> None:
        with self.lock:
            self._users.discard(user)

    def _open_own(self) -> None:
        if self._own is None:
            try:
                self._own = self.spool.new_file()
                self._files.append(self._own)
            except (OSError, TracekeepError) as error:
                self._warn_unspooled(error)

    def write(self, step: Spooled, *, replacing: Entry | None = None) -> Entry:
        """Spool a step. Until it is queued, it is sent only if this process dies."""
        with self.lock:
            entry = Entry(next(self._keys))
            self._open_own()
            done = [replacing.key] if replacing and replacing.file is self._own else []
            self._store(entry, step, self._own, *done)
            if replacing:
                replacing.is_dropped = True
                if not done:
                    self._finish(replacing.file, [replacing.key])
            return entry

    def rewrite(self, entry: Entry, step: Spooled) -> None:
        with self.lock:
            if not entry.is_dropped:
                self._store(entry, step, entry.file if entry.file in self._files else None)
            entry.is_ready = True
            self.lock.notify_all()

    def queue(self, entry: Entry) -> None:
        with self.lock:
            if entry.waiter:
                self._hurry()
            self._queue.append(entry)
            self._start()

    def defer(self, job: Callable[[], None], *, is_error: bool) -> None:
        """Have the keeper mask something, after all that was deferred before."""
        with self.lock:
            self._jobs.append((job, is_error))
            self._start()

    def mask_if_exiting(self) -> None:
        """In an `atexit` function nothing waits for the keeper any more."""
        main = threading.main_thread()
        if threading.current_thread() is main and not main.is_alive():
            self.finish_masking()

    @property
    def is_masking(self) -> bool:
        return bool(self._jobs)

    @property
    def is_masking_an_error(self) -> bool:
        return any(is_error for _, is_error in self._jobs.copy())

    def finish_masking(self) -> None:
        with self._job_lock:
            while self._jobs:
                try:
                    self._jobs[0][0]()
                finally:
                    self._jobs.popleft()

    def recover(self) -> bool:
        """Take up what dead processes have left, ahead of this one's steps. True if any."""
        taken = list(self.spool.take_abandoned())
        with self.lock:
            self._files += [file for file, _ in taken]
            left = [Entry(key, file, at) for file, steps in taken for key, at in steps.items()]
            self._queue.extendleft(reversed(left))
            if left or self._parked:
                self._hurry()
                self._start()
        return bool(left)

    def _store(self, entry: Entry, step: Spooled, file: SpoolFile | None, *done: int) -> None:
        entry.step = step
        if file:
            try:
                entry.extent = file.write(Line(entry.key, step, list(done)))
                entry.file, entry.step = file, None
            except OSError as error:
                self._warn_unspooled(error)
                file.finish(list(done))
        self._start()

    def _warn_unspooled(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            logger.error("steps wait in memory only, since the spool cannot be written: %s", error)

    # Waiting

    def give_up(self, entry: Entry) -> bool:
        """Stop waiting for a step, which stays in the queue. False if it has its answer."""
        with self.lock:
            if entry.waiter is None or entry.waiter.done():
                return False
            entry.waiter = None
            return True

    def timed_out(self, record_ids: list[str], seconds: float) -> LedgerTimeoutError:
        cause = f" ({self._failure})" if self._failure else ""
        return LedgerTimeoutError(
            f"the ledger gave no ack in {seconds:g} s{cause}. What it lacks is spooled, and will "
            "be stored when it is back",
            record_ids,
        )

    def flush(self, seconds: float) -> None:
        """Wait until all that is queued now is stored, or raise."""
        deadline = time.monotonic() + seconds
        self.recover()
        self.finish_masking()
        with self.lock:
            self._hurry()
            wanted, attempts = set(self._queue), self._attempts + (self._sending_since is not None)
            while left := [one for one in (*self._parked, *self._queue) if one in wanted]:
                failure = self._failure if self._attempts > attempts or self._parked else None
                if failure and not isinstance(failure, _PASSING):
                    raise failure
                if time.monotonic() >= deadline:
                    raise self.timed_out([self._read(one).record_id for one in left], seconds)
                self.lock.wait(min(_TICK, deadline - time.monotonic()))

    def settle(self, patience: float, *, try_again: bool = False) -> None:
        """Wait for what is queued now, but only while the ledger is answering. Never raise."""
        if not (self._queue or self._jobs):
            return
        self.finish_masking()
        with self.lock:
            if not self._queue or (self._failure and not try_again):
                return
            last, attempts = self._queue[-1], self._attempts
            patience = min(patience, self.timeout, PATIENCE if self._failure else patience)
            self._hurry()
            while "sender" in self._threads and last in reversed(self._queue):
                waited = time.monotonic() - (self._sending_since or time.monotonic())
                if waited >= patience or (self._failure and self._attempts > attempts):
                    return
                self._is_hurried = True
                self.lock.wait(_TICK)

    def close(self) -> None:
        """Leave what cannot be sent to the next process. The outbox can be used again."""
        self.settle(self.timeout, try_again=True)
        with self.lock:
            self._warn_of_unsent()
            for entry in self._queue:
                if entry.waiter:
                    return  # Another thread is still using the ledger.
            unsent = sum(len(file.unsent) for file in self._files)
            if unsent > len(self._queue) + len(self._parked):
                return  # A call is still running.
            self._queue = deque(entry for entry in self._queue if entry.step)
            self._parked = [entry for entry in self._parked if entry.step]
            _close_files(self._files)
            self._own, self._used_at = None, 0
            self._users.clear()
            self.lock.notify_all()

    @property
    def is_stuck(self) -> bool:
        since = self._sending_since
        return since is not None and time.monotonic() - since >= min(PATIENCE, self.timeout)

    def _warn_of_unsent(self) -> None:
        if unsent := len(self._queue) + len(self._parked):
            logger.warning("%d steps stay spooled until the ledger is opened again", unsent)

    def _hurry(self) -> None:
        self._queue.extendleft(reversed(self._parked))
        self._parked, self._is_hurried = [], True
        if self._queue:
            self._start()
        self.lock.notify_all()

    # The threads

    def _start(self) -> None:
        self._used_at = time.monotonic()
        for name, work in (("keeper", self._keep), ("sender", self._send)):
            if name not in self._threads:
                thread = threading.Thread(
                    target=work, name=f"tracekeep {name}", daemon=name == "sender"
                )
                try:
                    thread.start()
                    self._threads[name] = thread
                except RuntimeError:  # The interpreter is ending. Whoever waits does the sending.
                    return

    def send_if_threadless(self) -> None:
        if "sender" not in self._threads:
            self.finish_masking()
            while self._queue and self._attempt():
                pass

    def _is_idle(self) -> bool:
        is_needed = self._queue or self._jobs or self._users
        return not is_needed and time.monotonic() > self._used_at + _IDLE

    def _keep(self) -> None:
        while True:
            is_ending = not threading.main_thread().is_alive()
            self.finish_masking()
            self._replace_own_if_full()
            for file in self._files.copy():
                file.sync()
            if is_ending:
                self.settle(self.timeout, try_again=True)
            with self.lock:
                if self._is_idle() or (is_ending and not self._jobs):
                    self._warn_of_unsent()
                    del self._threads["keeper"]
                    return
            time.sleep(_TICK)

    def _replace_own_if_full(self) -> None:
        with self.lock, suppress(OSError, TracekeepError):
            # Not in an outage, when the files would pile up and none would be deleted.
            if self._own and self._own.size > _FULL_BYTES and len(self._queue) < _FEW_STEPS:
                full, self._own = self._own, self.spool.new_file()
                self._files.append(self._own)
                self._finish(full, [])

    def _send(self) -> None:
        single_attempt.set(True)
        pause = _TICK
        while True:
            with self.lock:
                self.lock.wait_for(lambda: self._is_hurried and self._can_send(), pause)
                if self._is_idle():
                    del self._threads["sender"]
                    return
                if not self._can_send():
                    continue
                self._is_hurried = False
            if self._attempt():
                pause = _TICK
                self._is_hurried = self._is_hurried or bool(self._queue)
            else:
                asked = getattr(self._failure, "retry_after", 0)
                pause = max(min(pause * 2, _LONGEST_PAUSE), min(asked, self.timeout))

    def _can_send(self) -> bool:
        return bool(self._queue) and self._queue[0].is_ready

    def _attempt(self) -> bool:
        failure = None
        self._sending_since = time.monotonic()
        try:
            self._send_batch()
        except Exception as error:
            failure = error
        with self.lock:
            if failure and not self._failure:
                logger.warning("%d steps are not recorded yet: %s", len(self._queue), failure)
            if failure and not isinstance(failure, (*_PASSING, AuthError)):
                for entry in [one for one in self._queue if one.waiter]:
                    self._answer(entry, failure)
            if failure or not self._parked:
                self._failure = failure
            self._sending_since, self._attempts = None, self._attempts + 1
            self.lock.notify_all()
        if isinstance(failure, BehindAnotherSpool):
            self.recover()
        return failure is None or isinstance(failure, AuthError)

    def _send_batch(self) -> None:
        if not (batch := self._next_batch()):
            return None
        own = [file.path for file in self._files.copy()]
        if self._is_behind_forks(next(iter(batch.values())), own):
            return None
        try:
            results = self._delivery.send(list(batch.values()), own)
        except AuthError as error:
            results = [error]
        with self.lock:
            answered = list(zip(batch, results, strict=False))
            stored = [entry for entry, result in answered if isinstance(result, Ack)]
            self._remove(stored)
            for entry, result in answered:
                if isinstance(result, Ack) and entry.waiter:
                    entry.waiter.set_result(result)
            first, failure = answered[0]
            if isinstance(failure, Ack):
                return None
            if isinstance(failure, AuthError):
                self._park(batch[first].agent, failure)
            if not isinstance(failure, InvalidInputError | ConflictError):
                raise failure
            if first.waiter:
                return self._answer(first, failure)
        self._delivery.set_aside(batch[first], failure, own)
        with self.lock:
            return self._remove([first])

    def _next_batch(self) -> dict[Entry, Spooled]:
        """A step that someone waits for goes only once those that nobody waits for are stored."""
        batch: dict[Entry, Spooled] = {}
        size = 0
        with self.lock:
            head = list(itertools.islice(self._queue, limits.BATCH_RECORDS))
            is_awaited = bool(head and head[0].waiter)
            ready = list(
                itertools.takewhile(lambda e: e.is_ready and bool(e.waiter) == is_awaited, head)
            )
        for entry in ready:  # Without the lock, for which a call would have to wait.
            step = self._read(entry)
            must_lead = self._delivery.must_look_back(step) or self._waits_for_forks(step)
            if batch and (size > limits.REQUEST_BYTES or must_lead):
                break
            batch[entry], size = step, size + entry.extent.length
        return batch

    def _waits_for_forks(self, step: Spooled) -> bool:
        return self._has_forked and marks.label_of(step.fields()) == marks.CLOSED

    def _is_behind_forks(self, step: Spooled, own: list[Path]) -> bool:
        """Let a cycle's forks send their steps before it closes. True if dead ones left any."""
        deadline = time.monotonic() + PATIENCE / 2
        while self._waits_for_forks(step) and self._delivery.spooled_elsewhere(step, own):
            if self.recover():
                return True
            if time.monotonic() > deadline:
                break
            time.sleep(_TICK / 5)
        return False

    def _read(self, entry: Entry) -> Spooled:
        if entry.step:
            return entry.step
        assert entry.file
        return entry.file.read(entry.extent)

    def _park(self, agent: str, error: AuthError) -> None:
        """Let other agents' steps pass those of one whose key this process lacks."""
        theirs = [entry for entry in self._queue if self._read(entry).agent == agent]
        foreign = {entry.file for entry in theirs if entry.file and entry.file.is_taken_up}
        for entry in theirs:
            if entry.waiter:
                self._answer(entry, error)
            elif entry.file not in foreign:
                self._parked.append(entry)
        parked = set(self._parked)
        self._queue = deque(e for e in self._queue if e not in parked and e.file not in foreign)
        for file in foreign:  # A process that has the key may take it up.
            self._files.remove(file)
            file.close()

    def _answer(self, entry: Entry, error: Exception) -> None:
        """Whoever gets an error for a step knows that it is not recorded, so it is withdrawn."""
        assert entry.waiter
        self._remove([entry])
        entry.waiter.set_exception(error)

    def _remove(self, entries: Iterable[Entry]) -> None:
        keys: dict[SpoolFile | None, list[int]] = {}
        for entry in entries:
            if entry in self._queue:  # Not if the outbox was closed meanwhile.
                self._queue.remove(entry)
                keys.setdefault(entry.file, []).append(entry.key)
        for file, done in keys.items():
            self._finish(file, done)

    def _finish(self, file: SpoolFile | None, keys: list[int]) -> None:
        if file in self._files:
            file.finish(keys)
            if not file.unsent and file is not self._own:
                self._files.remove(file)
                file.close()


def _close_files(files: list[SpoolFile]) -> None:
    while files:
        files.pop().close()


def _note_fork() -> None:
    for outbox in _outboxes:
        outbox._has_forked = True


def _after_fork() -> None:
    for outbox in _outboxes:
        outbox._reset()


_outboxes: "weakref.WeakSet[Outbox]" = weakref.WeakSet()
_inherited: list[SpoolFile] = []  # Kept, so that a fork never closes its parent's connections.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_note_fork, after_in_child=_after_fork)
