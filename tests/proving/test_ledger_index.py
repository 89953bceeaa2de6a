import json
import shutil

import pytest
from builders import Pi
from support.queries import column, contents, one, outcomes, parents, rows, timeline
from support.remains import files_holding

from tracekeep import History, Ledger, NotFoundError

SECRET = "zq8xk3vw9token"


@pytest.fixture
def ledger():
    with Ledger() as opened:
        yield opened


def decide(ledger, name="c1", payload="odds 2.1"):
    cycle = ledger.cycle("deep_field", name)
    cycle.observing("The odds moved", payload)
    cycle.tool_calling("quote", {"team": "home"}, "price 42")
    call = {
        "provider": "anthropic",
        "model_name": "claude-sonnet-4-5",
        "tokens_in": 100,
        "tokens_out": 10,
    }
    cycle.thinking("Home is underpriced", model_invocation=call)
    return cycle, cycle.acting("bet.place", "10 on home")


def test_a_cycle_is_a_session_with_its_content_as_text(ledger, synced, cli):
    _, bet = decide(ledger)
    history = synced()
    assert rows(history, "SELECT runtime, native_id, name FROM sessions") == [
        ("ledger", f"{bet.agent_id}/c1", "deep_field")
    ]
    assert [(role, text.splitlines()[0]) for role, text in timeline(history)] == [
        ("runtime.context", "The odds moved"), ("agent.tool_call", "team: home"), ("tool.output", "price 42"),
        ("agent.reasoning", "Home is underpriced"), ("agent.final_answer", "10 on home"),
    ]  # fmt: skip
    assert outcomes(history) == ["completed"]
    assert rows(history, "SELECT input, output, round(cost_usd, 5) FROM model_calls") == [
        (100, 10, 0.00045)
    ]
    (hit,) = history.search("underpriced", runtime="ledger").hits
    assert json.loads(history.record(hit.record_ids[0]).content)["behavior"] == "Thinking"
    assert "10 on home" in cli("show", bet.agent_id[:8]).stdout
    edges = """SELECT a.behavior, b.behavior FROM trace_edges AS e JOIN trace_records AS a USING (record_id)
        JOIN trace_records AS b ON b.record_id = e.upstream_record_id"""
    assert rows(history, edges) == [
        ("ToolCalling", "Observing"),
        ("Thinking", "ToolCalling"),
        ("Acting", "Thinking"),
    ]


def test_every_behavior_and_the_oldest_schema_are_read(ledger, synced):
    cycle = ledger.cycle("a", "all")
    cycle.planning("Win", ["Look", "Bet"])
    cycle.escalating("May I?")
    cycle.attesting("operator-1", "approve")
    cycle.delegating("Check the weather", result="Rain")
    cycle.memorizing("Rain matters")
    cycle.other("custom", {"k": "v"})
    cycle.reflecting("It went well")
    ledger.append(
        {
            "agent_id": "a",
            "session_id": "all",
            "behavior": "Thinking",
            "prompt": "Who?",
            "output_payload": "Home",
        }
    )
    history = synced()
    assert [role for role, _ in timeline(history)] == [
        "agent.reasoning", "agent.commentary", "human.steering", "agent.delegation", "subagent.report",
        "runtime.state", "runtime.unknown", "agent.reasoning", "agent.reasoning",
    ]  # fmt: skip
    assert (timeline(history)[-1][1], history.status().odd_records, parents(history)) == (
        "Who?\nHome",
        [],
        {},
    )


def test_cycles_that_grow_between_syncs_end_as_a_rebuild_does(ledger, synced):
    cycles = [ledger.cycle("a", name) for name in ("x", "y")]
    for turn in range(4):
        for cycle in cycles:
            for step in range(20):
                cycle.thinking(f"step {turn} {step}")
        history = synced()
    grown = contents(history)
    history.rebuild()
    assert (contents(history), one(history, "SELECT count(*) FROM items")) == (grown, 160)


def test_forget_erases_from_the_ledger_and_its_index_and_logs_it(ledger, synced, cli, tmp_path):
    decide(ledger, "leaky", SECRET)
    _, bet = decide(ledger, "doomed")
    _, kept = decide(ledger, "kept")
    history = synced()
    cli("forget", "--secret", "--yes", input=SECRET)
    assert files_holding(history.folder, SECRET) == set()
    cli("forget", f"{bet.agent_id}/doomed", "--yes")
    cli("forget", "--record", kept.record_id, "--yes")
    assert history.forget(older_than="2100-01-01").is_empty
    assert sorted(column(synced(), "SELECT substr(native_id, 38) FROM sessions")) == [
        "kept",
        "leaky",
    ]
    assert one(history, "SELECT sum(erased) FROM trace_records") == 6
    with pytest.raises(NotFoundError, match="forgotten"):
        history.record(
            one(history, "SELECT record_id FROM trace_records WHERE uuid = ?", kept.record_id)
        )
    cli("prove", f"{bet.agent_id}/kept", "-o", tmp_path / "proof")
    assert "1 erased" in cli("verify", tmp_path / "proof", "--key", ledger.key()).stdout


def test_a_backup_covers_the_ledger_and_says_whether_it_holds_the_key(
    ledger, synced, cli, tmp_path
):
    decide(ledger)
    history = synced(Pi(1).turn("One", "1"))
    assert "does not hold" in cli("backup", tmp_path / "keyless", "--no-key").stdout
    for _ in range(2):
        assert "holds the ledger's signing key" in cli("backup", tmp_path / "backup").stdout
        cli("--data", tmp_path / "backup", "restore", "--all", "--to", tmp_path / "out")
    with History(tmp_path / "new") as new, Ledger(tmp_path / "new") as restored:
        assert new.import_archive(tmp_path / "backup").ledger
        assert (contents(new), new.audit().ok, restored.key()) == (
            contents(history),
            True,
            ledger.key(),
        )
    with History(tmp_path / "elsewhere") as other:
        assert other.import_archive(history.folder).ledger is False
        assert (other.audit().ok, other.audit().records) == (True, 3)


def test_a_ledger_that_is_put_back_is_indexed_anew(synced, tmp_path):
    with Ledger() as ledger:
        decide(ledger, "first")
    history = synced()
    history.backup(tmp_path / "backup")
    with Ledger() as ledger:
        decide(ledger, "lost")
    synced()
    for path in history.folder.glob("ledger.db*"):
        path.unlink()
    shutil.copy(tmp_path / "backup" / "ledger.db", history.folder)
    assert column(synced(), "SELECT DISTINCT cycle FROM trace_records") == ["first"]
