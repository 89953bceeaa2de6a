"""A span processor that writes to a `Ledger`, and `instrument`, which sets one up.

Ending a span only queues it. One thread masks and spools, and never touches the ledger. Another
sends what is spooled, and may hang without harm.
"""

import logging
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from importlib.metadata import entry_points
from typing import TYPE_CHECKING

from tracekeep.errors import InvalidInputError, TracekeepError, lacking_extra
from tracekeep.ledger.client.backend import TIMEOUT, single_attempt
from tracekeep.ledger.client.ledger import Ledger
from tracekeep.ledger.otel.masking import SpanMasker
from tracekeep.ledger.otel.sdk_spans import span_of
from tracekeep.ledger.otel.span import Batch, Span

try:
    from opentelemetry import trace
    from opentelemetry.sdk import trace as sdk
except ImportError as error:
    raise lacking_extra("otlp", "recording spans in Python") from error

if TYPE_CHECKING:
    from opentelemetry.context import Context

logger = logging.getLogger("tracekeep.ledger")

# In seconds.
_TICK = 0.05
_PAUSE = 1.0
_MOST_OPEN_TRACES = 100_000
# The SDK drops all but 128, and OpenInference spends several on each message of a prompt.
_MOST_ATTRIBUTES = 100_000
_ATTRIBUTE_LIMITS = ("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "OTEL_ATTRIBUTE_COUNT_LIMIT")


class SpanProcessor(sdk.SpanProcessor):
    """Give it to a `TracerProvider`'s `add_span_processor`."""

    def __init__(self, ledger: Ledger | None = None) -> None:
        self.ledger = ledger or Ledger()
        self._inlet = self.ledger.spans
        self._reset()
        _processors.add(self)
        self._start()  # An earlier process may have left spans behind.

    def _reset(self) -> None:
        self._ended: deque[sdk.ReadableSpan] = deque()
        self._unspooled: deque[list[Span]] = deque()  # Only if the spool cannot be written.
        self._open_traces: dict[int, None] = {}  # Begun here, and their root has not ended.
        self._masker = SpanMasker()
        self._spooling, self._sending = threading.Lock(), threading.Lock()
        self._starting = threading.Lock()
        self._has_news = threading.Event()
        self._is_started = self._is_stopped = self._is_failing = False

    def on_start(self, span: sdk.Span, parent_context: "Context | None" = None) -> None:
        if span.parent is None and len(self._open_traces) < _MOST_OPEN_TRACES:
            self._open_traces[span.get_span_context().trace_id] = None

    def on_end(self, span: sdk.ReadableSpan) -> None:
        self._ended.append(span)
        if span.parent is None and span.context:
            self._open_traces.pop(span.context.trace_id, None)
        if not self._is_started:
            self._start()
        if self._is_stopped:  # No thread is left to keep it.
            self._spool()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Return whether the ledger has every span that has ended. If not, they are spooled."""
        return self._finish(timeout_millis / 1000, partial(self._inlet.release, grace=0))

    def shutdown(self) -> None:
        if not self._is_stopped:
            self._is_stopped = True
            cut_short = {f"{key:032x}" for key in list(self._open_traces)}
            release = partial(self._inlet.release, grace=0, traces=cut_short)
            if not self._finish(TIMEOUT, release):
                logger.warning("spans stay spooled until this ledger is instrumented again")

    def _finish(self, seconds: float, release: Callable[[], None]) -> bool:
        self._spool()
        outcome: list[bool] = []
        sender = threading.Thread(target=lambda: outcome.append(self._send(release)), daemon=True)
        try:
            sender.start()
        except RuntimeError:  # The interpreter is ending. A request still has its own timeout.
            sender.run()
        else:
            sender.join(seconds)
        return any(outcome)

    def _start(self) -> None:
        with self._starting:
            if not self._is_started:
                self._is_started = True
                self._has_news.set()
                for work in (self._keep_spooling, self._keep_sending):
                    threading.Thread(target=work, name="tracekeep spans", daemon=True).start()

    def _keep_spooling(self) -> None:
        while not self._is_stopped:
            self._spool()
            time.sleep(_TICK)

    def _keep_sending(self) -> None:
        while not self._is_stopped:
            self._has_news.wait(_PAUSE)
            self._has_news.clear()
            if not self._is_stopped and not self._send(self._inlet.release):
                time.sleep(_PAUSE)

    def _spool(self) -> None:
        with self._spooling:
            batch = Batch()
            for _ in range(len(self._ended)):
                try:
                    batch.add(span_of(self._ended.popleft()))
                except Exception:
                    logger.exception("a span is not recorded, because it cannot be read")
            if not (batch.spans or batch.refusals):
                return
            try:
                masked = self._masker.masked(batch.spans)
            except TracekeepError as error:
                logger.error("%s", error)
                return
            for reason in batch.refusals + masked.refusals:
                logger.error("a span is not recorded: %s", reason)
            try:
                self._inlet.spool(masked.spans)
            except OSError as error:
                logger.error("spans wait in memory, since the spool cannot be written: %s", error)
                self._unspooled.append(masked.spans)
            self._has_news.set()

    def _send(self, release: Callable[[], None]) -> bool:
        single_attempt.set(True)
        if not self._sending.acquire(timeout=TIMEOUT):
            return False
        try:
            self._inlet.flush()
            while self._unspooled:
                self._inlet.send(self._unspooled[0])
                self._unspooled.popleft()
            release()
            self._is_failing = False
        except Exception as error:
            if not self._is_failing:
                logger.warning("spans are not recorded yet: %s", error)
            self._is_failing = True
        finally:
            self._sending.release()
        return not self._is_failing


def instrument(*instrumentors: str, ledger: Ledger | None = None) -> SpanProcessor:
    """Record the spans of the global `TracerProvider`, which is made if there is none.

    `instrumentors` are installed ones to switch on, such as `langchain` or `openai_agents`.
    """
    installed = entry_points(group="opentelemetry_instrumentor")
    for name in instrumentors:
        if name not in installed.names:
            names = ", ".join(sorted(installed.names)) or "none"
            raise InvalidInputError(
                f"no instrumentor is named {name!r} (installed: {names}); OpenInference's come "
                "in packages named openinference-instrumentation-NAME"
            )
    if not isinstance(trace.get_tracer_provider(), sdk.TracerProvider):
        is_limited = any(name in os.environ for name in _ATTRIBUTE_LIMITS)
        limits = sdk.SpanLimits(max_span_attributes=None if is_limited else _MOST_ATTRIBUTES)
        trace.set_tracer_provider(sdk.TracerProvider(span_limits=limits))
    provider = trace.get_tracer_provider()
    if not isinstance(provider, sdk.TracerProvider):
        raise InvalidInputError(
            f"the global tracer provider is a {type(provider).__name__}; give it a "
            "tracekeep.ledger.SpanProcessor in its own way"
        )
    provider.add_span_processor(processor := SpanProcessor(ledger))
    for name in instrumentors:
        (instrumentor := installed[name].load()()).instrument(tracer_provider=provider)
        if name == "openai_agents":
            from tracekeep.ledger.otel.resumed_runs import follow_resumed_runs

            follow_resumed_runs(instrumentor)
    return processor


def _after_fork() -> None:
    for processor in _processors:
        processor._reset()


_processors: "weakref.WeakSet[SpanProcessor]" = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
