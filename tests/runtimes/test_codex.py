import json

from builders import Codex
from support.queries import column, one, outcomes, parents, responses, rows, timeline


def test_a_message_on_both_tracks_is_one_item_in_either_order(synced):
    trace = Codex(1).start().event("user_message", message="Go").message("user", "Go")
    trace.message("assistant", "Done", phase="final_answer").event("agent_message", message="Done")
    history = synced(trace.event("task_complete", turn_id=trace.turn_id).turn("Again", "Done"))
    assert timeline(history, columns="role, text, json_array_length(record_ids)") == [
        ("human.request", "Go", 2),
        ("agent.final_answer", "Done", 2),
        ("human.request", "Again", 2),
        ("agent.final_answer", "Done", 2),
    ]


def test_injected_text_is_not_human_and_opens_no_loop(synced):
    trace = Codex(1).message("user", "<environment_context>zsh</environment_context>")
    history = synced(trace.message("developer", "Be brief").turn("Go", "Done"))
    assert timeline(history, columns="role, loop_id IS NULL, semantic ->> '$.value.category'")[
        :3
    ] == [
        ("runtime.context", 1, "environment"),
        ("runtime.instructions", 1, "project"),
        ("human.request", 0, None),
    ]
    assert outcomes(history) == ["completed"]


def test_a_repeated_count_is_one_call_and_equal_calls_are_two(synced):
    trace = Codex(1).ask("Go").count().count(new=False).count()
    trace.responses = 0  # The counter is reset.
    history = synced(trace.count())
    assert (
        rows(history, "SELECT input, cached, output, reasoning FROM model_calls")
        == [(1110, 1000, 20, 5)] * 3
    )


def test_totals_alone_never_give_negative_usage(synced):
    trace = Codex(1).ask("Go")
    for reached in (2, 5, 1):
        trace.event("token_count", info={"total_token_usage": Codex.tokens(reached)})
    assert column(synced(trace), "SELECT output FROM model_calls") == [40, 60, 20]


def test_a_usage_record_silences_the_token_count(synced):
    trace = Codex(1).ask("Go")
    trace.add("token_usage_record", turn_id=trace.turn_id, response_id="r1", usage=Codex.tokens())
    trace.add("token_usage_record", thread_id="another", response_id="r2", usage=Codex.tokens())
    assert responses(synced(trace.count())) == {trace.id: 1}


def test_a_manual_compaction_is_no_loop_but_its_call_counts(synced):
    trace = Codex(1).turn("One", "1").start()
    trace.add("token_usage_record", turn_id=trace.turn_id, response_id="r", usage=Codex.tokens())
    synced(trace)
    trace.add("compacted", message="Summary", compaction_response_id="r", replacement_history=[{}])
    history = synced(trace.event("task_complete", turn_id=trace.turn_id).ask("Two"))
    assert outcomes(history) == ["completed", None]
    assert timeline(history, where="loop_id IS NULL") == [("runtime.compaction_summary", "Summary")]
    assert column(history, "SELECT loop_id IS NULL FROM model_calls") == [0, 1]


def test_old_files_have_a_loop_for_each_request_not_each_context(synced):
    trace = Codex(1)
    for text in ("One", "Two"):
        trace.steer(text).add("turn_context", model="gpt-5").say("Looking").run("ls")
        trace.add("turn_context", model="gpt-5").say(f"{text} done")
    history = synced(trace)
    assert (
        rows(history, "SELECT model ->> 'id', evidence_strength FROM loops")
        == [("gpt-5", "heuristic")] * 2
    )
    ends = "role IN ('human.request', 'agent.final_answer')"
    assert timeline(history, columns="text, loop_position, evidence_strength", where=ends) == [
        ("One", 0, "structural"),
        ("One done", 4, "heuristic"),
        ("Two", 0, "structural"),
        ("Two done", 4, "heuristic"),
    ]


def test_the_first_releases_lines_have_no_envelope(synced):
    trace = Codex(1)
    said = [
        {"type": "message", "role": role, "content": [{"text": role}]}
        for role in ("user", "assistant")
    ]
    trace.lines = [
        {"id": trace.id, "timestamp": trace.tick(), "instructions": None},
        {"record_type": "state"},
        *said,
    ]
    assert timeline(synced(trace)) == [
        ("human.request", "user"),
        ("agent.final_answer", "assistant"),
    ]


def test_an_ending_event_joins_its_output_and_its_loop_however_late(synced):
    trace = Codex(1).ask("Serve")
    first_turn, call_id = trace.turn_id, trace.call("exec_command", cmd="serve")
    trace.item("function_call_output", call_id=call_id, output="Chunk ID: 1\nOutput:\nstarting")
    synced(trace.answer("Started").turn("Next", "Fine"))
    ended = {"type": "CommandExecution", "aggregated_output": "starting\ncrashed", "exit_code": 9}
    trace.event("item_completed", turn_id=first_turn, item={**ended, "id": call_id})
    inner = {
        **ended,
        "id": "exec-1",
        "command": ["bash", "-lc", "tail log"],
        "cwd": "file:///a%20b",
    }
    history = synced(trace.event("item_completed", turn_id=first_turn, item=inner))
    columns = "text, exit_code, json_array_length(record_ids), loop_id % 10"
    assert timeline(history, columns=columns, where="tool_name NOT NULL") == [
        ("serve", None, 1, 0),
        ("starting\ncrashed", 9, 2, 0),
        ("tail log", None, 1, 0),
        ("starting\ncrashed", 9, 1, 0),
    ]
    assert len(history.search("crashed").hits) == 2
    assert (
        one(
            history,
            "SELECT semantic ->> '$.value.working_directory' FROM items WHERE text = 'tail log'",
        )
        == "/a b"
    )


def test_failure_is_read_from_the_runtimes_words_never_the_commands(synced):
    trace = Codex(1).ask("Go").run("cat status.json", '{"exit_code": 3, "success": false}')
    old = json.dumps({"output": "boom\n", "metadata": {"exit_code": 1, "duration_seconds": 0.5}})
    trace.item(
        "function_call_output",
        call_id=trace.call("shell", command=["bash", "-lc", "x"]),
        output=old,
    )
    assert timeline(
        synced(trace), columns="text, failed, duration_ms", where="role = 'tool.output'"
    ) == [
        ('{"exit_code": 3, "success": false}', 0, 250),
        ("boom\n", 1, 500),
    ]


def test_outcomes(synced):
    trace = Codex(1).ask("Stop").interrupt().ask("Fail")
    trace.event("task_complete", turn_id=trace.turn_id, error={"message": "400"}).ask("Crash").ask(
        "Open"
    )
    history = synced(trace)
    assert outcomes(history) == ["interrupted", "failed", None, None]
    assert column(history, 'SELECT "end" NOT NULL FROM loops') == [1, 1, 1, 0]


def test_a_rewind_is_a_second_source_of_the_session(synced, home):
    trace = Codex(1).turn("One", "1")
    kept = len(trace.lines)
    path = trace.turn("Two", "2").write(home)
    second = trace.later(2, history_base={"thread_id": trace.id, "end_ordinal_exclusive": kept})
    second.lines[0]["payload"]["id"] = trace.id
    path.with_stem(f"{path.stem}_{second.id}").write_bytes(second.turn("Three", "3").data())
    history = synced()
    assert timeline(history, columns="text, active", where="role = 'human.request'") == [
        ("One", 1),
        ("Two", 0),
        ("Three", 1),
    ]
    assert one(history, "SELECT json_array_length(source_ids) FROM sessions") == 2


def test_rolled_back_turns_are_inactive(synced):
    trace = Codex(1).turn("One", "1").turn("Two", "2").turn("Three", "3")
    history = synced(trace.event("thread_rolled_back", num_turns=2).turn("Four", "4"))
    assert column(history, "SELECT active FROM loops") == [1, 0, 0, 1]


def test_the_first_header_names_the_session(synced):
    parent = Codex(1).ask("Delegate")
    call_id = parent.call("spawn_agent", message="Audit")
    child = parent.fork(2)
    child.lines[0]["payload"]["source"] = {
        "subagent": {"thread_spawn": {"parent_thread_id": parent.id}}
    }
    parent.item("function_call_output", call_id=call_id, output=json.dumps({"agent_id": child.id}))
    history = synced(parent, child.turn("Audit", "Clean"))
    assert parents(history, "delegated_from") == {child.id: (parent.id, "structural")}
    assert timeline(history, child, where="NOT inherited") == [
        ("agent.delegation", "Audit"),
        ("agent.final_answer", "Clean"),
    ]


def test_headers_without_an_id_share_no_invented_identity(history, tmp_path):
    for seed in (1, 2):
        trace = Codex(seed).turn("Go", "Done")
        del trace.lines[0]["payload"]["id"]
        (tmp_path / f"{seed}.jsonl").write_bytes(trace.data())
    history.sync(tmp_path / "1.jsonl", tmp_path / "2.jsonl")
    assert history.sessions().sessions == []
    assert [note.problem for note in history.status().without_items] == ["it names no Session"] * 2


def test_failures_in_an_indented_wrapper_or_from_the_sandbox(synced):
    trace = Codex(1).ask("Go")
    indented = [
        {"text": "Script completed\nOutput:\n"},
        {"text": json.dumps({"exit_code": 128}, indent=2)},
    ]
    for output in (
        indented,
        "failed in sandbox Seatbelt with execution error: denied, exit code: 2, stdout: ",
    ):
        trace.item("function_call_output", call_id=trace.call("exec"), output=output)
    assert timeline(synced(trace), columns="failed, exit_code", where="role = 'tool.output'") == [
        (1, 128),
        (1, 2),
    ]


def test_an_output_keeps_the_facts_that_only_one_of_its_writings_has(synced):
    trace = Codex(1).ask("Go")
    trace.add("response_item", type="custom_tool_call", call_id="c", name="apply_patch", input="")
    trace.event("patch_apply_end", call_id="c", stdout="Patched", success=True)
    output = '{"output":"Patched","metadata":{"exit_code":0,"duration_seconds":0.2}}'
    trace.add("response_item", type="custom_tool_call_output", call_id="c", output=output)
    cut = "Warning: truncated output (original token count: 24779)\n\nA part"
    trace.add("response_item", type="custom_tool_call_output", call_id="d", output=cut)
    facts = "exit_code, duration_ms, semantic ->> '$.value.runtime_output_tokens'"
    found = timeline(synced(trace), columns=facts, where="role = 'tool.output'")
    assert found == [(0, 200, None), (None, None, 24779)]


def test_a_prompt_joins_a_loop_that_a_reply_opened_between_its_two_writings(synced):
    trace = Codex(1)
    trace.message("user", "Go on then")
    trace.add("response_item", type="reasoning", summary=[])
    trace.event("user_message", message="Go on then")
    found = timeline(synced(trace), columns="role", where="loop_id")
    assert found == [("human.request",), ("agent.reasoning",)]
