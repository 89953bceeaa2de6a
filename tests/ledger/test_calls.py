"""Calls side by side, inside each other, as generators, and paused."""

import asyncio
import contextvars
import inspect
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from ledger.support import run

from tracekeep.ledger import tool, verify
from tracekeep.ledger.records.marks import parent_of


def calls_in(ledger):
    steps = ledger.session("ada", "c1")
    return {step["tool_meta"]["name"]: step for step in steps if "tool_meta" in step}


def cycle_report(ledger):
    return verify(ledger.proof(agent="ada", session_id="c1"), ledger.key())


def in_tasks(count):
    @tool
    async def fetch(number):
        await asyncio.sleep(0)

    async def main():
        await asyncio.gather(*map(fetch, range(count)))

    asyncio.run(main())


def in_threads(count):
    fetch = tool(threading.Barrier(count).wait, name="fetch")
    with ThreadPoolExecutor(count) as pool:
        for _ in range(count):
            pool.submit(contextvars.copy_context().run, fetch)


@pytest.mark.parametrize(("start", "count"), [(in_tasks, 33), (in_tasks, 100), (in_threads, 50)])
def test_no_parallel_call_is_dropped_from_what_follows(local, start, count):
    with local.cycle("ada", "c1") as cycle:
        start(count)
        acting = cycle.acting("bill.pay", "10").record_id
    assert [one.behavior for one in local.why(acting).data] == ["ToolCalling"] * count
    assert verify(local.proof(acting, upstream=True), local.key()).complete


def test_a_cycle_that_is_taken_up_again_follows_all_its_parallel_calls(local):
    for closes in (True, False):
        cycle = local.cycle("ada")
        fetch = tool(threading.Barrier(3).wait, name="fetch", cycle=cycle)
        with ThreadPoolExecutor(3) as pool:
            for _ in range(3):
                pool.submit(fetch)
        if closes:
            cycle.close()
        acting = local.cycle("ada", cycle.session_id).acting("bill.pay", "10")
        assert len(local.why(acting.record_id).data) == 3


def test_steps_inside_a_call_or_a_sub_thread_keep_their_parent(ledger):
    inner = tool(lambda: 1, name="inner")
    with ledger.cycle("ada", "c1") as cycle:
        tool(lambda: (inner(), cycle.memorizing("note")), name="outer")()
        plan = cycle.planning("pay")
        with cycle.within(plan):
            aside = cycle.thinking("aside")
        acting = cycle.acting("bill.pay", "10")
    began, *steps = ledger.session("ada", "c1")
    assert began["data"]["call"] == calls_in(ledger)["outer"]["record_id"]
    assert steps[0]["parent_record_id"] == began["record_id"] == parent_of(steps[1])
    assert ledger.record(aside.record_id)["parent_record_id"] == plan.record_id
    assert parent_of(ledger.record(acting.record_id)) is None
    assert ledger.why(acting.record_id).records == 7 and cycle_report(ledger).complete


def test_a_generator_is_one_call_with_all_that_it_yielded(local):
    @tool
    def doubles():
        yield 2 * (yield 1)
        return "done"

    @tool
    async def ticks():
        yield 1
        raise KeyError("stopped")

    async def consume():
        async for _ in ticks():
            tool(lambda: 0, name="between")()

    assert inspect.isgeneratorfunction(doubles) and inspect.isasyncgenfunction(ticks)
    with local.cycle("ada", "c1"):
        stream = doubles()
        assert [next(stream), stream.send(4), *stream] == [1, 8]
        with pytest.raises(KeyError):
            asyncio.run(consume())
    calls = calls_in(local)
    assert local.value(calls["doubles"]["output_payload"]) == {
        "yielded": [1, 8],
        "returned": "done",
    }
    assert local.value(calls["ticks"]["output_payload"])["yielded"] == [1]
    assert calls["ticks"]["outcome"] == "failure" and parent_of(calls["between"]) is None


def test_a_cycle_is_complete_only_once_a_call_that_outlives_it_ends(local):
    with local.cycle("ada", "c1"):
        stream = tool(lambda: (yield from "ab"), name="letters")()
        next(stream)
    assert "a call began" in cycle_report(local).completeness
    stream.close()
    assert cycle_report(local).complete
    assert calls_in(local)["letters"]["outcome"] == "cancelled"


def test_what_a_call_returns_unstarted_does_not_keep_its_cycle_open(local):
    async def later():
        return 1

    with local.cycle("ada", "c1"):
        tool(lambda: (letter for letter in "ab"), name="letters")().close()
        tool(lambda: later(), name="later")().close()
    assert {call["outcome"] for call in calls_in(local).values()} == {"cancelled"}
    assert len(calls_in(local)) == 2 and cycle_report(local).complete


def test_a_pause_for_approval_is_no_failure(local):
    class NeedsApproval(Exception):
        pass

    @tool(pauses=[NeedsApproval])
    def pay():
        raise NeedsApproval

    with pytest.raises(NeedsApproval), local.cycle("ada", "c1"):
        pay()
    (call,) = local.session("ada", "c1")
    assert call["outcome"] == "escalated" and "error_type" not in call
    assert "paused" in cycle_report(local).completeness
    with local.cycle("ada", "c1") as cycle:
        cycle.attesting("operator", "approve")
    assert cycle_report(local).complete


def test_a_pending_acting_has_no_outcome_and_is_no_answer(local, data):
    with local.cycle("ada", "c1") as cycle:
        placed = cycle.acting("bill.pay", "10", status="pending", execution_id="x1")
    assert "outcome" not in local.record(placed.record_id)
    assert [one.record_id for one in local.pending().actings] == [placed.record_id]
    run("sync", "--data", data)
    roles = run("sql", "SELECT role FROM items", "--data", data).output
    assert "commentary" in roles and "answer" not in roles
    with local.cycle("ada") as cycle:
        cycle.acting("bill.pay", "10", execution_id="x1")
    assert local.pending().actings == local.pending().cycles == []


def called(ledger, agent):
    return sorted(one["tool_meta"]["name"] for one in ledger.trace(agent) if "tool_meta" in one)


def test_threads_and_pools_record_in_the_block_that_gave_them_work(local):
    async def serve(agent, pool, both_open):
        async with local.cycle(agent, "c1"):
            await both_open.wait()
            await asyncio.get_running_loop().run_in_executor(pool, tool(int, name=f"{agent} pool"))
            thread = threading.Thread(target=tool(int, name=f"{agent} thread"))
            thread.start()
            thread.join()
            await both_open.wait()

    async def outside(pool, both_open):
        await both_open.wait()
        await asyncio.get_running_loop().run_in_executor(pool, tool(int, name="nobody's"))
        await asyncio.to_thread(tool(int, name="nobody's"))
        await both_open.wait()

    async def main():
        with ThreadPoolExecutor(1) as pool:
            shared = pool, asyncio.Barrier(3)
            await asyncio.gather(serve("ada", *shared), serve("bob", *shared), outside(*shared))

    asyncio.run(main())
    assert called(local, "ada") == ["ada pool", "ada thread"]
    assert called(local, "bob") == ["bob pool", "bob thread"]
    assert cycle_report(local).complete


def test_a_pools_call_has_the_call_that_submitted_it_as_its_parent(local):
    with local.cycle("ada", "c1"), ThreadPoolExecutor() as pool:
        tool(lambda: pool.submit(tool(int, name="inner")).result(), name="outer")()
    began = local.session("ada", "c1")[0]
    assert parent_of(calls_in(local)["inner"]) == began["record_id"]


def test_an_older_thread_joins_a_scripts_block_and_leaves_any_others_incomplete(local, caplog):
    names = queue.Queue()

    def work():
        while name := names.get():
            tool(int, name=name)()
            names.task_done()

    def call_in_worker(name):
        names.put(name)
        names.join()

    threading.Thread(target=work, daemon=True).start()
    with local.cycle("ada", "c1"):
        call_in_worker("joined")
    assert cycle_report(local).complete
    with local.cycle("ada", "c1"), local.cycle("bob", "c1"):
        call_in_worker("of either")
    names.put(None)
    with local.cycle("ada", "c1") as cycle:
        cycle.acting("bill.pay", "10")
    assert (called(local, "ada"), called(local, "bob")) == (["joined"], [])
    assert "of either was called outside any cycle" in caplog.text
    for agent in ("ada", "bob"):
        report = verify(local.proof(agent=agent, session_id="c1"), local.key())
        assert not report.complete and "may be this cycle's" in report.completeness


def test_a_frameworks_context_is_no_argument(local):
    context = type("RunContext", (), {"__module__": "pydantic_ai.tools"})()
    with local.cycle("ada", "c1"):
        tool(lambda ctx, city: 1, name="weather")(context, "Oslo")
    assert local.value(calls_in(local)["weather"]["input_payload"]) == {"city": "Oslo"}
