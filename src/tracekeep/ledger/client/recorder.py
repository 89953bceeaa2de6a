"""Putting a cycle's steps in the outbox, each linked to those before it."""

import logging
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from types import MappingProxyType

from tracekeep.ledger.client.masking import NotQuick
from tracekeep.ledger.client.outbox import Entry, Outbox
from tracekeep.ledger.client.spooled import Spooled
from tracekeep.ledger.client.steps import tool_fields
from tracekeep.ledger.model import Ack
from tracekeep.ledger.records import limits, marks
from tracekeep.ledger.records.content import Fields
from tracekeep.ledger.records.ids import new_id, now_ms
from tracekeep.ledger.records.marks import mark

logger = logging.getLogger("tracekeep.ledger")


@dataclass(eq=False)
class Strand:
    """A cycle's own line of steps, or that of a sub-thread inside the record `parent`."""

    parent: str | None
    # The steps that nothing is built on yet; several after calls that ran side by side.
    ends: dict[str, None]
    # Called before a step is recorded in it, since its parent must be stored first.
    on_use: Callable[[], None] = lambda: None
    # The strand that takes its steps once it has ended.
    merged_into: "Strand | None" = None

    def live(self) -> "Strand":
        return self.merged_into.live() if self.merged_into else self


@dataclass
class Captured:
    """Fields that need masking. `blank` stands in for them in the spool until that is done."""

    masked: Callable[[bool], Fields]  # Takes `hurry`, as `Masker.masked` does.
    blank: Fields
    is_quick: bool
    is_error: bool = False


@dataclass
class Place:
    """Where a step goes: in `strand`, after the steps that were its `ends` when it began."""

    strand: Strand
    ends: list[str]


current_strands: ContextVar[Mapping["Recorder", Strand]] = ContextVar(
    "tracekeep_strands", default=MappingProxyType({})
)


class Recorder:
    """Safe to share between threads. Only `Awaited.ack` waits for the ledger."""

    def __init__(self, outbox: Outbox, agent: str, session_id: str, *, is_new: bool) -> None:
        self.outbox, self._agent, self._session_id = outbox, agent, session_id
        self._resumes = None if is_new else new_id()
        self._root = Strand(None, {self._resumes: None} if self._resumes else {})
        self.running: set[Strand] = set()
        self._has_news = self._was_closed = self._may_lack_calls = False
        outbox.hold(self)
        _prepare_schemas()

    def place(self) -> Place:
        with self.outbox.lock:
            strand = current_strands.get().get(self, self._root).live()
            strand.on_use()
            if len(strand.ends) > limits.LINKS:
                strand.ends = dict.fromkeys(self.joined(list(strand.ends)))
            return Place(strand, list(strand.ends))

    @contextmanager
    def inside(self, strand: Strand) -> Iterator[None]:
        token = current_strands.set({**current_strands.get(), self: strand})
        try:
            yield
        finally:
            with suppress(ValueError):  # A generator may end in another context than it began in.
                current_strands.reset(token)

    def joined(self, links: list[str]) -> list[str]:
        """Return few enough links for one record, gathering any more in records of their own."""
        while len(links) > limits.LINKS:
            group, links = links[: limits.LINKS], links[limits.LINKS :]
            join = self.draft("Other", None, mark(marks.JOIN) | {"upstream_record_id": group})
            self.outbox.queue(self.outbox.write(self.spooled(join)))
            links.append(join["record_id"])
        return links

    def draft(self, behavior: str, place: Place | None, fields: Fields) -> Fields:
        # The id and time are fixed here, so that sending a step again cannot store it twice.
        draft = {
            "agent_id": self._agent,
            "session_id": self._session_id,
            "record_id": fields.get("record_id") or new_id(),
            "behavior": behavior,
            "client_ts_utc": now_ms(),
            "upstream_record_id": place.ends if place else [],
        }
        if place and place.strand.parent:
            draft["parent_record_id"] = place.strand.parent
        return fields | draft | {k: v for k, v in fields.items() if v is not None}

    def spooled(self, draft: Fields) -> Spooled:
        return Spooled.of(draft, self._resumes)

    def advance(self, place: Place, *record_ids: str) -> None:
        with self.outbox.lock:
            ends = place.strand.live().ends
            for end in place.ends:
                ends.pop(end, None)
            ends.update(dict.fromkeys(record_ids))
            self._has_news = True

    def record(self, behavior: str, fields: Fields) -> str:
        """Spool a step and return its id."""
        with self.outbox.lock:
            place, step = self._placed(behavior, fields)
            self.outbox.queue(self.outbox.write(step))
            self.advance(place, step.record_id)
        return step.record_id

    def record_awaited(self, behavior: str, fields: Fields, timeout: float | None) -> "Awaited":
        place, step = self._placed(behavior, fields)
        with self.outbox.lock:
            entry = self.outbox.write(step)
            awaited = Awaited(self, place, entry, step.record_id, timeout)
            self.outbox.queue(entry)
        return awaited

    def write_captured(
        self, draft: Fields, captured: Captured, *, replacing: Entry | None = None
    ) -> Entry:
        """Spool a step at once, though its payloads may follow only when they are masked."""
        outbox = self.outbox
        if captured.is_quick and not outbox.is_masking:
            with suppress(NotQuick):
                step = self.spooled(draft | captured.masked(True))
                return outbox.write(step, replacing=replacing)
        blank = self.spooled(draft | captured.blank)

        def fill_in() -> None:
            step = blank
            try:
                step = self.spooled(draft | captured.masked(False))
            except Exception:
                logger.exception("a %s is recorded without its payloads", draft["behavior"])
            outbox.rewrite(entry, step)

        with outbox.lock:
            entry = outbox.write(blank, replacing=replacing)
            entry.is_ready = False
            outbox.defer(fill_in, is_error=captured.is_error)
        outbox.mask_if_exiting()
        return entry

    def note_unplaced_call(self) -> None:
        """A call that may be this cycle's went unrecorded. Its closing will say so."""
        with self.outbox.lock:
            self._may_lack_calls = self._has_news = True

    def close(self, paused: str | None = None) -> None:
        """Record that the cycle closed, unless it has no step since it last did."""
        with self.outbox.lock:
            for strand in list(self.running):
                strand.on_use()
            if self._has_news or self.running:
                with self.inside(self._root):  # It does not advance: no step is built on it.
                    data = {"paused": paused, "may_lack_calls": self._may_lack_calls}
                    closing = mark(marks.CLOSED, {key: one for key, one in data.items() if one})
                    self.outbox.queue(self.outbox.write(self._placed("Other", closing)[1]))
                self._has_news, self._was_closed = False, not paused
            self.outbox.release(self)

    def close_again(self) -> None:
        """A call that outlived its cycle's block has ended."""
        with self.outbox.lock:
            if self._was_closed and not self.running:
                self.close()

    def reopen(self) -> None:
        self._was_closed = False
        self.outbox.hold(self)

    def _placed(self, behavior: str, fields: Fields) -> tuple[Place, Spooled]:
        place = self.place()
        draft = self.draft(behavior, place, fields)
        if isinstance(links := draft["upstream_record_id"], list) and len(links) > limits.LINKS:
            self.spooled(draft | {"upstream_record_id": []})  # A bad step must leave no joins.
            draft["upstream_record_id"] = self.joined(links)
        return place, self.spooled(draft)


class Awaited:
    """A spooled step whose ack someone wants. Later steps build on it unless it is refused."""

    def __init__(
        self, recorder: Recorder, place: Place, entry: Entry, record_id: str, timeout: float | None
    ) -> None:
        self._recorder, self._place, self._entry = recorder, place, entry
        self._record_id = record_id
        self.timeout = recorder.outbox.timeout if timeout is None else timeout
        self.future: Future[Ack] = Future()
        self.future.set_running_or_notify_cancel()  # So that a cancelled task cannot cancel it.
        entry.waiter = self.future

    def ack(self) -> Ack:
        """Stop waiting. Return the ack, or raise."""
        outbox = self._recorder.outbox
        if outbox.give_up(self._entry):
            self._recorder.advance(self._place, self._record_id)
            raise outbox.timed_out([self._record_id], self.timeout)
        ack = self.future.result()
        self._recorder.advance(self._place, self._record_id)
        return ack


@cache
def _prepare_schemas() -> None:
    """Each is built when it is first used, which would take a call past a millisecond."""
    ids = {"agent_id": "agent", "session_id": "cycle"}
    Spooled.of(ids | {"behavior": "Other"} | mark(marks.CALL_BEGAN))
    Spooled.of(ids | {"behavior": "ToolCalling"} | tool_fields("tool", "", ""))
