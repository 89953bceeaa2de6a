"""OTLP in, decision cycles out: whatever the encoding, the order and the lateness."""

import gzip
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from builders.otlp import Trace, as_json, as_protobuf, forecast, pairs, request, says
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from ledger.spans import FORECAST, graph, raw_spans, steps_of
from ledger.support import HOUR, clock_off_by, files_holding, run, serving, thought
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tracekeep.ledger import Ledger, LedgerAdmin, verify
from tracekeep.ledger.otel.otlp_json import read_request

JSON, PROTOBUF = "application/json", "application/x-protobuf"
PASSWORD = "Zq7" + "rT2mKx9vLp4w"


def post(http, body, media_type=JSON, **headers):
    return http.post("/v1/traces", content=body, headers={"content-type": media_type, **headers})


def of(http):
    return Ledger(str(http.base_url), api_key=http.headers["x-api-key"])


def send(ledger, spans):
    """As an exporter does: more may follow."""
    ledger.spans.send(read_request(as_json(spans)).spans)


def losses(ledger, agent="ada"):
    (cycle,) = ledger.score(agent).cycles
    return {loss.check for loss in cycle.losses}


UNSTATED = {"alternatives", "confidence", "reflected"}


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(("media_type", "encode"), [(JSON, as_json), (PROTOBUF, as_protobuf)])
def test_a_request_becomes_a_cycle_once(http, media_type, encode, packed):
    trace = forecast()
    body = gzip.compress(encode(trace.spans)) if packed else encode(trace.spans)
    answer = post(http, body, media_type, **{"content-encoding": "gzip"} if packed else {})
    assert (answer.status_code, answer.headers["content-type"]) == (200, media_type)
    assert answer.content in (b"", b"{}")
    assert post(http, as_json(trace.spans)).json() == {}
    with of(http) as ledger:
        assert graph(ledger, "ada") == FORECAST
        assert len(raw_spans(ledger, "ada")) == 5
        assert {step["session_id"] for step in steps_of(ledger, "ada")} == {trace.id}


def test_both_encodings_keep_the_same_raw_span(ledger):
    values = {
        "n": -(2**63),
        "f": 0.5,
        "no": False,
        "empty": "",
        "zero": 0,
        "list": [1, "a"],
        "map": {"k": "é"},
    }
    for encode in (as_json, as_protobuf):
        trace = Trace()
        event = {"name": "cache miss", "timeUnixNano": "7", "attributes": pairs({"k": 1})}
        trace.span("GET /", None, 0, 1, values, kind=2, events=[event], droppedAttributesCount=3)
        ledger.spans.append(encode(trace.spans))
    first, second = (one | {"trace_id": ""} for one in raw_spans(ledger, "shop"))
    assert first == second
    assert (first["attributes"], first["dropped_attributes_count"]) == (values, 3)
    assert first["events"] == [{"name": "cache miss", "time_unix_nano": 7, "attributes": {"k": 1}}]
    assert first["resource"] == {"attributes": {"service.name": "shop"}}


def test_a_bad_span_fails_alone(http):
    spans = forecast().spans
    bad = [spans[1] | {"traceId": "0" * 32}, spans[1] | {"spanId": "abcd"}]
    answer = ExportTraceServiceResponse.FromString(
        post(http, as_protobuf(bad + spans), PROTOBUF).content
    )
    assert answer.partial_success.rejected_spans == 2
    assert "trace id" in answer.partial_success.error_message
    bad += [spans[1] | {"startTimeUnixNano": "soon"}, spans[1] | {"endTimeUnixNano": 2**70}, 7]
    assert post(http, as_json(bad + spans)).json()["partialSuccess"]["rejectedSpans"] == "5"
    with of(http) as ledger:
        assert graph(ledger, "ada") == FORECAST


def test_refusals_have_the_protocols_codes(http):
    body, packed = as_json(forecast().spans), {"content-encoding": "gzip"}
    answers = [
        post(http, body, **{"x-api-key": "wrong"}),
        post(http, body, "text/plain"),
        post(http, body, **{"content-encoding": "br"}),
        post(http, body[:-9]),
        post(http, gzip.compress(body)[:-9], **packed),
        post(http, gzip.compress(b" " * (65 << 20), 1), **packed),
    ]
    assert [one.status_code for one in answers] == [401, 415, 415, 400, 400, 413]
    assert all(one.json()["message"] for one in answers)
    refused = post(http, b"\n\xff\xff", PROTOBUF)
    (message,) = UnknownFieldSet(Empty.FromString(refused.content))
    assert (refused.status_code, message.field_number) == (400, 2)
    assert message.data.startswith(b"not an OTLP request")
    assert [post(http, b"", PROTOBUF).status_code, post(http, b"{}").status_code] == [200, 200]


@pytest.mark.parametrize("seed", range(12))
def test_any_order_with_repeats_loses_nothing(local, seed):
    """In odd runs each span comes after its trace was written."""
    chance, trace = random.Random(seed), forecast()
    spans = trace.spans + chance.sample(trace.spans, 2)
    chance.shuffle(spans)
    for span in spans:
        send(local, [span])
        if seed % 2:
            local.spans.release(traces={trace.id})
    local.spans.release(grace=0)
    (agent,) = (one.name for one in local.agents())
    assert len(raw_spans(local, agent)) == 5 and not local.spans.waiting()
    steps = steps_of(local, agent)
    behaviors = [step["behavior"] for step in steps]
    assert (behaviors.count("Thinking"), behaviors.count("ToolCalling")) == (2, 2)
    last = [step for step in steps if step["behavior"] == "Acting"][-1]
    results = {one.value.get("output_payload") for one in local.why(last["record_id"]).data}
    assert results >= {"drizzle in Bergen", "drizzle in Oslo"}
    assert losses(local, agent) == UNSTATED
    assert verify(local.proof(agent=agent, session_id=trace.id), local.key()).complete
    assert agent == "ada" or seed % 2


def test_late_spans_add_no_second_answer_or_tokens(local, data):
    root, *children = forecast().spans
    for span in (root, *children[::-1]):
        local.spans.append(as_json([span]))
    run("--data", data, "sync")
    answers = run(
        "--data",
        data,
        "sql",
        "SELECT count(*) AS n FROM items WHERE role = 'agent.final_answer'",
        "--json",
    )
    assert json.loads(answers.stdout)["rows"] == [{"n": 1}]
    assert json.loads(run("--data", data, "usage", "--json").stdout)["total"]["input"] == 200


def test_waiting_spans_outlast_a_kill_and_a_backup(data, tmp_path):
    root, *children = forecast().spans
    with LedgerAdmin(data) as admin:
        api_key = admin.owners.add("ops")[1]
    with serving(data) as (_, url), Ledger(url, api_key=api_key) as ledger:
        send(ledger, children)
        assert [one.spans for one in ledger.pending().traces] == [4]
    assert root["traceId"] in run("ledger", "pending", "--data", data).output
    run("--data", data, "backup", tmp_path / "copy")
    with Ledger(tmp_path / "copy") as copy:
        assert [one.spans for one in copy.spans.waiting()] == [4]
    with Ledger(data, owner="ops") as ledger:
        send(ledger, [root])
        assert graph(ledger, "ada") == FORECAST


def test_a_trace_whose_root_never_comes_is_written_as_unfinished(local):
    send(local, forecast().spans[1:])
    assert local.pending().traces and not local.agents()
    with clock_off_by(HOUR):
        pending = local.pending()
    assert [one.agent for one in pending.cycles] == ["shop"] and not pending.traces
    assert graph(local, "shop") == {k: v for k, v in FORECAST.items() if k != "Acting"}


def test_the_server_writes_what_has_waited_long_enough(http):
    trace = Trace()
    trace.agent("ada", None, 0, 1)
    post(http, as_json(trace.spans))
    deadline = time.monotonic() + 60
    while http.get("/v1/spans/waiting").json()["traces"] and time.monotonic() < deadline:
        time.sleep(0.2)
    with of(http) as ledger:
        assert graph(ledger, "ada") == {"Observing": [], "Acting": ["Observing"]}


def test_owners_with_one_trace_id_stay_apart(connect):
    first, second, (root, *children) = connect(), connect(), forecast().spans
    post(first, as_json(children))
    assert second.get("/v1/spans/waiting").json() == {"traces": []}
    second.post("/v1/spans/release", json={"trace_ids": [root["traceId"]]})
    with of(second) as other, of(first) as ledger:
        other.spans.append(as_json([root]))
        assert len(raw_spans(other, "ada")) == 1
        assert [one.spans for one in ledger.spans.waiting()] == [4]


def test_requests_side_by_side(http):
    spans = [span for _ in range(6) for span in forecast().spans] * 2
    random.Random(1).shuffle(spans)
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda span: post(http, as_json([span])).status_code, spans)) == {200}
    with of(http) as ledger:
        ledger.spans.release(traces={span["traceId"] for span in spans})
        assert len(raw_spans(ledger, "ada")) == 30


def test_secrets_are_masked_before_they_are_held(local, data):
    trace = Trace()
    root = trace.agent("ada", None, 0, 9, answer=f"I used {PASSWORD}")
    trace.tool(root, 1, 2, "Oslo", {"town": "Oslo", "password": PASSWORD}, f"hello {PASSWORD}")
    trace.span(
        "query",
        root,
        3,
        4,
        {"db.password": PASSWORD[::-1]},
        status={"code": 2, "message": PASSWORD},
    )
    local.spans.append(as_json(trace.spans[1:]) + b"\n" + as_json([root]))
    assert not files_holding(data, PASSWORD) and not files_holding(data, PASSWORD[::-1])
    assert graph(local, "ada")["Oslo"] == ["Observing"]


def test_what_was_erased_does_not_come_back(local, data):
    trace = forecast()
    local.spans.append(as_json(trace.spans))
    run("--data", data, "forget", f"ada/{trace.id}", "--yes")
    local.spans.append(as_json(trace.spans))
    assert not files_holding(data, "drizzle")
    local.spans.append(as_json([trace.tool(trace.spans[0], 7, 8, "Bodø", result="sleet")]))
    assert "sleet" in str([raw_spans(local, one.name) for one in local.agents()])


def test_subagents_and_agents_side_by_side(local):
    trace = Trace()
    web = trace.span("POST /trip", None, 0, 99)
    planner = trace.agent("planner", web, 1, 50)
    trace.chat(planner, 2, 3, calls=["Oslo"])
    helper = trace.agent("helper", trace.tool(planner, 4, 20, "Oslo"), 5, 19)
    trace.chat(helper, 6, 7, "wet")
    trace.chat(planner, 21, 22, "An umbrella", heard=["Oslo"])
    trace.chat(trace.agent("critic", web, 51, 60), 52, 53, "Fine")
    send(local, trace.spans)
    assert graph(local, "planner") == {
        "Observing": [],
        "Thinking": ["Observing"],
        "Thinking'": ["Thinking"],
        "Delegating": ["Thinking", "Thinking'"],
        "Oslo": ["Delegating", "Thinking"],
        "Thinking''": ["Oslo"],
        "Acting": ["Thinking''"],
    }
    assert list(graph(local, "critic")) == ["Observing", "Thinking", "Acting"]


@pytest.mark.parametrize("callee_first", [False, True])
def test_an_agent_in_another_process_has_its_own_cycle(local, callee_first):
    trace = forecast()
    root, *children = trace.spans
    callee = trace.agent("bo", children[1], 3.1, 3.9, flags=0x300)
    theirs = [trace.chat(callee, 3.2, 3.3, "wet"), callee]
    for spans in (theirs, children, [root]) if callee_first else (children, theirs, [root]):
        send(local, spans)
        local.spans.release(grace=0)
    assert graph(local, "ada") == FORECAST
    assert list(graph(local, "bo")) == ["Observing", "Thinking", "Acting"]
    assert not local.pending().cycles


def test_many_parallel_calls_all_feed_the_answer(local):
    send(local, forecast(towns=[f"town {number}" for number in range(70)]).spans)
    answer = local.why(steps_of(local, "ada")[-1]["record_id"])
    assert sum(one.behavior == "ToolCalling" for one in answer.data) == 70


def test_without_call_ids_a_fan_follows_the_fan_before_it(local):
    trace = Trace()
    root = trace.agent("ada", None, 0, 9)
    for number in range(80):
        trace.tool(root, 1 + number % 2 * 2, 2 + number % 2 * 2, str(number))
    local.spans.append(as_json(trace.spans))
    *_, call, acting = steps_of(local, "ada")
    for step, calls in ((call, 41), (acting, 80)):
        assert (
            sum(one.behavior == "ToolCalling" for one in local.why(step["record_id"]).data) == calls
        )


def test_call_ids_that_repeat_and_a_call_with_two_spans(local):
    trace = Trace()
    root = trace.agent("ada", None, 0, 99)
    for at, town in ((10, "Bergen"), (20, "Oslo")):
        turn = trace.chat(root, at, at + 3, calls=["0"], heard=["0"] * (at > 10))
        trace.chat(turn, at + 1, at + 2)
        trace.tool(root, at + 4, at + 5, "0", {"town": town})
    send(local, trace.spans)
    fed_by = graph(local, "ada")
    assert [fed_by[name] for name in ("Thinking'", "Oslo", "Acting")] == [
        ["Bergen"],
        ["Thinking'"],
        ["Oslo"],
    ]
    assert len(fed_by) == 6


@pytest.mark.parametrize("between", [0, 1, 2])
def test_tokens_count_once_inside_a_frameworks_span_that_has_none(local, between):
    trace = Trace()
    around = trace.span("llm", trace.agent("ada", None, 0, 9), 1, 5, {"gen_ai.request.model": "m"})
    for _ in range(between):
        around = trace.span("retry", around, 1, 5)
    trace.chat(around, 2, 3)
    send(local, trace.spans)
    _, thinking, _ = steps_of(local, "ada")
    assert thinking["model_invocation"]["tokens_in"] == 100


def test_half_an_emoji_in_a_message_leaves_the_others_readable(local):
    trace = Trace()
    trace.chat(trace.agent("ada", None, 0, 9), 1, 2, "☔ 🌧 \ud83c", ["Oslo"])
    send(local, trace.spans)
    said = local.value(steps_of(local, "ada")[1]["output_payload"])
    assert (said["text"], said["tool_calls"][0]["id"]) == ("☔ 🌧 \\ud83c", "Oslo")


def test_parts_in_a_providers_own_form(local):
    parts = [{"type": "thinking", "thinking": "clouds"}, {"type": "output_text", "text": "rain"}]
    trace = Trace()
    trace.chat(None, 1, 2, more={"gen_ai.output.messages": json.dumps([{"content": parts}])})
    send(local, trace.spans)
    _, thinking, _ = steps_of(local, "shop")
    assert local.value(thinking["model_invocation"]["internal_reasoning"]) == "clouds"
    assert local.value(thinking["output_payload"]) == "rain"


@pytest.mark.parametrize(
    ("raised", "outcome", "status"),
    [
        ("ValueError", "failure", "failed"),
        ("httpx.ReadTimeout", "timeout", "failed"),
        ("langgraph.errors.GraphInterrupt", "escalated", "pending"),
    ],
)
def test_errors_and_pauses(local, raised, outcome, status):
    trace = Trace()
    event = {
        "name": "exception",
        "attributes": pairs({"exception.type": raised, "exception.message": "no"}),
    }
    ending = {"status": {"code": "STATUS_CODE_ERROR"}, "events": [event]}
    trace.tool(trace.agent("ada", None, 0, 9, **ending), 1, 2, "Oslo", **ending)
    local.spans.append(as_json(trace.spans))
    _, call, acting = steps_of(local, "ada")
    assert (call["outcome"], acting["outcome"], acting["execution_status"]) == (
        outcome,
        outcome,
        status,
    )


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "gen_ai.operation.name": "chat",
            "gen_ai.response.model": "m",
            "gen_ai.usage.input_tokens": 9,
            "gen_ai.usage.cache_write.input_tokens": 4,
            "gen_ai.usage.cost": 0.25,
            "gen_ai.input.messages": json.loads(says("user", "why?")),
            "gen_ai.output.messages": says("assistant", "because"),
        },
        {
            "gen_ai.request.model": "m",
            "gen_ai.usage.prompt_tokens": "9",
            "gen_ai.usage.cache_creation.input_tokens": 4,
            "operation.cost": 0.25,
            "gen_ai.prompt.0.content": "why?",
            "gen_ai.completion.0.content": "because",
        },
        {
            "openinference.span.kind": "LLM",
            "llm.model_name": "m",
            "llm.token_count.prompt": 9,
            "llm.token_count.prompt_details.cache_write": 4,
            "llm.cost.total": 0.25,
            "llm.input_messages.10.message.role": "user",
            "llm.input_messages.10.message.contents.0.message_content.text": "why?",
            "llm.input_messages.9.message.role": "assistant",
            "llm.output_messages.0.message.content": "because",
        },
    ],
)
def test_a_lone_model_call_in_each_convention(local, attributes):
    trace = Trace()
    send(local, [trace.span("call", None, 0, 1, attributes)])
    observing, thinking, acting = steps_of(local, "shop")
    counted = {"model_name": "m", "tokens_in": 9, "cache_creation_tokens": 4, "cost_usd": 0.25}
    assert thinking["model_invocation"] == {"provider": "unknown", **counted}
    texts = [local.value(thinking[name]) for name in ("prompt", "output_payload")]
    assert (
        texts == [observing["trigger_description"], acting["action_summary"]] == ["why?", "because"]
    )


def test_odd_attributes_and_trees_are_kept_and_read(local, caplog):
    chance, sent = random.Random(3), 0
    odd = [
        "",
        " ",
        "\0",
        "[",
        "[1]",
        '[{"parts": [1, {"type": []}], "tool_calls": [2], "role": {}}]',
        "\ud83d",
        "x" * 3000,
    ]
    odd += [
        -1,
        2**62,
        1e300,
        True,
        [],
        [[]],
        {"messages": 1},
        '{"messages": [[]]}',
        '{"type": "tool", "data": 1}',
    ]
    names = "agent.name request.model usage.input_tokens input.messages output.messages tool.name tool.call.id tool.call.result response.finish_reasons prompt.0.content prompt.0"
    names = [f"gen_ai.{name}" for name in names.split()] + [
        "input.value",
        "output.value",
        "error.type",
        "llm.cost.total",
    ]
    for _ in range(150):
        trace = Trace()
        for _ in range(chance.randint(1, 6)):
            attributes = {name: chance.choice(odd) for name in chance.sample(names, 6)}
            attributes["openinference.span.kind"] = chance.choice(
                ["LLM", "TOOL", "AGENT", "CHAIN", "?"]
            )
            parent = chance.choice([None, *({"spanId": f"{n:016x}"} for n in range(1, 7))])
            trace.span(
                chance.choice(odd[:8]),
                parent,
                chance.randint(0, 3),
                chance.randint(0, 3),
                attributes,
            )
        sent += local.spans.append(as_json(trace.spans)).accepted
        assert not local.spans.waiting()
    assert sum(len(raw_spans(local, agent.agent_id)) for agent in local.agents()) == sent > 400
    assert not caplog.records


def test_an_agent_with_a_key(local, data, tmp_path):
    key = local.use_agent_key("ada", tmp_path / "ada.key")
    send(local, forecast().spans)
    assert verify(local.proof(agent="ada"), local.key(), agent_key=key).agent_signed == 12
    with Ledger(data) as keyless:
        send(keyless, forecast().spans)
    assert graph(local, "ada (unsigned)") == FORECAST


def test_origins_in_proofs_and_the_score(local, data, tmp_path):
    send(local, forecast().spans)
    local.append(thought())
    origins = {"instrumented": 12, "self-reported": 1}
    assert (
        verify(local.proof(agent="ada"), local.key()).origins
        == local.score("ada").origins
        == origins
    )
    assert losses(local) == UNSTATED  # The spans are years older than their records.
    local.prove(tmp_path / "proof", agent="ada")
    for command in (
        ["score", "ada", "--data", data],
        ["verify", tmp_path / "proof", "--key", local.key()],
    ):
        assert "1 self-reported, 12 instrumented" in run(*command).output


FILES = {
    "lines": lambda parts: b"\xef\xbb\xbf\r\n" + b"\r\n\r\n".join(map(as_json, parts)),
    "indented": lambda parts: b"".join(
        json.dumps(request(one), indent=2).encode() for one in parts
    ),
    "binary": lambda parts: b"".join(map(as_protobuf, parts)),
    "framed": lambda parts: b"".join(len(one).to_bytes(4) + one for one in map(as_protobuf, parts)),
    "gzip": lambda parts: gzip.compress(b"\n".join(map(as_json, parts))),
    "binary gzip": lambda parts: gzip.compress(b"".join(map(as_protobuf, parts))),
}


@pytest.mark.parametrize("form", FILES)
def test_append_takes_a_file(local, data, form):
    root, *children = forecast().spans
    content = FILES[form]([children, [root]])
    assert (
        "Would take 5 spans"
        in run("ledger", "append", "--data", data, "--dry-run", stdin=content).output
    )
    assert not local.agents()
    assert "Took 5 spans" in run("ledger", "append", "--data", data, stdin=content).output
    assert graph(local, "ada") == FORECAST


def test_a_bad_line_of_a_file_fails_alone(local, data):
    content = b"\n".join(
        [as_json(forecast().spans), b'{"resourceSpans": [', as_json(forecast("bo").spans)]
    )
    assert (
        "line 2: not an OTLP"
        in run("ledger", "append", "--data", data, stdin=content, status=1).output
    )
    assert graph(local, "ada") == graph(local, "bo") == FORECAST
