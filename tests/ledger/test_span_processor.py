"""The span processor holds spans through outages and kills."""

import socket

import pytest
from ledger.spans import raw_spans, steps_of
from ledger.support import files_holding, python, run, serving
from opentelemetry.sdk.trace import TracerProvider

from tracekeep.errors import InvalidInputError
from tracekeep.ledger import Ledger, SpanProcessor, instrument

AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "ada"}
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.agent.name": "ada", "output.value": "lilac heron"}


def run_agent(ledger):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SpanProcessor(ledger))
    tracer = provider.get_tracer("test")
    with tracer.start_as_current_span("run", attributes=AGENT):
        tracer.start_span("chat", attributes=CHAT).end()
    return provider


def behaviors(ledger):
    return [step["behavior"] for step in steps_of(ledger, "ada")]


def test_a_flush_stores_the_cycle(ledger):
    provider = run_agent(ledger)
    assert provider.force_flush()
    assert behaviors(ledger) == ["Observing", "Thinking", "Acting"]
    provider.shutdown()


def test_an_outage_loses_nothing(data, admin, tmp_path):
    api_key, spool = admin.owners.add("ops")[1], tmp_path / "spool"
    with socket.socket() as reserved:  # Bound but not listening, so it refuses.
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        with Ledger(f"http://127.0.0.1:{port}", api_key=api_key, spool=spool) as ledger:
            provider = run_agent(ledger)
            assert not provider.force_flush()
            provider.shutdown()
    assert files_holding(spool, "lilac heron")
    run("--data", spool, "forget", "--secret", "--yes", stdin="lilac heron")
    assert not files_holding(spool, "lilac heron")
    with serving(data, port=port) as (_, url), Ledger(url, api_key=api_key, spool=spool) as ledger:
        assert ledger.pending().spooled_span_files == 0
        assert behaviors(ledger) == ["Observing", "Thinking", "Acting"]


@pytest.mark.parametrize("ending", ["processor.force_flush(); os._exit(0)", "pass"])
def test_a_process_that_ends_inside_a_run(local, data, ending):
    code = f"""
import os, sys
from opentelemetry import trace
from tracekeep.ledger import Ledger, instrument
processor = instrument(ledger=Ledger(sys.argv[1]))
tracer = trace.get_tracer("test")
run = tracer.start_span("run", attributes={AGENT})
many = {{f"key.{{number}}": number for number in range(300)}}
tracer.start_span("chat", trace.set_span_in_context(run), attributes={CHAT} | many).end()
{ending}
"""
    with python(code, data) as process:
        assert process.wait() == 0
    waiting = {one.trace_id for one in local.spans.waiting()}
    assert len(waiting) == (ending != "pass")
    local.spans.release(traces=waiting)
    assert behaviors(local) == ["Observing", "Thinking"]
    assert len(raw_spans(local, "ada")[0]["attributes"]) == 303
    assert len(local.pending().cycles) == 1


def test_an_unknown_instrumentor_is_named(local):
    with pytest.raises(InvalidInputError, match="no instrumentor is named 'langgraf'"):
        instrument("langgraf", ledger=local)
