"""The three schemas, and the rules that hold between records."""

import json
from decimal import Decimal
from hashlib import sha256

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ledger.support import chain, new_id, thought, whole

from tracekeep import NotFoundError
from tracekeep.ledger import (
    Ack,
    ConflictError,
    InvalidRecordError,
    TooLargeError,
    open_proof,
    verify,
)

REF = {"sha256": sha256(b"x").hexdigest(), "bytes": 1, "media_type": "text/plain"}
OK = {"outcome": "success"}
ACT = {"target_system": "s", "action_summary": "a", "execution_status": "confirmed"}
TRIGGER = {"trigger_source": "s", "trigger_description": "d", "trigger_payload_summary": ""}
RULING = {
    "executor": "human",
    "operator_id": "o",
    "gate_kind": "g",
    "disposition": "approve",
    "written_by": {"component": "c", "credential": "k"},
}
PAYLOADS = {"input_payload": REF, "output_payload": REF}

# The required fields of each behavior, and no others.
V03 = {
    "Observing": {**TRIGGER, "trigger_type": "cron_trigger"},
    "ToolCalling": {
        "tool_meta": {},
        "description": "d",
        "input_payload": None,
        "output_payload": [1],
        "success": True,
    },
    "Planning": {"goal": "g", "steps": [{"index": 0, "description": "d"}]},
    "Thinking": {"prompt": "p", "output_payload": "o", "inputs": [{"input_payload": ""}]},
    "Acting": {**ACT, "action_type": "Buy", "parameters": {}, "dry_run": False},
    "Reflecting": {"output_payload": "o", "inputs": []},
    "Other": {"label": "l", "data": {}},
}
V04 = V03 | {
    "ToolCalling": {"tool_meta": {}, "description": "d", **PAYLOADS, **OK},
    "Thinking": {"prompt": REF, "output_payload": REF, "inputs": [{"input_payload": REF}]},
    "Reflecting": {"output_payload": REF, "inputs": []},
    "Attesting": RULING,
}
V05 = V04 | {
    "ToolCalling": {"tool_meta": {"name": "n", "mine": 1}, **PAYLOADS, **OK},
    "Thinking": {"output_payload": REF},
    "Acting": {**ACT, "action_type": "order.fill", **OK},
    "Attesting": RULING | OK,
    "Escalating": {"kind": "plan", "asked": REF, **OK},
    "Delegating": {"kind": "spawn", "goal": REF, **OK},
    "Memorizing": {"scope": "org", "target": REF, "op": "add", **OK},
}
MINIMAL = {"0.3": V03, "0.4": V04, "0.5": V05}


def minimal(agent, version, name, **changes):
    record = {"schema_version": version, "agent_id": agent, "session_id": "s", "behavior": name}
    record |= {"record_id": new_id(), "client_ts_utc": 0}
    if version != "0.3":
        record |= {"executor": "det", "record_phase": "concurrent"}
    return record | MINIMAL[version].get(name, {}) | changes


@pytest.fixture
def submit(http):
    http.put(f"/v1/content/{REF['sha256']}", content=b"x")
    return lambda record: http.post("/v1/records", json=record)


@pytest.mark.parametrize("version", MINIMAL)
def test_each_behavior_needs_exactly_its_required_fields(http, submit, version):
    for behavior in MINIMAL[version]:
        record = minimal(http.agent, version, behavior)
        for field in record.keys() - {"schema_version"}:  # Without that it is a short record.
            refusal = submit({key: value for key, value in record.items() if key != field})
            assert (refusal.status_code, refusal.json()["details"]["field"]) == (400, field)
        ack = submit(record).json()
        added = {"server_ts_utc": ack["server_ts_utc"], "sequence": ack["sequence"]}
        assert http.get(f"/v1/records/{record['record_id']}").json() == record | added


CALL = {"provider": None, "model_name": None}
CASES = [
    ("0.3", "Other", {"surprise": 1}, "surprise"),
    ("0.3", "Other", {"notes": None}, "notes"),
    ("0.3", "Other", {"notes": "é" * 2048, "tags": ["t" * 64] * 32}, None),
    ("0.3", "Other", {"notes": "n" * 2049}, "notes"),
    ("0.3", "Other", {"tags": ["ok", "t" * 65]}, "tags[1]"),
    ("0.3", "Other", {"record_id": f"{new_id()}\n"}, "record_id"),
    ("0.3", "Other", {"client_ts_utc": -1}, "client_ts_utc"),
    ("0.3", "Other", {"client_ts_utc": True}, "client_ts_utc"),
    ("0.3", "Other", {"schema_version": "0.2"}, "schema_version"),
    ("0.3", "Other", {"schema_version": {}}, "schema_version"),
    ("0.3", "Other", {"executor": "ai"}, "executor"),
    ("0.3", "Other", {"model_invocation": {"provider": "p"}}, "model_invocation.model_name"),
    ("0.3", "Attesting", {}, "behavior"),
    ("0.3", "Observing", {"trigger_type": "human_trigger"}, "trigger_type"),
    ("0.3", "Planning", {"steps": [{"index": 0, "description": "d", "x": 1}]}, "steps[0].x"),
    ("0.3", "Thinking", {"inputs": [{"input_payload": "", "input_record_id": new_id()}]}, None),
    ("0.3", "ToolCalling", {"output_payload": REF | {"sha256": "0" * 64}}, None),
    ("0.3", "Acting", {"target_system": "public-chain"}, None),
    ("0.4", "Acting", {"target_system": "public-chain"}, "execution_id"),
    ("0.4", "Acting", {"target_system": "public-chain", "execution_id": "0x1"}, None),
    ("0.4", "ToolCalling", {"success": True}, "success"),
    ("0.4", "ToolCalling", {"outcome": "cancelled"}, "outcome"),
    ("0.4", "Thinking", {"prompt": "inline"}, "prompt"),
    ("0.4", "Thinking", {"prompt": REF | {"bytes": 2}}, "prompt"),
    ("0.4", "Thinking", {"prompt": REF | {"sha256": "0" * 64}}, "prompt"),
    ("0.4", "Attesting", {"executor": "ai"}, "executor"),
    ("0.4", "Attesting", {"disposition": "reject"}, "reason"),
    ("0.4", "Attesting", {"evidence_refs": [new_id(), REF]}, None),
    ("0.4", "Attesting", {"evidence_refs": [REF | {"bytes": 2}]}, "evidence_refs[0]"),
    ("0.4", "Other", {"verdict": {"conclusion": None, "decided_by": "me", "mine": 1}}, None),
    ("0.5", "Other", {"verdict": {"conclusion": 1, "decided_by": "me"}}, "verdict.decided_by"),
    ("0.5", "Other", {"parent_record_id": new_id()}, "parent_record_id"),
    ("0.5", "Other", {"model_invocation": CALL}, "model_invocation.provider"),
    ("0.5", "Other", {"model_invocation": CALL | {"invocation_kind": "replay"}}, None),
    ("0.5", "Observing", {"trigger_type": "human_trigger", "trigger_payload": REF}, None),
    ("0.5", "Acting", {"action_type": "buy"}, "action_type"),
    ("0.5", "Acting", {"dry_run": True}, "dry_run"),
    ("0.5", "Attesting", {"disposition": "cancel"}, "outcome"),
    ("0.5", "Attesting", {"disposition": "no_response", "outcome": "timeout"}, None),
]


def test_each_rule_names_its_field(http, submit):
    for version, behavior, changes, field in CASES:
        answer = submit(minimal(http.agent, version, behavior, **changes)).json()
        assert answer.get("details", {}).get("field") == field, (version, changes, answer)
        assert answer["message"].startswith(f"{field}: ") if field else answer["record_id"]


def test_what_is_omitted_is_filled_in(ledger):
    ack = ledger.append(thought("deep_field", "cycle-001", client_ts_utc=1781380020000))
    assert ledger.record(ack.record_id) == thought(
        ledger.agent("deep_field").agent_id,
        "cycle-001",
        client_ts_utc=1781380020000,
        record_id=ack.record_id,
        schema_version="0.3",
        inputs=[],
        server_ts_utc=ack.server_ts_utc,
        sequence=0,
    )
    assert ledger.append(thought(ack.agent_id)).sequence == 1


def test_a_record_gets_the_oldest_version_that_fits(ledger):
    drafts = {
        "0.4": thought(duration_ms=5, inputs=[{"input_payload": {"a": 1}}]),
        "0.5": thought(prompt=None),
    }
    for version, draft in drafts.items():
        before = json.dumps(draft)
        stored = ledger.record(ledger.append(draft).record_id)
        assert stored["schema_version"] == version
        assert ledger.value(stored["output_payload"]) == "because"
        assert json.dumps(draft) == before


def test_only_a_reflecting_may_stand_outside_a_cycle(ledger):
    ack = ledger.append({"agent_id": "ada", "behavior": "Reflecting", "output_payload": "hm"})
    assert ack.session_id == f"reflection-{ack.record_id}"
    with pytest.raises(InvalidRecordError, match="session_id: required"):
        ledger.append(thought(session=None))


@pytest.mark.parametrize("field", ["upstream_record_id", "parent_record_id"])
def test_links_name_stored_records_of_the_same_agent(ledger, field):
    def linked(target):
        return thought(session="c2", **{field: [target] if "upstream" in field else target})

    own, foreign = ledger.append(thought()), ledger.append(thought("bob"))
    assert ledger.append(linked(own.record_id.upper())).sequence == 1
    for target in (foreign.record_id, new_id()):
        with pytest.raises(InvalidRecordError, match=f"^{field}.*{target} is not a stored"):
            ledger.append(linked(target))


def test_the_same_id_is_a_duplicate_or_a_conflict(ledger):
    record = whole("ada")
    first = ledger.append(record)
    reordered = json.dumps(dict(reversed(record.items())), indent=2)
    for again in (record, reordered, record | {"client_ts_utc": None}):
        ack = ledger.append(again)
        assert (ack.is_duplicate, ack.server_ts_utc) == (True, first.server_ts_utc)
    for change in ({"prompt": "else"}, {"agent_id": "bob"}, {"client_ts_utc": 2}):
        with pytest.raises(ConflictError, match=record["record_id"]):
            ledger.append(record | change)
    with pytest.raises(ConflictError):
        ledger.append(record | {"prompt": "else", "client_ts_utc": None})
    assert ledger.agent("ada").records == 1


@pytest.mark.parametrize("dry_run", [False, True])
def test_in_a_batch_a_bad_record_fails_alone(ledger, dry_run):
    first, refused, last = new_id(), new_id(), new_id()
    batch = [
        whole("ada", record_id=first),
        thought(record_id=refused, tags=3),
        thought(upstream_record_id=[refused]),
        thought(upstream_record_id=[last]),
        whole("ada", record_id=first),
        whole("ada", record_id=first, prompt="else"),
        b"{not json",
        *[thought(duration_ms=1, upstream_record_id=[first])] * 60,
        thought(record_id=last, upstream_record_id=[first]),
    ]
    results = ledger.append_many(batch, dry_run=dry_run)
    bad = InvalidRecordError
    assert list(map(type, results)) == [Ack, bad, bad, bad, Ack, ConflictError, bad] + [Ack] * 61
    assert (results[4].is_duplicate, results[-1].sequence) == (True, 61)
    assert [agent.records for agent in ledger.agents()] == ([] if dry_run else [62])


def test_a_refused_record_leaves_no_agent(ledger):
    with pytest.raises(InvalidRecordError, match="behavior: got 'Dreaming'; expected one of"):
        ledger.append(thought(behavior="Dreaming"))
    assert ledger.agents() == []


def test_large_payloads_go_to_content_uncut(ledger):
    text = "長" * 1_000_000
    stored = ledger.record(ledger.append(thought(prompt=text)).record_id)
    assert ledger.value(stored["prompt"]) == text
    other = {"agent_id": "ada", "session_id": "s", "behavior": "Other", "label": "big"}
    stored = ledger.record(ledger.append(other | {"data": {"rows": text}}).record_id)
    assert ledger.value(stored["data"]["$content"]) == {"rows": text}


def test_input_past_a_limit_is_refused(local):
    def nested(depth):
        data = b'{"a":' * (depth - 1) + b"1" + b"}" * (depth - 1)
        return b'{"agent_id":"a","session_id":"s","behavior":"Other","label":"l","data":%s}' % data

    assert local.append(nested(100)).sequence == 0
    for depth in (101, 100_000):
        with pytest.raises(InvalidRecordError, match="nested deeper than 100"):
            local.append(nested(depth))
    with pytest.raises(InvalidRecordError, match="the limit is 1,048,576"):
        local.append(whole("a", prompt="x" * 2**20))
    with pytest.raises(TooLargeError, match="limit of 67,108,864"):
        local.append(thought(prompt="x" * (2**26 + 1)))
    with pytest.raises(InvalidRecordError, match="notes: cannot be written as JSON"):
        local.append(thought(notes="\ud800"))


def test_complete_json_keeps_its_bytes_and_numbers_keep_their_digits(ledger):
    record = minimal(ledger.register("ada").agent_id, "0.3", "Other", data={"n": 0})
    exact = json.dumps(record, indent=1).replace('"n": 0', '"n": 0.10000000000000000000001')
    ledger.append(exact.encode())
    ledger.append(exact.replace(f'"{record["record_id"]}"', "null"))
    first, second = open_proof(ledger.proof(agent="ada"), ledger.key()).records
    assert first.body == exact.encode()
    assert json.loads(second.body, parse_float=Decimal)["data"]["n"] > Decimal("0.1")


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
QUICK = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])


@QUICK
@given(session=st.text(min_size=1) | st.sampled_from(["..", "a/b?c#d", "\0", "%2F"]), value=VALUES)
def test_what_is_read_back_is_what_was_sent(ledger, session, value):
    record = minimal("ada", "0.3", "Other", session_id=session, data={"v": value}, notes="")
    ack = ledger.append(record)
    added = {"agent_id": ack.agent_id, "server_ts_utc": ack.server_ts_utc, "sequence": ack.sequence}
    assert ledger.record(ack.record_id) == ledger.session("ada", session)[-1] == record | added


@settings(QUICK, max_examples=300)
@given(choice=st.data(), value=VALUES)
def test_any_value_in_any_field_gets_an_ack_or_a_refusal(local, choice, value):
    version = choice.draw(st.sampled_from(sorted(MINIMAL)))
    record = minimal("ada", version, choice.draw(st.sampled_from(sorted(MINIMAL[version]))))
    local.put_content("x")
    record[choice.draw(st.sampled_from([*record, "inputs", "model_invocation"]))] = value
    if choice.draw(st.booleans()):
        del record["schema_version"]
    assert isinstance(local.append_many([record])[0], Ack | InvalidRecordError)


def test_reading_a_trace_and_finding_a_record_by_prefix(ledger):
    ids = chain(ledger, 520)
    assert [record["record_id"] for record in ledger.trace("ada")] == ids[::-1]
    assert ledger.record(ids[7][:13])["sequence"] == 7
    for unknown in (new_id(), "", "..", "a/b"):
        with pytest.raises(NotFoundError):
            ledger.record(unknown)


@pytest.mark.parametrize("text", ["a\0b", "\0", "\1\1\0\1\2", "\\x00 ? $1 %s '", "猫" * 100])
def test_any_text_is_stored_as_it_is(ledger, text):
    twin = text.replace("\0", "\1\1") + "\1"
    for name in (text, twin):
        ack = ledger.append(thought(name, name, prompt=name))
        ledger.append(thought(name, name, prompt=name * 700, duration_ms=1))
        first, second = ledger.session(name, name)
        assert (ack.session_id, first["prompt"], ledger.agent(name).name) == (name, name, name)
        assert ledger.value(second["prompt"]) == name * 700
        assert verify(ledger.proof(agent=name, session_id=name), ledger.key()).records == 2
