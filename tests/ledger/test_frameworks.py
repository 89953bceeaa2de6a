"""Real frameworks on fake models, and real exporters, end up in `search`, `usage` and `why`."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from ledger.spans import FORECAST, graph, steps_of
from ledger.support import installed, run

from tracekeep.ledger import Ledger, verify

SCRIPTS = Path(__file__).with_name("frameworks")


def launch(command, home, **settings):
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    environment = {**kept, "HOME": str(home), **settings}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")


def python():
    return installed("frameworks/installed").with_name("bin") / "python"


def check_cycle(ledger):
    assert [agent.name for agent in ledger.agents()] == ["forecaster"]
    assert graph(ledger, "forecaster") == FORECAST
    observing, *_, acting = steps_of(ledger, "forecaster")
    assert ledger.value(observing["trigger_payload"]) == "What should I pack?"
    answer = ledger.why(acting["record_id"])
    outputs = {
        one.value["output_payload"]
        for one in answer.data
        if one.field == "" and one.behavior == "ToolCalling"
    }
    assert outputs == {"drizzle in Bergen", "drizzle in Oslo"}
    assert [one.value["action_summary"] for one in answer.commitments] == ["Take an umbrella"]
    proof = ledger.proof(agent="forecaster", session_id=acting["session_id"])
    assert verify(proof, ledger.key()).complete


@pytest.mark.parametrize("framework", ["pydantic_ai", "openai_agents", "langgraph"])
def test_a_framework_through_the_processor(framework, data, local, tmp_path):
    launch([python(), SCRIPTS / f"with_{framework}.py"], tmp_path, TRACEKEEP_DATA=str(data))
    check_cycle(local)
    run("--data", data, "sync")
    assert "forecaster" in run("--data", data, "search", "umbrella").output
    assert "Bergen" in run("--data", data, "search", "drizzle").output
    total = json.loads(run("--data", data, "usage", "--json").stdout)["total"]
    assert (total["calls"], total["input"], total["output"]) == (2, 200, 20)
    assert total["cost_usd"] == pytest.approx(0.0007)


def test_pauses_and_failures_are_no_answers(data, local, tmp_path):
    launch([python(), SCRIPTS / "breaking_off.py"], tmp_path, TRACEKEEP_DATA=str(data))
    endings = {
        one.name: steps_of(local, one.name)[-1]["execution_status"] for one in local.agents()
    }
    assert endings == {"payer": "pending", "gated": "pending", "stranded": "failed"}
    assert steps_of(local, "payer")[-2]["outcome"] == "escalated"


def test_a_resumed_run_is_recorded_and_settles_its_own_pause(data, local, tmp_path):
    launch([python(), SCRIPTS / "resuming.py"], tmp_path, TRACEKEEP_DATA=str(data))
    unanswered = set()
    for agent in ("payer", "gated", "refunder"):
        steps = sorted(steps_of(local, agent), key=lambda step: step["client_ts_utc"])
        actings = [step for step in steps if step["behavior"] == "Acting"]
        assert [one["execution_status"] for one in actings] == ["pending", "pending", "confirmed"]
        unanswered.add(actings[1]["record_id"])
    calls = [step["outcome"] for step in steps if step["behavior"] == "ToolCalling"]
    assert calls == ["escalated", "escalated", "success"]
    assert {one.record_id for one in local.pending().actings} == unanswered


def exporter_settings(server, api_key):
    return {
        "OTEL_EXPORTER_OTLP_ENDPOINT": server.url,
        "OTEL_EXPORTER_OTLP_HEADERS": f"x-api-key={api_key}",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
    }


def test_the_javascript_exporter(server, tmp_path):
    modules, api_key = installed("otel-js/installed").with_name("node_modules"), server.new_key()
    settings = exporter_settings(server, api_key)
    launch(["node", SCRIPTS / "with_js_exporter.cjs"], tmp_path, NODE_PATH=str(modules), **settings)
    with Ledger(server.url, api_key=api_key) as ledger:
        check_cycle(ledger)


def test_the_python_exporter_with_a_request_for_each_span(server, tmp_path):
    code = """
import runpy, sys, tracekeep.ledger
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(OTLPSpanExporter()))
tracekeep.ledger.instrument = lambda: None
runpy.run_path(sys.argv[1])
"""
    api_key = server.new_key()
    command = [python(), "-c", code, SCRIPTS / "with_pydantic_ai.py"]
    launch(command, tmp_path, **exporter_settings(server, api_key))
    with Ledger(server.url, api_key=api_key) as ledger:
        check_cycle(ledger)
