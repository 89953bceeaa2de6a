"""`forget` reaches the spans that still wait for the rest of their trace."""

from builders.otlp import Trace, as_json
from ledger.spans import raw_spans
from ledger.support import files_holding, run

from tracekeep.ledger.client.spool import Line, Spool
from tracekeep.ledger.client.spooled import Spooled
from tracekeep.ledger.otel import otlp_json


def send(ledger, *spans):
    ledger.spans.send(otlp_json.read_request(as_json(spans)).spans)


def test_a_secret_goes_from_spans_that_wait_in_the_ledger_or_the_spool(local, data):
    trace = Trace()
    root = trace.agent("ada", None, 0, 9)
    held, spooled = (trace.tool(root, at, at + 1, "Oslo", result="open sesame") for at in (1, 3))
    send(local, held)
    local.spans.spool(otlp_json.read_request(as_json([spooled])).spans)
    run("--data", data, "forget", "--secret", "--yes", stdin="open sesame")
    local.spans.flush()
    send(local, root)
    local.spans.release(traces=[trace.id])
    assert local.session("ada", trace.id) and not files_holding(data, "open sesame")


def test_a_forgotten_cycle_takes_its_waiting_spans_with_it(local, data):
    forgotten, kept = Trace(), Trace()
    for trace, weather in ((forgotten, "sleet"), (kept, "hail")):
        root = trace.agent("ada", None, 0, 9)
        local.spans.append(as_json([root, trace.chat(root, 1, 2, "Dry")]))
        unsent = trace.span("step", root, 3, 8)
        send(local, trace.tool(unsent, 4, 5, "Oslo", result=weather))
    assert len(local.spans.waiting()) == 2
    run("--data", data, "forget", f"ada/{forgotten.id}", "--yes")
    local.spans.release(traces=[forgotten.id, kept.id])
    assert "hail" in str([raw_spans(local, one.name) for one in local.agents()])
    assert files_holding(data, "sleet") == []


def test_a_forgotten_cycle_does_not_come_back_from_the_spool(local, data):
    trace = Trace()
    root = trace.agent("ada", None, 0, 9)
    local.spans.append(as_json([root, trace.chat(root, 1, 2, "Dry")]))
    late = trace.tool(root, 4, 5, "Oslo", result="sleet")
    local.spans.spool(otlp_json.read_request(as_json([late])).spans)
    left = Spool(data, "", "").new_file()
    step = {"agent_id": "ada", "session_id": trace.id, "behavior": "Other"}
    left.write(Line(1, Spooled.of(step | {"label": "note", "data": {"weather": "sleet"}})))
    left.close()
    run("--data", data, "forget", f"ada/{trace.id}", "--yes")
    assert not local.pending().spooled and files_holding(data, "sleet") == []
