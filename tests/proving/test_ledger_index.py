import json
import shutil

import pytest
from builders import Pi
from support.queries import column, contents, one, outcomes, parents, rows, timeline
from support.remains import files_holding

from tracekeep import History, Ledger, NotFoundError, TracekeepError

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
        ("runtime.context", "The odds moved"),
        ("agent.tool_call", "team: home"),
        ("tool.output", "price 42"),
        ("agent.reasoning", "Home is underpriced"),
        ("agent.final_answer", "10 on home"),
    ]
    assert outcomes(history) == ["completed"]
    assert rows(history, "SELECT input, output, round(cost_usd, 5) FROM model_calls") == [
        (100, 10, 0.00045)
    ]
    (hit,) = history.search("underpriced", runtime="ledger").hits
    assert json.loads(history.record(hit.record_ids[0]).content)["behavior"] == "Thinking"
    assert "10 on home" in cli("show", "deep_field/c1").stdout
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
        "agent.reasoning",
        "agent.commentary",
        "human.steering",
        "agent.delegation",
        "subagent.report",
        "runtime.state",
        "runtime.unknown",
        "agent.reasoning",
        "agent.reasoning",
    ]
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


def test_a_payload_too_deep_to_read_stops_nothing(ledger, synced):
    deep = ledger.cycle("deep_field", "c0").tool_calling("f", {}, json.loads("[" * 500 + "]" * 500))
    decide(ledger)
    history = synced()
    assert [each.status for each in history.status().odd_records] == ["too_deep"]
    assert history.search("underpriced").hits
    assert history.forget(records=[deep.record_id]).ledger_records == [deep.record_id]


def test_a_cycle_goes_by_its_whole_id_and_its_agents_name(ledger, synced, cli):
    decide(ledger, "cycle-1")
    _, bet = decide(ledger, "cycle-10")
    history = synced()
    assert history.session("cycle-10").short_id == "deep_field/cycle-10"
    history.forget("deep_field/cycle-1")
    with pytest.raises(NotFoundError):
        history.forget(f"{bet.agent_id}/cycle-1")
    assert "10 on home" in cli("record", bet.record_id).stdout


@pytest.mark.parametrize("cycle", ["c1", "tracekeep.notices", "tracekeep.seals"])
@pytest.mark.parametrize("before", [0, 190])
def test_a_secret_goes_from_any_cycle_and_from_a_summary_that_cuts_it(
    cycle, before, ledger, synced
):
    ledger.cycle("deep_field", cycle).observing("A key", "x" * before + SECRET + " and more")
    history = synced()
    history.forget(secret=SECRET)
    assert files_holding(history.folder, SECRET[:8]) == set()


def test_forgetting_in_the_ledger_names_what_remains(ledger, synced):
    first, second = (ledger.cycle("ada", name).observing("A key", SECRET) for name in "ab")
    history = synced()
    (digest,) = history.forget(records=[first.record_id]).remaining_ledger_content
    assert history.forget(content=[digest]).remaining_ledger_records == [second.record_id]
    with pytest.raises(TracekeepError):
        history.forget(content=["abc"], dry_run=True)


def test_an_append_leaves_the_index_behind(ledger, synced):
    history = synced(Pi(1).turn("Go", "Done"))
    assert not history.freshness().behind
    decide(ledger)
    assert history.freshness().behind
    assert not synced().freshness().behind


def test_a_backup_without_the_key_keeps_no_earlier_one(ledger, synced, tmp_path):
    decide(ledger)
    history = synced()
    assert history.backup(tmp_path / "copy").holds_key
    assert not history.backup(tmp_path / "copy", include_key=False).holds_key
    assert not (tmp_path / "copy" / "ledger.key").exists()


def test_a_cycle_that_closed_is_finished_even_without_an_acting(ledger, synced, cli):
    with ledger.cycle("a", "idle") as cycle:
        cycle.observing("Nothing to do")
    with ledger.cycle("a", "ordered") as cycle:
        cycle.acting("order.place", "Twenty kettles", status="pending")
    with pytest.raises(KeyError), ledger.cycle("a", "failed") as cycle:
        cycle.observing("A tick")
        raise KeyError
    ledger.cycle("a", "open").observing("A tick")
    paused = ledger.cycle("a", "paused")
    paused.observing("A tick")
    paused.other("tracekeep.closed", {"paused": "approval"})
    history = synced()
    assert outcomes(history) == ["completed", "completed", "failed", None, None]
    assert history.digest().total.unfinished == 3
    assert "Twenty kettles" in cli("ledger", "pending").stdout
