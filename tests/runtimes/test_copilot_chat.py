import json

from builders.copilot_chat import CopilotChat
from support.queries import column, one, rows, timeline
from support.remains import files_holding

from tracekeep.runtimes.base import APP_DATA

SAID = "role IN ('human.request', 'agent.commentary', 'agent.final_answer')"


def as_document(trace):
    """The result of a log whose changes are all to members of requests."""
    chat = json.loads(json.dumps(trace.lines[0]["v"]))
    for line in json.loads(json.dumps(trace.lines[1:])):
        holder = chat["requests"][line["k"][1]] if len(line["k"]) > 1 else chat
        name = line["k"][-1]
        holder[name] = holder.get(name, []) + line["v"] if line["kind"] == 2 else line["v"]
    return chat


def test_a_document_its_log_and_a_compacted_log_are_one_session(history, home):
    trace = CopilotChat(1).turn("One", "Two", "ls")
    path = trace.write(home)
    path.unlink()
    path.with_suffix(".json").write_text(json.dumps(as_document(trace), indent=2))
    history.sync()
    trace.turn("Three", "Four").write(home)
    history.sync()
    before = timeline(history)
    trace.lines = [{"kind": 0, "v": as_document(trace)}]
    trace.write(home)
    assert history.sync().odd_records == {}
    assert (timeline(history), one(history, "SELECT count(*) FROM loops")) == (before, 2)
    assert one(history, "SELECT sum(output) FROM model_calls") == 60
    assert history.audit().ok


def test_a_request_that_was_taken_back_is_inactive_and_still_costs(history, home):
    trace = CopilotChat(1).turn("Keep", "Kept").turn("Wrong", "Oops").take_back()
    trace.turn("Right", "Good").write(home)
    history.sync()
    found = timeline(history, columns="text, active", where=SAID)
    assert found == [("Keep", 1), ("Kept", 1), ("Wrong", 0), ("Oops", 0), ("Right", 1), ("Good", 1)]
    assert one(history, "SELECT sum(output) FROM model_calls") == 60


def test_a_running_response_is_read_from_what_is_shown(history, home):
    trace = CopilotChat(1).ask("Test").change(2, "response", [{"value": "Runn"}])
    trace.change(2, "response", [{"value": "Running "}]).lines[-1]["i"] = 0
    trace.change(2, "response", [{"kind": "inlineReference", "inlineReference": {"path": "/a/b"}}])
    trace.run("make", exit_code=2).write(home)
    history.sync()
    assert timeline(history, columns="text, failed") == [
        ("Test", None),
        ("Running `b`", None),
        ("make", None),
        (None, 1),
    ]
    assert column(history, "SELECT outcome FROM loops") == [None]


def test_an_agent_that_keeps_no_rounds_has_each_call_once(history, home):
    terminal = {"commandLine": {"original": "make"}, "terminalCommandState": {"exitCode": 0}}
    shown = {
        "vscode_get_terminal_confirmation": terminal,
        "Run Shell Command": terminal,
        "Ask User": {"input": '{"question": "Which?"}', "output": "User responded: The first"},
    }
    kind = "toolInvocationSerialized"
    parts = [{"kind": kind, "toolId": name, "toolSpecificData": shown[name]} for name in shown]
    edit = {"uri": {"path": "/c:/a.py"}, "edits": [[{"text": "x"}], []], "done": True}
    parts.append({"kind": "textEditGroup", **edit})
    CopilotChat(1).ask("Go").change(2, "response", parts).write(home)
    history.sync()
    where = "role IN ('agent.tool_call.shell', 'human.steering')"
    assert timeline(history, columns="text", where=where) == [("make",), ("The first",)]
    assert rows(history, "SELECT lines_added, succeeded, exact FROM edits") == [(1, 1, 0)]


def test_edits_and_what_came_of_them(history, home):
    trace, path = CopilotChat(1).ask("Edit"), "/work/shop/a.py"
    change = {"filePath": path, "oldString": "x", "newString": "y"}
    trace.use("create_file", {"filePath": path, "content": "x\n"}, "Created")
    trace.use("replace_string_in_file", change, "String replacement failed: not found")
    trace.use("multi_replace_string_in_file", {"replacements": [change, change]}, "Edited")
    trace.use(
        "insert_edit_into_file", {"filePath": path, "code": "// ...existing code...\nz"}, "Ok"
    )
    trace.use("run_in_terminal", {"command": "rm a.py"}, "Skipped", isConfirmed={"type": 5})
    trace.answer("Done").write(home)
    history.sync()
    assert column(history, "SELECT lines_added FROM edits ORDER BY item_id")[:5] == [1] * 5
    assert column(history, "SELECT failed FROM items WHERE role = 'tool.output'") == [
        0,
        1,
        0,
        0,
        None,
    ]


def test_credits_are_the_cost_and_a_last_rounds_input_is_a_lower_bound(history, home):
    trace = CopilotChat(1).turn("One", "Two", "ls").change(1, "copilotCredits", 12.5)
    trace.turn("Three", "Four", "ls").change(3, "modelTotals", None)
    trace.change(1, "promptTokens", 900).change(1, "completionTokens", 30).write(home)
    history.sync()
    calls = rows(history, "SELECT input, cost_usd, lower_bound FROM model_calls")
    assert (calls[0], calls[1][::2]) == ((2220, 0.125, 0), (900, 1))


def test_the_rest_of_the_editors_folder_is_neither_kept_nor_named(history, home):
    trace = CopilotChat(1).turn("One", "Two")
    workspace = trace.write(home).parents[1]
    CopilotChat(2).write(home)  # Opened, and never used.
    user = home / APP_DATA / "Code" / "User"
    others = [user / "settings.json", user / "History/a/entries.json", workspace / "state.vscdb"]
    others += [user / f"globalStorage/other/{trace.id}.jsonl", workspace / f"other/{trace.id}.json"]
    for path in others:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text('{"value": "not-history"}\n')
    (kept := workspace / "chatEditingSessions" / trace.id).mkdir(parents=True)
    (kept / "state.json").write_text("{}")
    user.parent.rename(user.parent.with_name("Code - Insiders"))
    report = history.sync()
    assert (report.failed, report.skipped, report.left_out) == ([], [], [])
    assert column(history, "SELECT native_id FROM sessions") == [trace.id]
    assert one(history, "SELECT count(*) FROM sources WHERE kind = 'kept'") == 1
    history.close()
    assert files_holding(history.folder, "not-history") == set()


def test_changes_find_their_request_when_earlier_lines_are_lost(history, home):
    trace = CopilotChat(1).turn("One", "Two")
    lost = len(trace.lines)
    trace.turn("Three", "Four").turn("Five", "Six")
    del trace.lines[1:lost]
    trace.write(home)
    history.sync()
    assert column(history, "SELECT outcome FROM loops") == ["completed"] * 2
    assert column(history, "SELECT text FROM items") == ["Three", "Four", "Five", "Six"]
