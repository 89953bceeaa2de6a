"""A decision cycle: its block, and the three ways to record a step in it."""

from collections.abc import Coroutine, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from contextvars import Token
from typing import Any, Self

from tracekeep.errors import TracekeepError
from tracekeep.ledger.client.backend import checked_timeout
from tracekeep.ledger.client.blocks import close_block, current_cycle, open_block
from tracekeep.ledger.client.endings import ending_fields, is_pause
from tracekeep.ledger.client.masking import NOT_MASKED_YET, Masker
from tracekeep.ledger.client.outbox import PATIENCE, Outbox
from tracekeep.ledger.client.recorder import Awaited, Captured, Recorder, Strand, logger
from tracekeep.ledger.client.rule_loading import rule_loader
from tracekeep.ledger.client.steps import Step, Steps, id_of
from tracekeep.ledger.model import Ack
from tracekeep.ledger.records.content import Fields
from tracekeep.ledger.records.ids import new_id
from tracekeep.ledger.records.marks import mark


class Cycle(Steps[Ack]):
    """The records of one agent under one `session_id`. Each step returns once the ledger has it.

    `aio` has the same steps to await, and `nowait` has them return their id once they are spooled.
    """

    def __init__(
        self, ledger: Any, outbox: Outbox, agent: str, session_id: str | None = None
    ) -> None:
        super().__init__(agent, self._record_and_wait)
        self.aio: Steps[Coroutine[Any, Any, Ack]] = Steps(agent, self._record_and_await)
        self.nowait: Steps[str] = Steps(agent, self._record_only)
        self.ledger = ledger
        self.session_id = new_id() if session_id is None else session_id
        self.recorder = Recorder(outbox, agent, self.session_id, is_new=session_id is None)
        self.masker = Masker()
        self.pauses: set[type[BaseException]] = set()  # Those that its tools have paused with.
        rule_loader.note_cycle()
        self._outbox = outbox
        self._tokens: list[Token[Cycle | None]] = []

    def __enter__(self) -> Self:
        if outer := current_cycle.get():  # An exception that leaves this block enters that one.
            self.masker.join(outer.masker)
            self.pauses = outer.pauses
        self._tokens.append(current_cycle.set(self))
        open_block(self)
        self.recorder.reopen()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._leave(error)
        self._settle()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        import asyncio

        self._leave(error)
        if not isinstance(error, GeneratorExit):  # A coroutine that is being closed cannot wait.
            await asyncio.to_thread(self._settle)

    @contextmanager
    def within(self, step: Step) -> Iterator[None]:
        """Make the steps and calls in a block a sub-thread of `step`, which is their parent."""
        place = self.recorder.place()
        strand = Strand(id_of(step), {id_of(step): None})
        try:
            with self.recorder.inside(strand):
                yield
        finally:
            with self._outbox.lock:
                strand.merged_into, place.ends = place.strand, [id_of(step)]
                self.recorder.advance(place, *strand.ends)

    def flush(self, timeout: float | None = None) -> None:
        """Wait until the ledger has every step so far, or raise."""
        self._outbox.flush(self._outbox.timeout if timeout is None else checked_timeout(timeout))

    def close(self) -> None:
        """Record that the cycle closed, as the end of its `with` block does."""
        self.recorder.close()
        self._settle()

    def _settle(self) -> None:
        self._outbox.send_if_threadless()
        self._outbox.settle(PATIENCE)

    def _record_only(self, behavior: str, fields: Fields) -> str:
        fields.pop("timeout", None)
        return self.recorder.record(behavior, self._without_raised(fields))

    def _record_and_wait(self, behavior: str, fields: Fields) -> Ack:
        awaited = self._awaited(behavior, fields)
        with _leaving_spooled(awaited):
            self._outbox.send_if_threadless()
            wait([awaited.future], awaited.timeout)
        return awaited.ack()

    async def _record_and_await(self, behavior: str, fields: Fields) -> Ack:
        import asyncio

        if self._outbox.is_masking_an_error:
            await asyncio.to_thread(self._outbox.finish_masking)
        awaited = self._awaited(behavior, fields)
        answer = asyncio.wrap_future(awaited.future)
        with _leaving_spooled(awaited):
            try:
                await asyncio.wait([answer], timeout=awaited.timeout)
            finally:
                if not answer.cancel():
                    answer.exception()  # `ack` raises it, so asyncio need not report it.
        return awaited.ack()

    def _awaited(self, behavior: str, fields: Fields) -> Awaited:
        if (timeout := fields.pop("timeout", None)) is not None:
            checked_timeout(timeout)
        return self.recorder.record_awaited(behavior, self._without_raised(fields), timeout)

    def _without_raised(self, fields: Fields) -> Fields:
        if self._outbox.is_masking_an_error:  # The step may quote it.
            self._outbox.finish_masking()
        return self.masker.without_raised(fields)

    def _leave(self, error: BaseException | None) -> None:
        # A generator may end its block in another context than the one where it began.
        with suppress(ValueError):
            current_cycle.reset(self._tokens.pop())
        if not self._tokens:
            close_block(self)
        try:
            is_paused = error is not None and is_pause(error, tuple(self.pauses))
            if error and not is_paused and not (isinstance(error, SystemExit) and not error.code):
                self._record_error(error)
            if not self._tokens:
                self.recorder.close(type(error).__name__ if is_paused else None)
        except Exception:
            logger.exception("the end of a cycle could not be recorded")

    def _record_error(self, error: BaseException) -> None:
        from traceback import format_exception

        if "error_type" not in (ending := ending_fields(error)):
            return
        trace, recorder = "".join(format_exception(error)), self.recorder
        captured = Captured(
            lambda hurry: mark("error", {"traceback": self.masker.masked(trace, hurry=hurry)[0]}),
            mark("error", {"traceback": NOT_MASKED_YET}),
            self.masker.is_quick(trace),
        )
        place = recorder.place()
        draft = recorder.draft("Other", place, ending)
        self._outbox.queue(recorder.write_captured(draft, captured))
        recorder.advance(place, draft["record_id"])


@contextmanager
def _leaving_spooled(awaited: Awaited) -> Iterator[None]:
    """A step whose wait is cancelled or interrupted is still sent."""
    try:
        yield
    except BaseException:
        with suppress(TracekeepError):
            awaited.ack()
        raise
