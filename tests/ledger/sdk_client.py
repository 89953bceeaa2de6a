"""Uses a published SDK as its users do. test_sdks.py runs this in the SDK's own environment."""

import json
import sys
from urllib.parse import urlsplit

import reasoning_ledger as sdk
from reasoning_ledger.http import HttpxTransport

endpoint, api_key, version = sys.argv[1:]
OLD = version == "0.3.0"


class Loopback(HttpxTransport):
    """0.3.0 has a host built into two of its calls, so every request is pointed at ours."""

    def request(self, request):
        ours = urlsplit(endpoint)
        url = urlsplit(request["url"])._replace(scheme=ours.scheme, netloc=ours.netloc)
        return super().request({**request, "url": url.geturl()})


def refusal(call, *arguments):
    try:
        call(*arguments)
    except sdk.LedgerError as error:
        return type(error).__name__


def connect(api_key):
    options = {"agent_id": agent_id, "endpoint": endpoint, "http_transport": Loopback()}
    return sdk.LedgerClient(sdk.LedgerClientConfig(api_key=api_key, **options))


def step(behavior, **fields):
    common = {} if OLD else {"executor": "ai", "record_phase": "concurrent"}
    return {"behavior": behavior, "session_id": "match/1", **common, **fields}


named = {"api_key": api_key, "name": "deep field", **({} if OLD else {"endpoint": endpoint})}
agent = sdk.LedgerClient.register_agent(sdk.RegisterAgentOpts(**named), _transport=Loopback())
agent_id = sdk.LedgerClient.resolve_agent_id(sdk.ResolveAgentOpts(**named), _transport=Loopback())
assert agent_id == agent["agent_id"]
client = connect(api_key)

thinking = step("Thinking", prompt="qué?", output_payload="buy", inputs=[{"input_payload": "x"}])
once = thinking | {"record_id": sdk.new_record_id(), "client_ts_utc": 1}
first = client.submit(once)
steps = [
    step(
        "Observing",
        trigger_source="feed",
        trigger_type="cron_trigger",
        trigger_description="tick",
        trigger_payload_summary="",
    ),
    step(
        "ToolCalling",
        tool_meta={"name": "quote"},
        description="ask",
        input_payload={"q": 1},
        output_payload=[2],
        **({"success": True} if OLD else {"outcome": "success"}),
    ),
    step("Planning", goal="win", steps=[{"index": 0, "description": "look"}]),
    thinking | {"upstream_record_id": [sdk.new_record_id()]},
    step(
        "Acting",
        action_type="trade",
        target_system="book",
        action_summary="buy",
        parameters={},
        dry_run=False,
        execution_status="confirmed",
        upstream_record_id=[first["record_id"]],
    ),
    step("Reflecting", inputs=[], output_payload="fine", parent_record_id=first["record_id"]),
    step("Other", label="note", data={"nul": "\0"}),
]
codes = [result.get("code") for result in client.submit_batch(steps)["results"]]
stored = client.get_record(first["record_id"])
if not OLD:
    ruling = {"operator_id": "op", "gate_kind": "trade", "disposition": "approve"}
    writer = {"component": "desk", "credential": "badge"}
    client.new_session("other").submit_attesting({**ruling, "written_by": writer, "effects": "x"})

paged, cursor = [], None
while page := client.get_trace(sdk.GetTraceOpts(before=cursor, limit=3)):
    paged += page["records"]
    if not (cursor := page["next_cursor"]):
        break

report = {
    "prompt": stored["prompt"] if OLD else client.get_content(stored["prompt"]).decode(),
    "duplicate": [first["is_duplicate"], client.submit(once)["is_duplicate"]],
    "codes": codes,
    "session": [record["behavior"] for record in client.get_session("match/1")["records"]],
    "paged": len(paged),
    "refusals": [
        refusal(client.submit, once | {"client_ts_utc": 2}),
        refusal(client.submit, steps[3]),
        refusal(client.get_record, sdk.new_record_id()),
        refusal(connect("sl_wrong").submit, thinking),
    ],
}
print(json.dumps(report))
