"""Real servers that die or freeze, and real agents that are killed or fork."""

import asyncio
import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import apsw
import pytest
from ledger.support import python, run, serving, thought

from tracekeep.errors import StoreError
from tracekeep.ledger import Ledger, LedgerAdmin, LedgerTimeoutError, tool, verify
from tracekeep.ledger.appending.log import Log
from tracekeep.ledger.client import spool
from tracekeep.ledger.client.spooled import Spooled

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs fork and SIGSTOP")

AGENT = """
import multiprocessing, os, signal, sys, time
from tracekeep.ledger import Ledger, tool
ledger = Ledger(sys.argv[1], api_key=sys.argv[2] or None, spool=sys.argv[3] or None)
@tool
def pay(amount, die=False):
    if die:
        os.kill(os.getpid(), signal.SIGKILL)
    return amount
"""


def agent(code, where, key="", spool=""):
    with python(AGENT + code, where, key, spool) as process:
        return process.stdout.read().strip(), process.wait()


def kinds(steps):
    return [step.get("label", step["behavior"]).removeprefix("tracekeep.") for step in steps]


def report_of(ledger, session_id):
    return verify(ledger.proof(agent="ada", session_id=session_id), ledger.key())


@contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """A server of this module's own, since others must not meet it frozen."""
    folder = tmp_path_factory.mktemp("frozen")
    with serving(folder) as (process, url), LedgerAdmin(folder) as admin:
        yield process, url, admin


@pytest.fixture
def served(running, tmp_path):
    process, url, admin = running
    key = admin.owners.add(tmp_path.name)[1]
    with Ledger(url, api_key=key, spool=tmp_path / "spool") as ledger:
        yield process, ledger


def test_steps_outlast_a_dead_server_and_their_own_process(data, admin, tmp_path, monkeypatch):
    key, spool = admin.owners.add("me")[1], tmp_path / "spool"
    with ExitStack() as stack:
        process, url = stack.enter_context(serving(data))
        code = f"""
with ledger.cycle("ada", "c1") as cycle:
    cycle.observing("an invoice")
    os.kill({process.pid}, signal.SIGKILL)
    pay(1), pay(2)
"""
        assert agent(code, url, key, spool) == ("", 0)
    code = "with ledger.cycle('ada', 'c1'): pay(3)"
    assert agent(code, url, key, spool) == ("", 0)
    with Ledger(data, owner="me") as direct:
        assert "did not record that it closed" in report_of(direct, "c1").completeness
    assert {path.stat().st_mode & 0o777 for path in spool.glob("*.jsonl")} == {0o600}
    assert not any(key.encode() in path.read_bytes() for path in spool.iterdir())

    monkeypatch.setenv("TRACEKEEP_API_KEY", key)
    monkeypatch.setenv("TRACEKEEP_DATA", str(spool))
    with Ledger(url, spool=spool, timeout=0.2) as ledger:
        pending = ledger.pending()
    assert pending.unreachable
    assert [one.what for one in pending.spooled].count("ToolCalling pay") == 3

    with serving(data, port=url.rpartition(":")[2]), ExitStack() as stack:
        # Two take up one spool at once.
        racers = [python(AGENT + "ledger.flush()", url, key, spool) for _ in range(2)]
        assert [stack.enter_context(racer).wait() for racer in racers] == [0, 0]
        ledger = stack.enter_context(Ledger(url, spool=spool))
        steps = ledger.session("ada", "c1")
        assert [ledger.value(step["output_payload"]) for step in steps[1:]] == [1, 2, 3]
        assert ledger.why(steps[-1]["record_id"]).records >= 4
        assert report_of(ledger, "c1").complete
        assert json.loads(run("ledger", "pending", "--url", url, "--json").stdout)["spooled"] == []
    assert not list(spool.glob("spool-*"))


def test_a_timeout_names_its_record_and_a_retry_stores_it_once(served):
    process, ledger = served
    look = tool(lambda: "seen", name="look")
    with ledger.cycle("ada", "c1") as cycle:
        cycle.observing("an invoice")
        with frozen(process):
            assert look() == "seen"
            with pytest.raises(LedgerTimeoutError) as caught:
                cycle.acting("bill.pay", "10", timeout=0.1)
            assert caught.value.record_id in str(caught.value)
            with pytest.raises(LedgerTimeoutError):
                cycle.flush(0.05)
        ack = cycle.acting("bill.pay", "10", record_id=caught.value.record_id)
        assert (ack.record_id, ack.is_duplicate) == (caught.value.record_id, True)
    assert kinds(ledger.session("ada", "c1")) == ["Observing", "ToolCalling", "Acting"]
    assert report_of(ledger, "c1").complete


def test_the_event_loop_goes_on_while_a_step_waits(served):
    process, ledger = served

    async def main():
        async with ledger.cycle("ada", "c1") as cycle:
            with frozen(process):
                evidence = cycle.nowait.thinking("so")
                cancelled = asyncio.create_task(cycle.aio.thinking("and so"))
                await asyncio.sleep(0.01)
                cancelled.cancel()
                await asyncio.wait([cancelled])
                acting = asyncio.create_task(cycle.aio.acting("bill.pay", "10"))
                await asyncio.sleep(0.1)
                assert not acting.done()
            assert (await acting).sequence > ledger.record(evidence)["sequence"]

    asyncio.run(main())
    assert kinds(ledger.session("ada", "c1")) == ["Thinking", "Thinking", "Acting"]


def test_a_kill_inside_a_tool_leaves_the_sign_that_it_began(data):
    assert agent("with ledger.cycle('ada', 'c1'): pay(1), pay(2, die=True)", data)[1] == -9
    with Ledger(data) as ledger:
        steps = ledger.session("ada", "c1")
        assert kinds(steps) == ["ToolCalling", "call_began"]
        assert steps[1]["data"]["arguments"] == {"amount": 2, "die": True}
        assert "a call began" in report_of(ledger, "c1").completeness
    assert "a call of pay began" in run("ledger", "pending", "--data", data).output


def test_a_line_that_a_kill_tore_costs_no_other(data):
    agent("with ledger.cycle('ada', 'c1'): pay(1, die=True)", data)
    (path,) = data.glob("spool-*.jsonl")
    path.write_bytes(path.read_bytes() + b'{"key":9,"step":{"agent":"ad')
    with Ledger(data) as ledger:
        assert kinds(ledger.session("ada", "c1")) == ["call_began"]


@pytest.mark.parametrize("ending", ["terminate", "close"])
def test_a_cycle_closes_after_the_calls_of_its_forks(data, ending):
    code = f"""
with ledger.cycle("ada") as cycle:
    cycle.nowait.observing("six invoices")
    pool = multiprocessing.get_context("fork").Pool(3)
    pool.map(pay, range(6), 1)
    pool.{ending}()
print(cycle.session_id, len(ledger.session("ada", cycle.session_id)))
"""
    session_id, count = agent(code, data)[0].split()
    with Ledger(data) as ledger:
        steps = ledger.session("ada", session_id, closings=True)
        assert kinds(steps) == ["Observing", *["ToolCalling"] * 6, "closed"] and count == "7"
        assert report_of(ledger, session_id).complete


def test_a_call_from_the_end_of_the_process_is_kept(data):
    code = """
import atexit
cycle = ledger.cycle("ada", "c1")
atexit.register(tool(lambda: "sk-" + "x" * 3000, name="last", cycle=cycle))
"""
    assert agent(code, data) == ("", 0)
    with Ledger(data) as ledger:
        (step,) = ledger.session("ada", "c1")
        assert "not stored" not in ledger.value(step["output_payload"])


def test_steps_are_sent_though_the_spool_cannot_be_written(data, tmp_path, caplog):
    (tmp_path / "file").touch()
    with Ledger(data, spool=tmp_path / "file" / "spool") as ledger:
        with ledger.cycle("ada", "c1"):
            tool(lambda: 1, name="one")()
        assert report_of(ledger, "c1").complete
    assert "in memory only" in caplog.text


def test_a_refused_step_is_kept_and_holds_up_no_other(local):
    with local.cycle("ada", "c1") as cycle:
        refused = cycle.nowait.thinking("so", cites="0" * 8 + "-0000-4000-8000-" + "0" * 12)
        cycle.acting("bill.pay", "10")
    assert kinds(local.session("ada", "c1")) == ["refused", "Acting"]
    assert [one.record_id for one in local.pending().refused] == [refused]
    assert "refused a step" in report_of(local, "c1").completeness


def test_a_forgotten_secret_does_not_come_back_from_the_spool(data):
    secret = 'my "bank" phrase'
    code = f"with ledger.cycle('ada', 'c1'): pay({secret!r}, die=True)"
    agent(code, data)
    run("sync", "--data", data)
    run("forget", "--secret", "--yes", "--data", data, stdin=secret)
    with Ledger(data) as ledger:
        (began,) = ledger.session("ada", "c1")
    assert set(began["data"]["arguments"]["amount"]) == {"*"}


def test_a_call_that_is_always_running_does_not_make_the_spool_grow(local, data):
    @tool
    def stream():
        yield 1

    with local.cycle("ada", "c1") as cycle:
        first, second = stream(), stream()
        next(first)
        cycle.thinking("so " * 3_000_000)
        deadline = time.monotonic() + 30
        while len(list(data.glob("spool-*.jsonl"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        next(second)
        first.close()
        cycle.flush()
        assert sum(path.stat().st_size for path in data.glob("spool-*")) < 10_000
        second.close()
    assert kinds(local.session("ada", "c1")) == ["Thinking", "ToolCalling", "ToolCalling"]


def test_steps_wait_for_a_process_that_has_their_agents_key(data, tmp_path):
    with Ledger(data) as ledger:
        ledger.use_agent_key("ada", tmp_path / "key")
    agent("with ledger.cycle('ada', 'c1'): pay(1)", data)
    with Ledger(data) as ledger:
        ledger.cycle("bob").thinking("not held up")
        assert ledger.session("ada", "c1") == [] and len(ledger.pending().spooled) == 2
        ledger.use_agent_key("ada", tmp_path / "key")
        assert report_of(ledger, "c1").complete


@pytest.mark.embedded_only
def test_a_locked_ledger_file_holds_up_neither_a_block_nor_closing(data):
    with Ledger(data) as ledger:
        ledger.register("ada")
    with closing(apsw.Connection(str(data / "ledger.db"))) as other:
        other.execute("BEGIN IMMEDIATE")
        started = time.monotonic()
        with Ledger(data, timeout=0.2) as ledger, ledger.cycle("ada", "c1"):
            tool(lambda: 1, name="one")()
        assert time.monotonic() - started < 30  # The store itself waits for a minute.
    with Ledger(data) as ledger:
        assert kinds(ledger.session("ada", "c1", closings=True)) == ["ToolCalling", "closed"]


def test_an_append_waits_for_another_writer_no_longer_than_the_timeout(data):
    other = Log.open(data)
    with Ledger(data, timeout=0.2) as ledger, closing(other), ThreadPoolExecutor() as pool:
        ledger.append(thought("ada"))
        with other.committing():
            tries = [pool.submit(ledger.append, thought(name)) for name in ("ada", "ada", "new")]
            errors = [one.exception(timeout=30) for one in tries]
        assert all(isinstance(one, LedgerTimeoutError) for one in errors)
        assert all(isinstance(one, StoreError) for one in errors)
        ack = ledger.append(thought("ada", record_id=errors[0].record_id))
        assert (ack.record_id, len(list(ledger.trace("ada")))) == (errors[0].record_id, 2)


def test_what_sending_needs_is_imported_before_a_fork_could_hang_on_it(server, tmp_path):
    code = """
cycle, before = ledger.cycle("ada"), set(sys.modules)
cycle.thinking("so")
print(*{"httpcore", "h11", "encodings.idna"} - before)
"""
    assert agent(code, server.url, server.new_key(), tmp_path) == ("", 0)


def test_a_spools_name_is_flushed_once_with_its_first_step(tmp_path, monkeypatch):
    flushed = []
    monkeypatch.setattr(spool, "flush_folder", flushed.append)
    with closing(spool.Spool(tmp_path).new_file()) as file:
        for key in (1, 2):
            file.write(spool.Line(key, Spooled.of(thought(schema_version="0.5"))))
            file.sync()
    assert flushed == [tmp_path]
