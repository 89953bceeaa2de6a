import pytest
from builders.kiro import Kiro, KiroEditor
from support.corpora import MORE
from support.queries import column, one, parents, rows, timeline

OUTPUTS = "role = 'tool.output'"
EDITS = "SELECT file, kind, lines_added, lines_removed FROM edits ORDER BY item_id"


def test_a_stopped_turn_is_interrupted_and_kiros_words_are_not_the_agents(history, home):
    trace = Kiro(1).ask("Wait")
    trace.use("shell", {"command": "sleep 99"}, "Tool use was cancelled by the user", "error")
    stopped = "Tool uses were interrupted, waiting for the next user prompt"
    trace.message("AssistantMessage", ("text", stopped))
    trace.lines.append({"version": "v1", "kind": "Compaction", "data": {"summary": "So far"}})
    trace.lines.append({"version": "v1", "kind": "Clear", "data": None})
    trace.turn("Next", "Done").write(home)
    assert history.sync().odd_records == {}
    assert column(history, "SELECT outcome FROM loops") == ["interrupted", "completed"]
    assert timeline(history, columns="role, failed")[2:5] == [
        ("tool.output", None),
        ("runtime.notice", None),
        ("runtime.compaction_summary", None),
    ]


def test_all_lines_of_one_answer_are_final_until_more_work_follows(history, home):
    trace, prose = Kiro(1).ask("Go"), "role IN ('agent.commentary', 'agent.final_answer')"
    for text in ("One", "Two", "Three"):
        trace.message("AssistantMessage", ("text", text), message_id="m1").write(home)
        history.sync()
    assert timeline(history, columns="role", where=prose) == [("agent.final_answer",)] * 3
    trace.run("ls").write(home)
    history.sync()
    assert timeline(history, columns="role", where=prose) == [("agent.commentary",)] * 3


def test_each_file_tool_gives_its_edit(history, home):
    trace = Kiro(1).ask("Edit")
    trace.use("write", {"command": "create", "path": "a.py", "content": "x\ny\n"}, "Created")
    change = {"command": "strReplace", "path": "a.py", "oldStr": "x", "newStr": "z"}
    trace.use("write", change, "Replaced")
    trace.use("write", {"command": "insert", "path": "a.py", "content": "w\n"}, "Inserted")
    trace.use("fs_append", {"path": "a.py", "text": "v\n"}, "Appended")
    trace.use("delete_file", {"targetFile": "a.py"}, "Deleted").write(home)
    history.sync()
    found = rows(history, EDITS)
    assert {each[0] for each in found} == {"/work/shop/a.py"}
    assert [each[1:3] for each in found[:4]] == [("create", 2), *[("change", 1)] * 3]
    assert found[4][1] == "delete"


def test_a_trace_that_is_synced_alone_brings_its_title_folder_and_parent(history, tmp_path):
    parent = Kiro(1).turn("One", "Two")
    fork = parent.fork(2).turn("Three", "Four")
    history.sync(fork.write(tmp_path))
    assert one(history, "SELECT title, working_directory FROM sessions") == (fork.title, fork.cwd)
    history.sync(parent.write(tmp_path))
    assert parents(history)[fork.id][0] == parent.id


def test_in_the_editor_a_denial_is_no_failure_and_an_error_fails_the_loop(history, home):
    trace = KiroEditor(1).ask("Clean")
    trace.use("execute_bash", {"command": "rm -r x"}, "Rejected", "denied")
    trace.event("user", content="Use make").run("make clean", "no rule", 2)
    trace.event("session_metadata", key="displayError", value={"message": "Bad gateway"})
    trace.event("turn_end", stopReason="error").write(home)
    assert history.sync().odd_records == {}
    assert timeline(history, columns="failed", where=OUTPUTS) == [(None,), (1,)]
    assert timeline(history, columns="text", where="role = 'human.steering'") == [("Use make",)]
    assert column(history, "SELECT outcome FROM loops") == ["failed"]


@pytest.mark.skipif(not MORE.is_dir(), reason="the published traces are not beside the project")
@pytest.mark.parametrize(
    ("folder", "runtime", "expected"),
    [
        (".kiro", "kiro", (12, 15, 15, 1)),
        (".config/Code", "copilot-chat", (2, 5, 5, 0)),
        ("copilot-chat-export", "copilot-chat", (4, 6, 4, 1)),
        (".config/Cursor", "cursor-ide", (12, 41, 41, 0)),
    ],
)
def test_published_files_of_kiro_and_the_editors(folder, runtime, expected, history):
    report = history.sync(MORE / "public" / "home" / folder)
    assert (report.failed, report.odd_records) == ([], {})
    assert set(column(history, "SELECT runtime FROM sessions")) == {runtime}
    counted = ("sessions", "loops", "loops WHERE outcome = 'completed'", "items WHERE failed")
    assert tuple(one(history, f"SELECT count(*) FROM {each}") for each in counted) == expected
