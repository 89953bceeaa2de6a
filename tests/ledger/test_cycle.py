"""Cycles, the decorator, and `why`."""

import asyncio
import functools

import pytest
from ledger.support import thought

from tracekeep import InvalidInputError
from tracekeep.ledger import InvalidRecordError, Ledger, explain, open_proof, tool, verify


def steps(cycle):
    return cycle.ledger.session(cycle.agent, cycle.session_id)


def links(cycle):
    places = {step["record_id"]: at for at, step in enumerate(steps(cycle))}
    return [[places[link] for link in step["upstream_record_id"]] for step in steps(cycle)]


def test_every_behavior_takes_plain_values_and_links_to_the_step_before(ledger):
    with ledger.cycle("ada") as cycle:
        cycle.observing("a tick", b"\xff\x00")
        cycle.planning("win", ["look", {"description": "leap", "depends_on": [0]}])
        cycle.tool_calling("quote", {"symbol": "X"}, 12.5)
        cycle.thinking({"call": "buy"}, prompt="well?", inputs=["a fact"])
        cycle.escalating("may I?", options=["yes", "no"])
        cycle.attesting("op-1", "reject", reason="too much")
        cycle.delegating("ask around", result="they say no")
        cycle.memorizing("limits.md")
        cycle.acting("order.skip", "do nothing")
        cycle.reflecting("just as well")
        cycle.other("note", {"k": 1})
    recorded = steps(cycle)
    assert len({step["behavior"] for step in recorded}) == 11
    assert links(cycle) == [[], *([at] for at in range(10))]
    assert ledger.value(recorded[0]["trigger_payload"]) == b"\xff\x00"
    assert ledger.value(recorded[3]["output_payload"]) == {"call": "buy"}
    assert verify(ledger.proof(agent="ada", session_id=cycle.session_id), ledger.key()).complete


def test_links_can_be_chosen_and_a_cycle_taken_up_again(ledger):
    with ledger.cycle("ada", "c1") as cycle:
        first = cycle.observing("one")
        second = cycle.observing("two", upstream=[])
        with pytest.raises(InvalidRecordError, match=r"verdict\.confidence"):
            cycle.thinking("sure", confidence=70)
        cycle.thinking("both", upstream=[first, second.record_id])
    ledger.cycle("ada", "c1").reflecting("later")
    assert links(cycle) == [[], [], [0, 1], [2]]


def test_a_cycle_written_by_name_stays_out_of_another_owners_trace(local, admin, data):
    admin.owners.add("acme")
    with Ledger(data, owner="acme") as theirs:
        theirs.cycle("ada", "c1").observing("theirs")
        local.cycle("ada", "c1").observing("ours")
    assert {(agent.owner, agent.records) for agent in local.agents()} == {("acme", 1), ("local", 1)}


def test_an_acting_is_there_for_others_as_soon_as_it_returns(local, data):
    with local.cycle("ada") as cycle, Ledger(data) as other:
        ack = cycle.acting("order.place", "buy")
        assert verify(other.proof(ack.record_id), other.key()).records == 1


def test_an_exception_is_recorded_and_raised_again(ledger):
    with pytest.raises(ZeroDivisionError), ledger.cycle("ada") as cycle:
        cycle.observing("a tick")
        print(1 / 0)
    last = steps(cycle)[-1]
    assert (last["outcome"], last["error_type"]) == ("failure", "ZeroDivisionError")
    assert "print(1 / 0)" in last["data"]["traceback"]
    assert links(cycle) == [[], [0]]


def test_a_decorated_call_is_recorded_as_it_was_made(ledger):
    @tool(omit="token")
    def pop(items, token, **options):
        return items.pop()

    with ledger.cycle("ada") as cycle:
        assert pop([1, 2], "secret", fast=True) == 2
        with pytest.raises(IndexError):
            pop([], token="secret")
    good, bad = steps(cycle)
    assert ledger.value(good["input_payload"]) == {"items": [1, 2], "fast": True}
    assert (good["tool_meta"], ledger.value(good["output_payload"])) == ({"name": "pop"}, 2)
    assert (good["outcome"], type(good["duration_ms"])) == ("success", int)
    assert (bad["outcome"], bad["error_type"]) == ("failure", "IndexError")
    assert ledger.value(bad["output_payload"]) == "IndexError: pop from empty list"


def test_async_calls_side_by_side_fan_out_and_join(local):
    async def fetch(number):
        await asyncio.sleep(0)
        if number == 2:
            await asyncio.Event().wait()
        return number

    direct, wrapped = tool(fetch), tool(name="wrapped")(functools.partial(lambda n: fetch(n)))

    async def decide():
        async with local.cycle("ada") as cycle:
            cycle.observing("a tick")
            assert await asyncio.gather(direct(0), wrapped(1)) == [0, 1]
            cycle.thinking("both")
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(direct(2), 0.01)
        return cycle

    cycle = asyncio.run(decide())
    assert links(cycle) == [[], [0], [0], [1, 2], [3]]
    assert steps(cycle)[-1]["outcome"] == "cancelled"


def test_values_that_json_cannot_hold_are_still_recorded(local):
    class Hostile:
        def __repr__(self):
            raise RuntimeError

    circular = []
    circular.append(circular)
    values = [circular, {(1, 2): 3}, Hostile(), "\ud800", ["\ud800"], "x" * (2**26 + 1)]
    with local.cycle("ada") as cycle:
        for value in values:
            assert tool(lambda given: given)(value) is value
    outputs = [local.value(step["output_payload"]) for step in steps(cycle)]
    assert outputs[:2] == ["[[...]]", {"(1, 2)": 3}]
    assert "past the limit" in outputs[5]["not_stored"]


def test_a_recording_failure_hides_nothing_and_the_call_is_sent_later(
    local, data, caplog, key_file
):
    local.append(thought())
    key = key_file.rename(data / "away")
    calls = []

    @tool
    def pay():
        calls.append(1)
        return "paid"

    with Ledger(data) as keyless:
        with pytest.raises(KeyError), keyless.cycle("ada") as cycle:
            assert pay() == "paid"
            raise KeyError
        assert (calls, steps(cycle)) == ([1], [])
        assert "3 steps are not recorded yet" in caplog.text
        key.rename(key_file)
        cycle.acting("bill.pay", "done")
        assert [step["behavior"] for step in steps(cycle)] == ["ToolCalling", "Other", "Acting"]
        assert links(cycle) == [[], [0], [1]]


def test_omitting_a_tools_keywords_as_a_whole_leaves_each_of_them_out(local):
    cycle = local.cycle("ada")
    tool(cycle=cycle, omit=["headers"])(lambda url, **headers: None)("/", token="secret")
    assert local.value(steps(cycle)[0]["input_payload"]) == {"url": "/"}


def test_outside_a_cycle_a_tool_runs_and_says_that_it_is_not_recorded(local, caplog):
    assert tool(len)("abc") == 3
    assert "len was called outside any cycle" in caplog.text
    cycle = local.cycle("ada")
    assert tool(cycle=cycle)(max)(1, 2) == 2
    assert local.value(steps(cycle)[0]["input_payload"]) == {"args": [1, 2]}


def test_why_answers_from_the_graph_alone(ledger):
    with ledger.cycle("ada") as cycle:
        seen = cycle.observing("odds moved", {"home": 2.1}, source="feed")
        cycle.thinking("a dead end", confidence=0.1, alternatives=["unrelated"])
        call = cycle.tool_calling("form", "home", {"confidence": "not the agent's"}, upstream=seen)
        weighed = cycle.thinking("back home", confidence=0.7, alternatives=["draw", "no bet"])
        act = cycle.acting("bet.place", "10 on home", {"probability": 0.6})
    answer = ledger.why(act.record_id)
    assert [finding.record_id for finding in answer.data] == [seen.record_id, call.record_id]
    assert answer.data[0].value["trigger_payload"] == {"home": 2.1}
    assert [finding.value for finding in answer.alternatives] == ["draw", "no bet"]
    assert [(finding.field, finding.value) for finding in answer.confidence] == [
        ("verdict.confidence", 0.7),
        ("parameters.probability", 0.6),
    ]
    assert [finding.value["action_summary"] for finding in answer.commitments] == ["10 on home"]
    assert ledger.why(weighed.record_id).commitments == answer.commitments

    proof = open_proof(ledger.proof(act.record_id, upstream=True), ledger.key())
    assert explain(act.record_id, [proof]) == answer
    alone = explain(act.record_id, [open_proof(ledger.proof(act.record_id), None)])
    assert [(gap.record_id, gap.state) for gap in alone.missing] == [
        (weighed.record_id, "not in the proof")
    ]
    assert answer.verified and not alone.verified


def test_why_reads_the_json_that_older_agents_put_in_strings(local):
    output = '{"confidence": 0.8, "options": ["hold"]}'
    answer = local.why(local.append(thought(output_payload=output)).record_id)
    assert [finding.value for finding in answer.confidence + answer.alternatives] == [0.8, "hold"]


def test_a_mistyped_argument_to_omit_is_refused():
    with pytest.raises(InvalidInputError, match="apikey"):
        tool(omit=["apikey"])(lambda api_key: None)
