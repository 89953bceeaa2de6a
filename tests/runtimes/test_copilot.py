"""Copilot CLI's rotated files, its store of usage, and who spoke."""

import sqlite3
from contextlib import closing

import apsw
import pytest
from builders import Copilot
from support.queries import column, contents, one, rows

from tracekeep import History


def inputs(history):
    return rows(history, "SELECT role, text FROM items WHERE role GLOB 'human.*' ORDER BY item_id")


def totals(history):
    query = "SELECT count(*), sum(input), round(sum(cost_usd), 4) FROM model_calls"
    return rows(history, query)[0]


@pytest.mark.parametrize("order", ["at once", "between syncs", "newest file first"])
@pytest.mark.parametrize("same_ids", [True, False])
def test_rotated_files_are_one_history(order, same_ids, synced, history, home, cli, tmp_path):
    trace = Copilot(1).turn("Ask 0", "Done")
    for number in (1, 2):
        if order != "at once":
            synced(trace)
        trace.rotate(same_ids).turn(f"Ask {number}", "Done")
        if order == "newest file first":
            history.sync(trace.write(home))
    synced(trace.shut_down())
    assert inputs(history) == [("human.request", f"Ask {number}") for number in range(3)]
    assert totals(history)[1] == 3330
    cli("audit")

    history.restore(all=True, to=tmp_path / "out")
    written = {path.name: path.read_bytes() for path in home.rglob("*.jsonl")}
    assert {p.name: p.read_bytes() for p in (tmp_path / "out").rglob("events*")} == written


def test_a_rotated_file_that_was_archived_undated_keeps_its_place(synced):
    trace = Copilot(1).turn("Ask 0", "Done").turn("Ask 1", "Done")
    history = synced(trace.rotate(True).turn("Ask 2", "Done"))
    with closing(apsw.Connection(str(history.folder / "evidence.db"))) as db:
        db.execute("UPDATE sources SET started_at = NULL WHERE name = 'events.jsonl'")
    history.rebuild()
    assert inputs(history) == [("human.request", f"Ask {number}") for number in range(3)]


@pytest.mark.parametrize("store_first", [True, False])
@pytest.mark.parametrize("lost", [0, 1])
def test_the_store_and_a_total_count_once(store_first, lost, history, home, tmp_path):
    trace = Copilot(1)
    trace.credits = 2
    trace.turn("One", "1").turn("Two", "2", "ls")
    del trace.requests[:lost]
    steps = [lambda: trace.write_store(home), lambda: trace.write(home)]
    for step in (
        [*steps, trace.shut_down, steps[1]] if store_first else [trace.shut_down, *steps[::-1]]
    ):
        step()
        history.sync()
    assert totals(history) == (3, 3330, 0.06)
    by_loop = column(history, "SELECT usage ->> 'input' FROM loops ORDER BY loop_id")
    assert by_loop[lost:] == [1110, 2220][lost:]
    with History(tmp_path / "whole") as whole:
        whole.sync()
        assert contents(whole) == contents(history)


def test_a_session_that_never_shut_down_has_the_stores_usage(synced, home, tmp_path):
    trace = Copilot(1).turn("One", "1").turn("Two", "2")
    trace.write_store(home)
    history = synced(trace)
    assert totals(history)[:2] == (2, 2220)

    report = history.restore(all=True, to=tmp_path / "out")
    assert report.failed == []
    assert [(each.path, "not put back" in each.problem) for each in report.incomplete] == [
        ("session-store.db", True)
    ]
    assert (tmp_path / "out" / trace.place()).read_bytes() == trace.data()
    (store,) = (tmp_path / "out").rglob("*.sqlite")
    with closing(sqlite3.connect(store)) as db:
        assert db.execute("SELECT count(*) FROM assistant_usage_events").fetchone() == (2,)


@pytest.mark.parametrize("carried_over", [True, False])
def test_credits_count_once_across_a_resume(carried_over, synced):
    trace = Copilot(1)
    trace.credits = 2
    trace.turn("One", "1").shut_down().event("session.resume")
    trace.responses *= carried_over
    assert totals(synced(trace.turn("Two", "2", "ls").shut_down())) == (2, 3330, 0.06)


def test_a_total_has_a_compactions_credits_but_not_its_tokens(synced):
    used = {"inputTokens": 500, "outputTokens": 5, "copilotUsage": {"totalNanoAiu": 1e9}}
    trace = Copilot(1).turn("One", "1")
    trace.event("session.compaction_complete", compactionTokensUsed=used)
    trace.credits = 3
    assert totals(synced(trace.shut_down())) == (2, 1610, 0.03)


def test_a_total_is_not_priced_as_one_long_request(synced):
    trace = Copilot(1)
    trace.model = "gpt-5.5"
    small = totals(synced(trace.turn("One", "1").shut_down()))[2]
    trace.responses = 1000
    assert totals(synced(trace.shut_down()))[2] == pytest.approx(1000 * small, rel=0.02)


def test_who_spoke(synced):
    trace = Copilot(1).ask("<system_reminder>Be brief</system_reminder>\nClean up")
    trace.reply("", {"toolCallId": "rm", "name": "bash", "arguments": {"command": "rm -r x"}})
    denied = {"kind": "denied-interactively-by-user", "feedback": "Keep x"}
    trace.event("permission.completed", toolCallId="rm", result=denied)
    trace.event("tool.execution_complete", toolCallId="rm", success=False, error={"message": "No"})
    trace.reply("", {"toolCallId": "ask", "name": "ask_user"})
    answer = {"content": "User responded: Only y"}
    trace.event("tool.execution_complete", toolCallId="ask", success=True, result=answer)
    trace.answer("Done").event("user.message", content="Report", source="agent-7").answer("Sent")
    trace.event("skill.invoked", name="pdf", arguments="a.pdf", trigger="user-invoked", content="…")
    history = synced(trace.event("user.message", content="…", source="skill-pdf").answer("Read"))
    assert inputs(history) == [
        ("human.request", "Clean up"),
        ("human.steering", "Keep x"),
        ("human.steering", "Only y"),
        ("human.request", "/pdf a.pdf"),
    ]
    assert one(history, "SELECT count(*) FROM items WHERE failed") == 0


def test_the_title_git_and_the_permission_mode_are_facts(synced):
    git = {"gitRoot": "/work/shop", "branch": "tax", "headCommit": "abc1", "repository": "co/shop"}
    trace = Copilot(1).event("session.resume", context=git).turn("One", "1")
    trace.event("session.title_changed", title="Taxes")
    trace.event("session.permissions_changed", mode="allow-all")
    history = synced(trace.event("session.context_changed", branch="main"))
    assert rows(history, "SELECT kind, value FROM session_facts ORDER BY record_id, kind") == [
        ("branch", "tax"),
        ("commit", "abc1"),
        ("remote", "https://github.com/co/shop"),
        ("repository", "/work/shop"),
        ("title", "Taxes"),
        ("permission_mode", "allow-all"),
        ("branch", "main"),
    ]


def test_a_forgotten_sessions_rows_stay_out_and_its_later_ones_count(synced, home):
    trace = Copilot(1).turn("One", "1")
    trace.write_store(home)
    synced(trace).forget(project="shop")
    Copilot(2).write_store(home)
    assert totals(synced())[0] == 0
    trace.turn("Two", "2").write_store(home)
    assert totals(synced(trace))[:2] == (1, 1110)
