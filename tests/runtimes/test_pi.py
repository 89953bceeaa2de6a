from builders import Pi
from support.queries import column, outcomes, parents, rows, timeline


def test_steering_and_exit_codes(synced):
    history = synced(
        Pi(1).ask("Go").run("make", "no", 2).steer("Faster").answer("Done").ask("Stop").interrupt()
    )
    assert timeline(history, columns="role, exit_code") == [
        ("human.request", None),
        ("agent.tool_call.shell", None),
        ("tool.output", 2),
        ("human.steering", None),
        ("agent.final_answer", None),
        ("human.request", None),
    ]
    assert outcomes(history) == ["completed", "interrupted"]


def test_a_retry_stays_in_its_loop(synced):
    trace = Pi(1).ask("Go").reply([], "error", errorMessage="500")
    assert outcomes(synced(trace)) == ["failed"]
    assert outcomes(synced(trace.entry("context_edit", targetId=trace.leaf).answer("Done"))) == [
        "completed"
    ]


def test_what_happens_between_runs_leaves_the_finished_loop_alone(synced):
    trace = Pi(1).turn("One", "1").entry("model_change", modelId="gpt-5")
    history = synced(trace.entry("compaction", summary="Summary", usage=Pi.tokens()).ask("Two"))
    assert column(history, "SELECT model ->> 'id' FROM loops") == ["claude-sonnet-4-5", "gpt-5"]
    assert timeline(history, where="loop_id IS NULL") == [("runtime.compaction_summary", "Summary")]
    assert rows(history, "SELECT model, loop_id IS NULL FROM model_calls")[1] == ("gpt-5", 1)


def test_a_skill_is_split_from_the_request(synced):
    history = synced(
        Pi(1).ask('<skill name="x">rules</skill>\n\nDo it').entry("session_info", name="Mine")
    )
    assert timeline(history) == [
        ("runtime.instructions", '<skill name="x">rules</skill>'),
        ("human.request", "Do it"),
    ]
    assert history.sessions().sessions[0].name == "Mine"


def test_a_branch_inside_the_file_is_a_rewind(synced):
    trace = Pi(1).turn("One", "1")
    kept = trace.leaf
    trace.turn("Two", "2").leaf = kept
    assert column(synced(trace.turn("Three", "3")), "SELECT active FROM loops") == [1, 0, 1]


def test_a_parent_with_a_name_of_the_users_choosing_is_confirmed_by_its_history(history, tmp_path):
    parent, stranger = Pi(1).turn("One", "1"), Pi(2).turn("One", "1")
    fork = parent.fork(3).turn("Two", "2")
    fork.lines[0]["parentSession"] = "work.jsonl"
    for folder, trace in (("a", parent), ("b", stranger)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "work.jsonl").write_bytes(trace.data())
    history.sync(tmp_path / "a", tmp_path / "b", fork.write(tmp_path / "c"))
    assert parents(history) == {fork.id: (parent.id, "heuristic")}
