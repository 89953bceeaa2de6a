"""Recording the runs that the OpenAI Agents SDK resumes after an approval.

The SDK does not announce a resumed run's trace again, and OpenInference drops every span of a
trace that was not announced. So the approved call and all after it would be lost. Neither library
has a public way to mend that.
"""

import logging
from importlib import import_module
from typing import Any

from tracekeep.ledger.otel.conventions import CONVERSATION

logger = logging.getLogger("tracekeep.ledger")


def follow_resumed_runs(instrumentor: Any) -> None:
    translator = getattr(instrumentor, "_processor", None)
    if hasattr(translator, "_root_spans"):
        import_module("agents").add_trace_processor(_Announcer(translator))
    else:
        logger.warning("this OpenInference may not record runs that resume after an approval")


class _Announcer:
    """A `TracingProcessor` of the SDK. It hears of each event after OpenInference's has."""

    def __init__(self, translator: Any) -> None:
        self._translator = translator
        self._current_trace = import_module("agents").get_current_trace
        self._announced: dict[str, Any] = {}  # Each trace, by the id of its outermost span.

    def on_trace_start(self, trace: Any) -> None:
        """The SDK's own id of a trace outlasts a pause, even into another process."""
        if root := self._translator._root_spans.get(trace.trace_id):
            root.set_attribute(CONVERSATION, trace.trace_id)

    def on_span_start(self, span: Any) -> None:
        is_dropped = span.parent_id is None and span.trace_id not in self._translator._root_spans
        if is_dropped and (trace := self._current_trace()) and trace.trace_id == span.trace_id:
            self._announced[span.span_id] = trace
            self._translator.on_trace_start(trace)
            self.on_trace_start(trace)
            self._translator.on_span_start(span)

    def on_span_end(self, span: Any) -> None:
        if trace := self._announced.pop(span.span_id, None):
            self._translator.on_trace_end(trace)

    def on_trace_end(self, trace: Any) -> None:
        pass

    def force_flush(self) -> None:
        pass

    def shutdown(self, timeout: float | None = None) -> None:
        pass
