import json

from builders import Claude
from support.queries import column, one, outcomes, parents, responses, rows, timeline


def test_a_turn_becomes_one_loop_of_items(synced):
    history = synced(Claude(1).turn("Build it", "It fails", "make", "no rule", exit_code=2))
    assert timeline(history, columns="role, text, failed, exit_code, tool_name") == [
        ("human.request", "Build it", None, None, None),
        ("agent.tool_call.shell", "make", None, None, "Bash"),
        ("tool.output", "Exit code 2\nno rule", 1, 2, "Bash"),
        ("agent.final_answer", "It fails", None, None, None),
    ]
    usage = {"input": 2220, "cached": 2000, "cache_write": 200, "output": 40}
    assert json.loads(one(history, "SELECT usage FROM loops")) == usage
    assert outcomes(history) == ["completed"]


def test_a_response_over_several_lines_counts_once_with_its_final_counts(synced):
    trace = Claude(1).ask("Go")
    withheld = {"type": "thinking", "thinking": "", "signature": "c2ln"}
    history = synced(trace.reply(withheld, "First", "Last", stop="end_turn"))
    assert rows(history, "SELECT input, output FROM model_calls") == [(1110, 20)]
    assert timeline(history)[1:] == [
        ("agent.reasoning", None),
        ("agent.commentary", "First"),
        ("agent.final_answer", "Last"),
    ]
    assert outcomes(history) == ["completed"]


def test_a_gateway_that_gives_every_response_one_id_still_counts_each(synced):
    trace = Claude(1)
    for text in ("One", "Two"):
        trace.ask(text).reply(text, stop="end_turn", message_id="msg_1")
    assert responses(synced(trace)) == {trace.id: 2}


def test_outcomes(synced):
    trace = Claude(1).ask("Stop").reply("Half a tho").interrupt().ask("Fail")
    trace.model = "<synthetic>"
    trace.reply("API Error: 400", stop="stop_sequence", isApiErrorMessage=True).ask("Still going")
    history = synced(trace)
    assert outcomes(history) == ["interrupted", "failed", None]
    assert timeline(history, where="role LIKE 'agent.%'") == [("agent.commentary", "Half a tho")]


def test_files_without_prompt_ids_or_stop_reasons_still_have_loops(synced):
    trace = Claude(1).user("One").reply("Looking").run("ls").reply("Done").user("Two").reply("Too")
    history = synced(trace)
    assert timeline(
        history, columns="text, role, evidence_strength", where="tool_name IS NULL"
    ) == [
        ("One", "human.request", "heuristic"),
        ("Looking", "agent.commentary", "structural"),
        ("Done", "agent.final_answer", "heuristic"),
        ("Two", "human.request", "heuristic"),
        ("Too", "agent.final_answer", "heuristic"),
    ]
    assert outcomes(history) == [None, None]


def test_a_prompt_that_starts_with_an_unknown_tag_is_human(synced):
    trace = Claude(1).user("<div>why is this blank?</div>").answer("CSS")
    trace.user("<command-name>/cost</command-name>").user(
        "<system-reminder>Be brief</system-reminder>"
    )
    assert [role for role, _ in timeline(synced(trace))] == [
        "human.request",
        "agent.final_answer",
        "runtime.context",
        "runtime.notice",
    ]


def test_a_prompt_typed_mid_turn_is_one_input_however_it_was_stored(synced):
    trace = Claude(1).ask("Go").run("sleep 9")
    trace.note("queue-operation", operation="enqueue", content="old")
    trace.note("queue-operation", operation="remove")
    trace.note("queue-operation", operation="enqueue", content="both")
    trace.note("queue-operation", operation="remove").steer("both")
    trace.note("queue-operation", operation="enqueue", content="reversed").steer("reversed")
    trace.note("queue-operation", operation="remove")
    trace.note("queue-operation", operation="enqueue", content="taken back")
    history = synced(trace.note("queue-operation", operation="popAll").answer("Done"))
    steering = timeline(
        history, columns="text, json_array_length(record_ids)", where="role = 'human.steering'"
    )
    assert steering == [("old", 2), ("both", 3), ("reversed", 1)]
    assert outcomes(history) == ["completed"]


def test_a_stop_hook_reopens_the_loop(synced):
    trace = Claude(1).ask("Go").answer("Done?").user("Stop hook feedback: tests fail", isMeta=True)
    history = synced(trace.entry("system", subtype="stop_hook_summary").answer("Done."))
    assert outcomes(history) == ["completed"]
    assert timeline(history, where="role LIKE 'agent.%'") == [
        ("agent.commentary", "Done?"),
        ("agent.final_answer", "Done."),
    ]


def test_parallel_results_on_sibling_branches_pair_by_id_and_stay_active(synced):
    trace = Claude(1).ask("Both")
    first, second = trace.tool_use("Bash", command="a"), trace.tool_use("Bash", command="b")
    fork_point = trace.reply(first, second, stop="tool_use").leaf
    trace.result(second, "B").leaf = fork_point
    history = synced(trace.result(first, "A").answer("Done").turn("Next", "Fine"))
    pairs = "SELECT c.text, o.text FROM items AS o JOIN items AS c ON c.item_id = o.call_item_id"
    assert sorted(rows(history, pairs)) == [("a", "A"), ("b", "B")]
    assert one(history, "SELECT min(active) FROM items") == 1


def test_a_rewound_branch_is_kept_inactive_until_it_is_taken_up_again(synced):
    trace = Claude(1).turn("One", "1")
    after_one = trace.leaf
    after_two = trace.turn("Two", "2").leaf
    trace.leaf = after_one
    history = synced(trace.turn("Three", "3"))
    assert timeline(history, columns="text", where="NOT active") == [("Two",), ("2",)]
    trace.leaf = after_two
    history = synced(trace.turn("Four", "4"))
    assert timeline(history, columns="text", where="NOT active") == [("Three",), ("3",)]
    assert column(history, "SELECT active FROM loops") == [1, 1, 0, 1]
    assert responses(history) == {trace.id: 4}


def test_a_line_written_twice_is_one_item_with_two_witnesses(synced):
    trace = Claude(1).turn("Same", "Yes").turn("Same", "Yes")
    trace.lines += trace.copied_lines()[:2]
    history = synced(trace)
    assert timeline(history, columns="json_array_length(record_ids)") == [(2,), (2,), (1,), (1,)]
    assert responses(history) == {trace.id: 2}


def test_a_subagent_is_a_session_whose_work_is_inside_its_loop(synced):
    parent = Claude(1).ask("Delegate")
    child = parent.delegate("Audit", "Launched").run("audit").answer("Clean")
    report = f"<task-notification><task-id>{child.id}</task-id></task-notification>"
    history = synced(
        parent.answer("Waiting").user(report, origin={"kind": "task-notification"}), child
    )
    assert parents(history, "delegated_from") == {child.id: (parent.id, "structural")}
    assert timeline(history, child, "role, loop_position")[:2] == [
        ("agent.delegation", 0),
        ("agent.tool_call.shell", 1),
    ]
    child_id = history.session(child.id).session_id
    links = "coalesce(semantic ->> '$.value.child_session_id', semantic ->> '$.value.source_session_id')"
    assert timeline(history, parent, f"role, {links}", f"{links} NOT NULL") == [
        ("agent.delegation", child_id),
        ("subagent.report", child_id),
    ]


def test_strangers_whose_subagents_share_a_short_id_stay_apart(synced):
    one_parent, other = Claude(1).ask("Go"), Claude(2).ask("Go")
    first = one_parent.delegate("A", "a", agent_id="a1b2c3d")
    assert synced(one_parent, first).session("a1b2c3d").delegated_from == one_parent.id
    history = synced(other, other.delegate("B", "b", agent_id="a1b2c3d"))
    assert parents(history, "delegated_from") == {
        f"a1b2c3d@{each.id}": (each.id, "structural") for each in (one_parent, other)
    }


def test_output_in_a_side_file_is_the_items_text_even_if_it_arrives_late(synced, home):
    trace = Claude(1).ask("Dump")
    saved = home / trace.folder() / trace.id / "tool-results" / "b1.txt"
    history = synced(
        trace.run("dump", f"<persisted-output>\nToo large. Saved to: {saved}\n\nPreview")
    )
    assert history.search("needle").hits == []
    saved.parent.mkdir(parents=True)
    saved.write_text("hay\nneedle\n")
    (hit,) = synced().search("needle").hits
    assert history.record(hit.record_ids[1]).content == b"hay\nneedle\n"


def test_a_compactions_call_counts_for_the_session_and_no_loop(synced, home):
    trace = Claude(1).turn("One", "1")
    log = Claude(1)
    log.entry(
        "attachment", attachment={"type": "model_call", "sent": {"model": "claude-haiku-4-5"}}
    )
    came = {"usage": {"input_tokens": 7, "output_tokens": 3}}
    log.entry("attachment", attachment={"type": "model_call", "came": came})
    path = home / trace.folder() / trace.id / "subagents" / "model-calls" / "calls.jsonl.record"
    path.parent.mkdir(parents=True)
    path.write_bytes(log.data())
    trace.entry("system", subtype="compact_boundary", content="Compacted", parentUuid=None)
    history = synced(trace.user("Summary", isCompactSummary=True))
    assert rows(history, "SELECT model, input FROM model_calls WHERE loop_id IS NULL") == [
        ("claude-haiku-4-5", 7)
    ]
    assert timeline(history, where="loop_id IS NULL")[1:] == [
        ("runtime.compaction_summary", "Summary")
    ]
    assert len(history.sessions().sessions) == 1


def test_a_first_line_that_names_no_session_does_not_lose_the_file(synced):
    trace = Claude(1).turn("One", "1").note("custom-title", customTitle="Mine")
    trace.lines.insert(0, {"type": "summary", "summary": "Earlier", "leafUuid": "x"})
    history = synced(trace.note("ai-title", aiTitle="Generated"))
    assert one(history, "SELECT name, identity_record_id FROM sessions") == ("Mine", 2)


def test_a_result_that_is_written_before_its_call_is_paired_with_it(synced):
    trace = Claude(1).ask("Go").run("make", "broken", 2)
    call = trace.lines.pop(-2)
    synced(trace)
    trace.lines.append(call)
    found = timeline(synced(trace), columns="tool_name, exit_code", where="role = 'tool.output'")
    assert found == [("Bash", 2)]


def notification(task, status):
    tags = f"<task-id>{task}</task-id><status>{status}</status>"
    return f"<task-notification>{tags}</task-notification>"


def test_the_end_of_a_background_task_is_an_output_of_its_call(synced):
    trace = Claude(1).ask("Go")
    trace.use("Bash", "Started", notes={"backgroundTaskId": "b1"}, command="make").answer("Waiting")
    trace.user(notification("b1", "failed")).user(notification("unseen", "completed"))
    found = timeline(synced(trace), columns="role, tool_name, failed", where="text LIKE '<task%'")
    assert found == [("tool.output", "Bash", 1), ("runtime.notice", None, None)]


def test_a_fetch_with_an_http_error_failed(synced):
    trace = Claude(1).ask("Go")
    for code in (200, 404):
        trace.use("WebFetch", "page", notes={"code": code}, url="https://example.com")
    assert timeline(synced(trace), columns="failed", where="role = 'tool.output'") == [(0,), (1,)]
