"""What the four do beyond the rules that all runtimes share."""

import json
import sqlite3
from contextlib import closing

import pytest
from builders.cline import Cline, ClineTask
from builders.droid import Droid
from builders.hermes import Hermes
from builders.kimi import KimiCli, KimiCode
from support.invariants import check_invariants
from support.queries import column, facts, files_under, one, parents, rows, timeline
from support.remains import files_holding

from tracekeep import History
from tracekeep.index.lines import Feeder


def sync(history, home, *traces):
    for trace in traces:
        trace.write(home)
        report = history.sync()
        assert (report.failed, report.skipped, report.odd_records) == ([], [], {})
    check_invariants(history)


def outputs_by_session(history):
    query = "SELECT native_id, sum(output) FROM model_calls JOIN sessions USING (session_id)"
    return dict(rows(history, f"{query} GROUP BY 1"))


def children(history):
    return column(
        history,
        "SELECT native_id FROM items JOIN sessions"
        " ON sessions.session_id = semantic ->> '$.value.child_session_id' ORDER BY item_id",
    )


def active(history):
    return timeline(history, columns="text, active", where="role = 'human.request'")


@pytest.mark.parametrize("step", [1, -1])
def test_droid_counts_a_compacted_sessions_tokens_once(history, home, step):
    first = Droid(1).turn("One", "Done", "ls")
    second = first.compacted(2, "So far").turn("Two", "Done")
    third = second.compacted(3, "Since").turn("Three", "Done")
    fork = third.fork(4).turn("Four", "Done")
    sync(history, home, *[first, second, third, fork][::step])
    assert outputs_by_session(history) == {first.id: 40, second.id: 20, third.id: 20, fork.id: 20}
    sync(history, home, third.turn("More", "Done"))
    assert outputs_by_session(history)[third.id] == 40
    costs = column(history, "SELECT round(cost_usd / output, 9) FROM model_calls")
    assert len(set(costs)) == 1 and costs[0] > 0


def test_droid_doubts_the_share_of_a_parent_that_went_on(history, home):
    first = Droid(1).turn("One", "Done")
    second = first.compacted(2, "So far").turn("Two", "Done", "ls")
    first.now = second.now
    sync(history, home, second, first.turn("Back", "Done"))
    assert history.usage().total.lower_bound_calls == 1


def test_droid_pairs_a_subagent_with_its_call(history, home):
    parent = Droid(1).ask("Go").use("Task", {"prompt": "Audit"}, "Fine").answer("Done")
    call_id = parent.lines[2]["message"]["content"][0]["id"]
    child = Droid(2, callingSessionId=parent.id, callingToolUseId=call_id).turn("Audit", "Fine")
    sync(history, home, child, parent)
    assert children(history) == [child.id]
    assert parents(history, "delegated_from")[child.id][0] == parent.id


@pytest.mark.parametrize("builder", [Droid, KimiCode])
def test_a_changed_side_file_does_not_have_the_trace_read_again(builder, history, home):
    trace = builder(1).turn("One", "Done", "cat log", "x" * 200_000)
    sync(history, home, trace, trace.turn("Two", "Done"))
    trace.turn("Two", "Done").write(home)
    history.sync()
    trace.state = {"title": "New"}
    trace.turn("Three", "Done").write(home)
    with pytest.MonkeyPatch.context() as patch:
        fed, feed = [], Feeder.feed
        patch.setattr(Feeder, "feed", lambda *given: fed.append(1) or feed(*given))
        history.sync()
    assert 0 < len(fed) <= 6
    assert outputs_by_session(history) == {trace.id: 100}


@pytest.mark.parametrize("step", [1, -1])
def test_kimi_has_a_subagent_once_though_forks_copy_it(history, home, tmp_path, step):
    first = KimiCode(1).ask("Go").delegate("Audit", "Fine").answer("Done")
    second = first.fork(2).ask("More").delegate("Lint", "Clean").answer("Done")
    third = second.fork(3).turn("Else", "Done")
    for trace in (first, second, third):
        trace.write(home)
    for trace in (first, second, third)[::step]:
        history.sync((home / trace.place()).parents[2])
    check_invariants(history)
    launchers = {child: link[0] for child, link in parents(history, "delegated_from").items()}
    assert launchers == {"agent-0": first.id, "agent-1": second.id}
    own = {first.id: 40, second.id: 40, third.id: 20, "agent-0": 20, "agent-1": 20}
    assert outputs_by_session(history) == own
    assert history.restore(all=True, to=tmp_path / "out").failed == []
    assert files_under(tmp_path / "out") == files_under(home)


def test_kimi_steering_undo_refusal_and_interrupt(history, home):
    trace = KimiCode(1).ask("One").run("ls").steer("Faster", kind="user").answer("Done")
    trace.turn("Wrong", "Done").record("context.undo", count=1).ask("Three").step()
    trace.event("tool.call", toolCallId="c", name="Bash", args={"command": "rm x"})
    refusal = {"decision": "rejected", "feedback": "Keep it"}
    trace.record("permission.record_approval_result", toolCallId="c", result=refusal)
    trace.event("tool.result", toolCallId="c", result={"output": "Not run", "isError": True})
    sync(history, home, trace.record("turn.cancel").record("turn.ended", reason="cancelled"))
    assert active(history) == [("One", 1), ("Wrong", 0), ("Three", 1)]
    steering = column(history, "SELECT text FROM items WHERE role = 'human.steering'")
    assert steering == ["Faster", "Keep it"]
    assert column(history, "SELECT outcome FROM loops")[-1] == "interrupted"
    assert one(history, "SELECT count(*) FROM items WHERE failed") == 0


def test_kimi_takes_a_prompt_during_the_last_step_for_steering(history, home):
    trace = KimiCode(1).ask("One").step().event("content.part", part={"text": "Done"})
    trace.event("step.end", finishReason="end_turn").steer("Also", kind="user").answer("Both")
    sync(history, home, trace)
    assert column(history, "SELECT role FROM items ORDER BY item_id") == [
        "human.request",
        "agent.commentary",
        "human.steering",
        "agent.final_answer",
    ]


def test_cline_has_a_call_for_each_command(history, home):
    results = [
        {"result": "a", "success": True},
        {"result": "", "error": "Command exited with code 2", "success": False},
    ]
    commands = ["ls", {"command": "grep", "args": ["a b", "c"]}]
    trace = Cline(1).ask("Go").use("run_commands", {"commands": commands}, results)
    sync(history, home, trace)
    assert rows(
        history,
        "SELECT call.text, out.failed, out.exit_code FROM items AS out"
        " JOIN items AS call ON call.item_id = out.call_item_id ORDER BY out.item_id",
    ) == [("ls", 0, None), ("grep 'a b' c", 1, 2)]


@pytest.mark.parametrize("step", [1, -1])
def test_cline_pairs_two_subagents_of_one_task_by_time(history, home, step):
    parent, started = Cline(1), []
    for agent in "ba":
        parent.ask("Go").use("spawn_agent", {"task": "Audit"}, "Fine").answer("Done")
        started.append(Cline(agent, start=parent.now).turn("Audit", "Fine"))
        started[-1].id, parent.now = f"{parent.id}__agent_{agent}", started[-1].now
    sync(history, home, *[parent, *started][::step])
    assert children(history) == [each.id for each in started]
    assert column(history, "SELECT project FROM sessions") == [parent.cwd] * 3


def test_hermes_has_each_message_once_after_compactions(history, home, tmp_path):
    trace = Hermes(1).turn("Go on", "Done", "ls").turn("Go on", "Done")
    sync(history, home, trace)
    sync(history, home, trace.compact("First").turn("Go on", "Done"))
    sync(history, home, trace.compact("Second").turn("Last", "Done"))
    assert active(history) == [("Go on", 1)] * 3 + [("Last", 1)]
    summaries = "SELECT count(*) FROM items WHERE role = 'runtime.compaction_summary'"
    assert one(history, summaries) == 2
    with History(tmp_path / "whole") as at_once:
        at_once.sync()
        assert facts(at_once) == facts(history)
    fork = trace.fork(2).turn("Go on", "Done")
    sync(history, home, fork)
    assert one(history, "SELECT count(*) FROM loops WHERE NOT inherited") == 5


def test_hermes_undo_steering_and_images(history, home):
    steering = "\n\n[OUT-OF-BAND USER MESSAGE — mid-turn]\nFaster\n[/OUT-OF-BAND USER MESSAGE]"
    parts = [{"type": "text", "text": "See"}, {"type": "image_url", "image_url": {"url": "x"}}]
    trace = Hermes(1).ask(f"\0json:{json.dumps(parts)}")
    trace.use("terminal", {"command": "ls"}, {"output": "a", "exit_code": 0}, steering)
    sync(history, home, trace.answer("Done").turn("Wrong", "Done").turn("Worse", "Done"))
    with closing(sqlite3.connect(home / trace.place())) as db, db:
        db.execute("UPDATE messages SET active = 0 WHERE id IN (5, 6)")
        db.execute("DELETE FROM messages WHERE id > 6")
    history.sync()
    assert active(history) == [("See", 1), ("Wrong", 0), ("Worse", 0)]
    assert one(history, "SELECT text FROM items WHERE role = 'human.steering'") == "Faster"
    assert one(history, "SELECT text FROM items WHERE role = 'tool.output'") == "a"


def test_hermes_profiles_are_found(history, home, tmp_path):
    Hermes(1).turn("One", "Done").write(tmp_path)
    (home / ".hermes/profiles").mkdir(parents=True)
    (tmp_path / ".hermes").rename(home / ".hermes/profiles/work")
    sync(history, home, Hermes(2).turn("Two", "Done"))
    assert sorted(active(history)) == [("One", 1), ("Two", 1)]


@pytest.mark.parametrize("builder", [Cline, ClineTask, Droid, Hermes, KimiCli, KimiCode])
def test_a_forgotten_session_that_goes_on_keeps_only_its_new_work(builder, history, home):
    trace = builder(1).turn("First needle", "Old answer", "ls")
    sync(history, home, trace)
    history.forget(project=trace.cwd)
    trace.turn("Second", "Done").write(home)
    history.sync()
    assert active(history) == [("Second", 1)]
    history.close()
    assert files_holding(history.folder, "First needle") == set()


def test_a_task_of_clines_extension_has_edits_refusals_and_half_an_emoji(history, home):
    pair = "------- SEARCH\na\n=======\nb\nc\n+++++++ REPLACE"
    edit = {"tool": "editedExistingFile", "path": "cart.py", "content": pair}
    trace = ClineTask(1).ask("Go \ud83d").use("tool", edit, "The content was successfully saved")
    trace.use("command", "rm xREQ_APP", "The user denied this operation.").answer("Done")
    sync(history, home, trace)
    assert active(history) == [("Go \ufffd", 1)]
    edits = rows(history, "SELECT file, lines_added, lines_removed FROM edits ORDER BY item_id")
    assert edits[0] == ("/work/shop/cart.py", 2, 1)
    assert one(history, "SELECT count(*) FROM items WHERE failed") == 0


def test_resume_says_that_hermes_cannot_take_a_session_back(history, home):
    sync(history, home, trace := Hermes(1).turn("One", "Done"))
    (home / trace.place()).unlink()
    assert "no longer has it" in " ".join(history.resume(trace.id).problems)


def test_what_kimi_code_took_over_from_kimi_cli_counts_once(history, home):
    old = KimiCli(1).turn("One", "Done")
    new = KimiCode(2, custom={"kimi_cli_session_id": old.id})
    new.id = f"ses_{old.id}"
    for role, text in (("user", "One"), ("assistant", "Done")):
        message = {"role": role, "content": [{"type": "text", "text": text}]}
        new.lines.append({"type": "context.append_message", "message": message})
    sync(history, home, new.turn("Two", "Done"), old)
    own = "SELECT text FROM items WHERE role = 'human.request' AND NOT inherited ORDER BY 1"
    assert column(history, own) == ["One", "Two"]


@pytest.mark.parametrize("builder", [Cline, ClineTask])
def test_a_forgotten_record_stays_out_of_a_rewritten_file(builder, history, home):
    sync(history, home, trace := builder(1).turn("First needle", "Done"))
    history.forget(records=[one(history, "SELECT record_ids ->> 0 FROM items LIMIT 1")])
    trace.turn("Second", "Done").write(home)
    history.sync()
    history.close()
    assert files_holding(history.folder, "First needle") == set()
