"""Recording one call of a tool. Nothing here waits for the ledger, or raises."""

import inspect
import os
import time
import weakref
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from traceback import format_exception_only
from typing import Any, NamedTuple

from msgspec import Raw

from tracekeep.ledger.client.arguments import Arguments, frozen
from tracekeep.ledger.client.blocks import current_block
from tracekeep.ledger.client.cycle import Cycle
from tracekeep.ledger.client.endings import Pauses, ending_fields
from tracekeep.ledger.client.masking import NOT_MASKED_YET
from tracekeep.ledger.client.outbox import Entry
from tracekeep.ledger.client.recorder import Captured, Place, Strand, logger
from tracekeep.ledger.client.steps import tool_fields
from tracekeep.ledger.errors import TooLargeError
from tracekeep.ledger.records import limits, marks
from tracekeep.ledger.records.content import Content, Fields, encode_json
from tracekeep.ledger.records.ids import new_id


class Settings(NamedTuple):
    name: str
    arguments: Arguments
    reveal: Collection[str]
    pauses: Pauses


class Call:
    """The sign that it began is spooled at once, and is dropped when its end is.

    That sign goes to the ledger only if the process dies first, if the cycle closes first, or if
    steps are recorded inside the call, whose parent it then is.
    """

    def __init__(self, tool: Settings, cycle: Cycle, args: tuple[Any, ...], kwargs: Fields) -> None:
        self._tool, self._cycle, self._recorder = tool, cycle, cycle.recorder
        self._block, self._process = current_block(), os.getpid()
        self._record_id, self._arguments = new_id(), Raw(b"null")
        self._began: Entry | None = None
        self._is_announced = False
        self._unstarted: weakref.finalize[Any, Any] | None = None
        self._yielded: list[Any] | None = None
        self._yielded_bytes = self._not_kept = 0
        began_id = new_id()
        self._strand = Strand(began_id, {began_id: None}, self._announce)
        self._place = Place(self._strand, [])
        with self._logging_errors():
            # Taken now: the function may change its arguments, and other calls may end first.
            self._place = self._recorder.place()
            self._draft = self._recorder.draft(
                "Other", self._place, {"record_id": began_id, "record_phase": "pre_execution"}
            )
            arguments, omitted = tool.arguments.of_call(args, kwargs)
            for value in omitted:
                cycle.masker.omitted.add(value)
            self._arguments = Raw(encode_json(arguments))
            self._began = self._recorder.write_captured(self._draft, self._beginning())
            self._recorder.running.add(self._strand)
        self._started = time.perf_counter()

    def inside(self) -> AbstractContextManager[None]:
        if self._unstarted:
            self._unstarted.detach()
        return self._recorder.inside(self._strand)

    def end_if_never_started(self, relay: object, original: object) -> None:
        """A coroutine or generator that is closed, cancelled or dropped early runs no code."""

        def abandon() -> None:
            if inspect.iscoroutine(original):
                original.close()  # The relay gives the warning, if nobody awaited that.
            self.end(None, GeneratorExit())

        self._unstarted = weakref.finalize(relay, abandon)

    def as_generator(self) -> None:
        self._yielded = []

    def note_yield(self, item: Any) -> None:
        assert self._yielded is not None
        if self._yielded_bytes > limits.CONTENT_BYTES // 2:  # A stream may have no end.
            self._not_kept += 1
        else:
            self._yielded.append(frozen(item))
            self._yielded_bytes += len(self._yielded[-1]) + 64

    def end(self, result: Any, error: BaseException | None) -> None:
        duration_ms = round((time.perf_counter() - self._started) * 1000)
        recorder, place = self._recorder, self._place
        with self._logging_errors():
            fields = {} if error is None else ending_fields(error, self._tool.pauses)
            if isinstance(error, self._tool.pauses):  # It may go on to end the block.
                (self._block or self._cycle).pauses.add(type(error))
            fields |= {"record_id": self._record_id, "executor": "det", "duration_ms": duration_ms}
            output = self._output(result, error)
            with recorder.outbox.lock:
                self._strand.merged_into = place.strand
                recorder.running.discard(self._strand)
                if self._is_announced:
                    fields["upstream_record_id"] = recorder.joined(list(self._strand.ends))
                    place.ends = [*place.ends, *self._strand.ends]
            is_dropped = not self._is_announced and self._process == os.getpid()
            draft = recorder.draft(
                "ToolCalling", place, tool_fields(self._tool.name, None, None) | fields
            )
            ending = self._ending(output, is_error=error is not None)
            dropped = self._began if is_dropped else None
            recorder.outbox.queue(recorder.write_captured(draft, ending, replacing=dropped))
            recorder.advance(place, self._record_id)
            recorder.close_again()

    def _announce(self) -> None:
        if not self._is_announced:
            self._is_announced = True
            began = self._began
            if began is None or self._process != os.getpid():  # A fork has a spool of its own.
                blank = self._recorder.spooled(self._draft | self._began_fields(None))
                began = self._recorder.outbox.write(blank)
            self._recorder.outbox.queue(began)

    def _began_fields(self, arguments: Any) -> Fields:
        data = {"tool": self._tool.name, "call": self._record_id, "arguments": arguments}
        return marks.mark(marks.CALL_BEGAN, data)

    def _beginning(self) -> Captured:
        masker, fits = self._cycle.masker, len(self._arguments) < limits.RECORD_BYTES // 2
        arguments = self._arguments if fits else None

        def masked(hurry: bool) -> Fields:
            (given,) = masker.masked(arguments, reveal=self._tool.reveal, hurry=hurry)
            return self._began_fields(given)

        return Captured(masked, self._began_fields(NOT_MASKED_YET), masker.is_quick(arguments))

    def _ending(self, output: Any, *, is_error: bool) -> Captured:
        masker = self._cycle.masker

        def masked(hurry: bool) -> Fields:
            payloads = _storable(self._arguments), _storable(output)
            given, result = masker.masked(*payloads, reveal=self._tool.reveal, hurry=hurry)
            if is_error and isinstance(result, str):
                masker.note_error(output, result)
            elif is_error and isinstance(result, Raw):
                masker.note_error(bytes(output).decode(), bytes(result).decode())
            if self._block:  # An exception goes on to the block that the call was made in.
                self._block.masker.learn_from(masker)
            return {"input_payload": given, "output_payload": result}

        blank = dict.fromkeys(("input_payload", "output_payload"), NOT_MASKED_YET)
        return Captured(masked, blank, masker.is_quick(self._arguments, output), is_error)

    def _output(self, result: Any, error: BaseException | None) -> Any:
        raised = None if error is None else "".join(format_exception_only(error)).strip()
        if self._yielded is None:
            output = result if raised is None else raised
            return output if isinstance(output, str | bytes) else frozen(output)
        more = {
            "returned": None if result is None else frozen(result),
            "raised": None
            if raised is None or isinstance(error, GeneratorExit)
            else frozen(raised),
            "more_not_stored": self._not_kept or None,
        }
        more = {name: value for name, value in more.items() if value is not None}
        return frozen({"yielded": self._yielded, **more} if more else self._yielded)

    @contextmanager
    def _logging_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            logger.exception("a call of %s could not be recorded in full", self._tool.name)


def _storable(value: Any) -> Any:
    """A payload past the limit must not take the record of its call with it."""
    try:
        Content.of(value)
    except TooLargeError as error:
        logger.error("a call is recorded without a payload: %s", error)
        return {"not_stored": str(error)}
    return value
