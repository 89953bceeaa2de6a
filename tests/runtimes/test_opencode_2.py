"""OpenCode 2, the upgrade to it, and what is read alike in both releases."""

import json
from contextlib import closing

import pytest
from builders import OpenCode, OpenCode2
from support.corpora import RECORDED, needs_recorded
from support.expected import check_scenario
from support.invariants import check_invariants
from support.queries import column, one, parents, rows

from tracekeep import History

SCENARIOS = sorted((RECORDED.parent / "more/recorded/opencode-2").glob("*/expected.json"))
both_releases = pytest.mark.parametrize("builder", [OpenCode, OpenCode2])


def said(history, where="active"):
    query = f"SELECT role, text FROM items WHERE {where} AND role != 'agent.tool_call'"
    return rows(history, f"{query} ORDER BY item_id")


def requests(history, where="active"):
    return [text for role, text in said(history, where) if role == "human.request"]


def output(history):
    return one(history, "SELECT sum(output) FROM model_calls")


def call(trace, tool, **state):
    return trace.reply(
        {"type": "tool", "tool": tool, "state": {"input": {}, **state}}, "tool-calls"
    )


@needs_recorded
@pytest.mark.parametrize("script", SCENARIOS, ids=lambda path: path.parent.name)
def test_a_recorded_scenario_agrees_with_its_script_and_so_do_its_exports(
    script, history, tmp_path
):
    expected = json.loads(script.read_text(encoding="utf-8"))
    report = history.sync(script.parent / "home")
    assert (report.failed, report.odd_records) == ([], {})
    check_invariants(history)
    check_scenario(history, expected)

    assert history.restore(all=True, to=tmp_path / "restored").failed == []
    with History(tmp_path / "other") as other:
        assert other.sync(tmp_path / "restored").odd_records == {}
        check_scenario(other, expected)
    history.sync(tmp_path / "restored")
    check_scenario(history, expected)


@pytest.mark.parametrize("part_rows", [False, True])
def test_a_session_is_read_and_restored_as_an_export(part_rows, synced, tmp_path):
    trace = OpenCode2(1).ask("Test it").run("pytest", "1 failed", 1).ask("Be quick").answer("Red")
    trace.part_rows = part_rows
    history = synced(trace.ask("Again").run("pytest").idle("interrupted"))
    assert column(history, "SELECT outcome FROM loops") == ["completed", "interrupted"]
    assert said(history, "role = 'human.steering'") == [("human.steering", "Be quick")]
    assert rows(history, "SELECT text, exit_code FROM items WHERE failed") == [("1 failed", 1)]
    assert output(history) == 60

    (file,) = history.restore(all=True, to=tmp_path / "out").written
    with open(file.path, encoding="utf-8") as stream:
        export = json.load(stream)
    assert export["messages"] == trace.lines
    assert export["info"]["location"] == {"directory": trace.cwd}


@pytest.mark.parametrize("synced_before", [False, True])
def test_an_upgraded_session_and_its_fork_count_once(synced_before, synced, home):
    old, left_behind = OpenCode(1).turn("One", "1").turn("Two", "2"), OpenCode(2).turn("Old", "0")
    old.write(home)
    if synced_before:
        synced()
    new = OpenCode2.upgraded(old).turn("Three", "3")
    fork = new.fork(3).turn("Four", "4")
    history = synced(left_behind, new, fork)
    assert sorted(requests(history, "NOT inherited")) == ["Four", "Old", "One", "Three", "Two"]
    assert requests(history, "inherited") == ["One", "Two", "Three"]
    assert parents(history, "forked_from")[fork.id][0] == old.id
    assert output(history) == 100


@pytest.mark.parametrize("synced_before", [False, True])
def test_an_undo_after_the_upgrade_is_not_revived_by_the_old_tables(synced_before, synced, home):
    old = OpenCode(1).turn("One", "1").turn("Two", "2")
    old.write(home)
    new = OpenCode2.upgraded(old)
    if synced_before:
        synced(new)
    del new.lines[2:]
    history = synced(new.turn("Instead", "3"))
    assert (requests(history), requests(history, "NOT active")) == (["One", "Instead"], ["Two"])
    assert output(history) == 60


def test_a_session_deleted_after_the_upgrade_stays_whole(synced, home, tmp_path):
    old = OpenCode(1).turn("One", "1")
    new = OpenCode2.upgraded(old).turn("Two", "2")
    synced(old, new)
    with closing(new.connect(home)) as db:
        db.executescript("DELETE FROM session_v2; DELETE FROM session_message")
    history = synced()
    assert requests(history) == ["One", "Two"]
    history.restore(all=True, to=tmp_path / "out")
    (export,) = (tmp_path / "out").rglob("*.json")
    assert json.loads(export.read_bytes())["messages"] == new.lines


def test_an_attachment_that_is_stored_apart_is_restored_in_its_message(synced, home, tmp_path):
    digest, image = "5" * 64, {"mime": "image/png", "source": {"type": "inline"}}
    trace = OpenCode2(1).message("user", text="See", files=[image | {"uri": f"media:{digest}"}])
    with closing(trace.connect(home)) as db, db:
        db.executescript("CREATE TABLE blob (hash, data); CREATE TABLE blob_ref (session_id, hash)")
        db.execute("INSERT INTO blob VALUES (?, x'89504e47')", [digest])
        db.execute("INSERT INTO blob_ref VALUES (?, ?)", [trace.id, digest])
    synced(trace).restore(all=True, to=tmp_path / "out")
    (export,) = (tmp_path / "out").rglob("*.json")
    assert json.loads(export.read_bytes())["messages"][0]["files"] == [image | {"data": "iVBORw=="}]


def test_a_forgotten_session_does_not_come_back_with_the_upgrade(synced):
    old = OpenCode(1).turn("One", "1")
    synced(old).forget(project="shop")
    new = OpenCode2.upgraded(old)
    assert said(synced(new)) == []
    assert requests(synced(new.turn("Two", "2"))) == ["Two"]


def test_other_speakers_are_not_the_person(synced):
    trace = OpenCode2(1).ask("<system-reminder>Note: a.py is open</system-reminder>\nFix it")
    trace.answer("Asked").message("synthetic", text="Fixed", metadata={"childID": "ses_child"})
    trace.answer("Done").message("shell", command="ls", output={"output": "a.py"})
    history = synced(trace.message("compaction", summary="So far").idle())
    assert said(history, "role NOT GLOB 'agent.*' AND role != 'runtime.context'") == [
        ("human.request", "Fix it"),
        ("subagent.report", "Fixed"),
        ("runtime.compaction_summary", "So far"),
    ]
    assert column(history, "SELECT outcome FROM loops") == ["completed"] * 2


@pytest.mark.parametrize(
    ("builder", "error", "failed", "steering"),
    [
        (
            OpenCode,
            "The user rejected permission to use this specific tool call with the following "
            "feedback: Use git",
            False,
            ["Use git"],
        ),
        (OpenCode2, {"type": "permission.rejected", "message": "Use git"}, False, ["Use git"]),
        (OpenCode2, {"type": "aborted", "message": "The user declined this tool call"}, False, []),
        (OpenCode2, {"type": "permission.rejected", "message": "Permission denied: rm"}, True, []),
    ],
)
def test_a_refusal_is_no_failure(builder, error, failed, steering, synced):
    history = synced(call(builder(1).ask("Clean"), "edit", status="error", error=error))
    assert one(history, "SELECT count(*) FROM items WHERE failed") == failed
    assert column(history, "SELECT text FROM items WHERE role = 'human.steering'") == steering


@both_releases
def test_an_answer_to_a_question_is_steering(builder, synced):
    answered = {"status": "completed", "output": "Answered", "metadata": {"answers": [["Blue"]]}}
    history = synced(call(builder(1).ask("Paint"), "question", **answered))
    assert said(history, "role = 'human.steering'") == [("human.steering", "Blue")]


@both_releases
def test_a_placeholder_is_no_title(builder, synced):
    trace = builder(1).turn("Round the total", "Done")
    trace.title = "New session - 2026-03-02T09:00:00.000Z"
    assert one(synced(trace), "SELECT title FROM sessions") == "Round the total"
    trace.title = "Rounding"
    assert one(synced(trace.turn("Thanks", "Welcome")), "SELECT title FROM sessions") == "Rounding"


@both_releases
def test_a_local_model_costs_nothing(builder, synced):
    trace = builder(1)
    trace.provider = "ollama"
    assert one(synced(trace.turn("One", "1")), "SELECT sum(cost_usd) FROM model_calls") == 0
