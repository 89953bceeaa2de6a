"""Stopped and steered turns as runtimes really write them, and stores that are not lines."""

import json

import pytest
from builders.cline import Cline
from builders.droid import Droid
from builders.hermes import Hermes
from builders.kimi import KimiCode
from builders.kiro import KiroClassic
from builders.openclaw import OpenClaw
from builders.qwen import Qwen
from builders.vibe import Vibe3
from support.invariants import check_invariants
from support.queries import column, one, parents, rows, timeline
from support.remains import files_holding

from tracekeep.errors import InvalidInputError


def sync(history, home, *traces):
    for trace in traces:
        trace.write(home)
    report = history.sync()
    assert (report.failed, report.skipped, report.odd_records) == ([], [], {})
    check_invariants(history)


def texts(history, role):
    return [text for (text,) in timeline(history, columns="text", where=f"role = '{role}'")]


def outcomes(history):
    return column(history, "SELECT outcome FROM loops ORDER BY loop_id")


def test_kimis_turn_that_yields_to_steering_goes_on(history, home):
    trace = KimiCode(1).ask("Test it").run("make test")
    trace.record("prompt.steered", promptIds=["typed"])
    trace.record("turn.ended", reason="completed", continuation="turn")
    trace.record("turn.prompt", input=[{"type": "text", "text": "And lint"}], promptId="typed")
    sync(history, home, trace.steer("And lint").answer("Both pass").turn("Next", "Done"))
    assert (texts(history, "human.steering"), outcomes(history)) == (
        ["And lint"],
        ["completed"] * 2,
    )


def test_what_kimi_writes_after_a_stop_is_no_answer_and_no_failure(history, home):
    trace = KimiCode(1).ask("Explain").event("tool.call", toolCallId="a", name="Bash", args={})
    trace.record("turn.cancel", target="active")
    trace.event("tool.result", toolCallId="a", result={"output": "Stopped", "isError": True})
    trace.event("content.part", part={"type": "text", "text": "It starts"})
    trace.event("step.end", finishReason="interrupted").steer("Reminder", kind="injection")
    sync(history, home, trace.record("turn.ended", reason="cancelled"))
    assert (texts(history, "agent.commentary"), outcomes(history)) == (
        ["It starts"],
        ["interrupted"],
    )
    assert one(history, "SELECT count(*) FROM items WHERE failed") == 0


def test_all_three_lines_of_kimis_undo_are_known(history, home):
    trace = KimiCode(1).turn("One", "Done").record("agent.switched", reason="undo")
    sync(history, home, trace.record("context.undo", count=1).record("context.undone"))
    assert column(history, "SELECT active FROM loops") == [0]


def test_a_short_id_is_more_than_what_all_ids_start_with(history, home):
    sync(history, home, trace := KimiCode(1).turn("One", "Done"))
    assert history.resume(trace.id).session.short_id == trace.id[:14]


def test_qwens_reply_that_never_ended_was_interrupted(history, home):
    trace = Qwen(1).ask("Explain").system("attribution_snapshot")
    trace.entry("assistant", {"text": "It starts"})
    sync(history, home, trace.ask("Again").system("attribution_snapshot").answer("Done"))
    assert texts(history, "agent.final_answer") == ["Done"]
    assert outcomes(history) == ["interrupted", "completed"]


def test_hermes_reply_with_no_reason_was_interrupted(history, home):
    trace = Hermes(1).turn("One", "Done", "ls").ask("Explain").message("assistant", "It starts")
    sync(history, home, trace)
    assert texts(history, "agent.final_answer") == ["Done"]
    assert outcomes(history) == ["completed", "interrupted"]


def test_clines_steering_is_told_from_its_reminders(history, home):
    trace = Cline(1).ask("Test it").run("make test").ask("And lint")
    trace.lines[-1]["metadata"] = {"userRunSpan": 0}
    trace.message("user", {"type": "text", "text": "Finish now"}, metadata={"userRunSpan": 0})
    sync(history, home, trace.answer("Both pass"))
    assert (texts(history, "human.steering"), outcomes(history)) == (["And lint"], ["completed"])


def test_clines_error_is_no_answer(history, home):
    trace, notes = Cline(1).ask("One"), {"displayOnly": True, "displayRole": "error"}
    trace.message("assistant", {"type": "text", "text": "Rejected"}, metadata=notes)
    sync(history, home, trace.turn("Two", "Done"))
    assert texts(history, "agent.final_answer") == ["Done"]
    assert outcomes(history) == ["failed", "completed"]


@pytest.mark.parametrize("before", ["unseen", "synced", "forgotten"])
def test_openclaws_cold_storage_is_read_once(before, history, home):
    trace = OpenClaw(1).turn("Cold needle", "Done", "ls")
    if before != "unseen":
        sync(history, home, trace)
    if before == "forgotten":
        history.forget(trace.id)
    trace.write_cold(home)
    sync(history, home)
    is_kept = before != "forgotten"
    assert texts(history, "human.request") == ["Cold needle"] * is_kept
    assert one(history, "SELECT count(*) FROM model_calls") == 2 * is_kept
    history.close()
    assert is_kept or files_holding(history.folder, "Cold needle") == set()


def test_openclaw_resumes_by_a_key_only_while_that_is_the_sessions(history, home):
    sync(history, home, trace := OpenClaw(1).turn("One", "Done"))
    assert history.resume(trace.id).command == ["openclaw", "tui", "--session", trace.key]
    later = trace.later(2).turn("Two", "Done")
    later.key = trace.key
    later.write(home)
    with pytest.raises(InvalidInputError, match="no longer has"):
        history.resume(trace.id)


def test_droids_turn_that_the_provider_rejects_has_failed(history, home):
    trace = Droid(1).ask("One")
    trace.lines.append({"type": "agent_turn_outcome", "reason": "model_request_rejected"})
    sync(history, home, trace)
    assert outcomes(history) == ["failed"]


def test_droids_continuation_keeps_its_tokens_when_its_parent_answers_again(history, home):
    first = Droid(1).turn("One", "Done")
    second = first.compacted(2, "So far").turn("Two", "Done", "ls")
    first.now = second.now
    sync(history, home, second, first.turn("Back", "Done"))
    assert one(history, "SELECT sum(input), sum(output) FROM model_calls") == (4440, 80)


def test_vibe_3s_edits_stops_and_subagents(history, home):
    child, trace = Vibe3(2), Vibe3(1).ask("Round it")
    child.id, child.kind, child.parent = f"child-{1:024}", "subagent", trace.id
    change = {"file_path": "cart.py", "content": [{"old_str": "a", "new_str": "b"}]}
    trace.use("file_system.search_replace", change, {})
    trace.use("agents.spawn", {"task": "Audit"}, {}, childSessionId=child.id)
    trace.use("file_system.bash", {"command": "sleep 9"}, None, "cancelled").turn("Next", "Done")
    sync(history, home, trace, child.turn("Audit", "Fine"))
    assert rows(history, "SELECT file, exact FROM edits") == [("/work/shop/cart.py", 1)]
    assert parents(history, "delegated_from")[child.id][0] == trace.id
    assert sorted(outcomes(history)) == ["completed", "completed", "interrupted"]


def test_vibes_session_stays_whole_while_its_new_snapshot_is_not_archived(history, home):
    sync(history, home, trace := Vibe3(1).turn("One", "Done"))
    (home / trace.place()).write_text(json.dumps({"generation": f"{90:016}"}))
    sync(history, home)
    assert texts(history, "human.request") == ["One"]


def test_vibes_list_of_sessions_does_not_outlive_a_forgotten_one(history, home):
    listing = (trace := Vibe3(1).turn("One", "Done")).write(home).parents[2] / ".session-index.json"
    listing.write_text('{"preview": "One"}')
    sync(history, home)
    history.forget(trace.id)
    assert one(history, "SELECT count(*) FROM sources") == 0


def test_kiros_turns_outlive_a_compaction_and_its_logins_are_not_kept(history, home, tmp_path):
    trace = KiroClassic(1).turn("One", "Done", "ls")
    sync(history, home, trace)
    trace.lines, trace.summary = [7], ["So far", {}]
    trace.ask("Two").use("execute_bash", {"command": "rm x"}, {}, "CancelledToolUses", prompt="No")
    sync(history, home, trace.answer("Left alone"))
    (saved := tmp_path / "saved.json").write_text(trace.document())
    history.sync(saved)
    assert texts(history, "human.request") == ["One", "Two"]
    assert texts(history, "human.steering") == ["No"]
    assert texts(history, "runtime.compaction_summary") == ["So far"]
    (restored,) = history.restore(trace.id, to=tmp_path / "out").written
    with open(restored.path, encoding="utf-8") as file:
        assert json.load(file) == json.loads(trace.document())
    history.close()
    assert files_holding(history.folder, "planted-login") == set()
