import json
from contextlib import closing

import pytest
from builders import Cursor
from builders.copilot_chat import write_workspace
from builders.cursor_ide import CursorIde, connect
from support.queries import column, one, rows, timeline
from support.remains import files_holding

from tracekeep import History

SAID = "role IN ('human.request', 'agent.final_answer')"


def put(path, table, **values):
    with closing(connect(path)) as db, db:
        db.executemany(f"INSERT INTO {table} VALUES (?, ?)", values.items())


def test_only_conversations_are_kept_while_the_editor_runs(history, home):
    trace = CursorIde(1).turn("One", "Two")
    trace.chat["blobEncryptionKey"] = "planted"
    path = home / trace.place()
    with closing(connect(path)) as running:
        running.execute("CREATE TABLE notes (text)")
        running.execute("INSERT INTO notes VALUES ('planted')")
        trace.save(running)
        CursorIde(2).save(running)  # Opened, and never used.
        put(path, "ItemTable", **{"cursorAuth/accessToken": "planted"})
        others = {"agentKv:blob:1": b"planted", f"checkpointId:{trace.id}:1": '"planted"'}
        put(path, "cursorDiskKV", **others, **{f"bubbleId:{trace.id}:null": None})
        report = history.sync()
        assert (report.failed, report.skipped, report.odd_records) == ([], [], {})
        assert column(history, "SELECT native_id FROM sessions") == [trace.id]
        before = one(history, "SELECT count(*) FROM records")
        trace.ask("Three").save(running)
        history.sync()
        assert one(history, "SELECT count(*) FROM records") == before + 2
    history.close()
    assert files_holding(history.folder, "planted") == set()


def test_messages_that_the_chat_no_longer_lists_are_inactive(history, home):
    trace = CursorIde(1).turn("Keep", "Kept").turn("Wrong", "Oops")
    trace.write(home)
    del trace.lines[2:]
    trace.turn("Right", "Good").write(home)
    history.sync()
    found = timeline(history, columns="text, active", where=SAID)
    assert found == [("Keep", 1), ("Kept", 1), ("Wrong", 0), ("Oops", 0), ("Right", 1), ("Good", 1)]
    assert column(history, "SELECT outcome FROM loops") == ["completed"] * 3


def test_a_workspaces_database_gives_its_folder_and_its_early_chats(history, home, tmp_path):
    trace = CursorIde(1).turn("One", "Two")
    del trace.chat["workspaceIdentifier"]
    path = trace.write(home)
    write_workspace(folder := path.parents[1] / "workspaceStorage" / "ab12", "/work/my%20shop")
    bubbles = [{"type": "user", "text": "Old"}, {"type": "ai", "text": "Chat"}, {"type": "user"}]
    heads = [{"composerId": trace.id, "name": "Stale"}, {"composerId": "unused"}]
    values = {
        "composer.composerData": json.dumps({"allComposers": heads}),
        "workbench.panel.aichat.view.aichat.chatdata": json.dumps(
            {"tabs": [{"tabId": "t1", "chatTitle": "Tab", "bubbles": bubbles}]}
        ),
    }
    put(folder / "state.vscdb", "ItemTable", **values)
    history.sync()
    records = one(history, "SELECT count(*) FROM records")
    put(folder / "state.vscdb", "ItemTable", other="1"), put(path, "ItemTable", other="1")
    history.sync()
    assert one(history, "SELECT count(*) FROM records") == records
    found = rows(history, "SELECT title, working_directory FROM sessions ORDER BY 1")
    assert found == [("New chat", "/work/my shop"), ("Tab", "/work/my shop")]
    texts = sorted(column(history, "SELECT text FROM items"))
    assert texts == ["Chat", "Old", "One", "Two"]
    assert history.restore(all=True, to=tmp_path / "out").failed == []
    with History(tmp_path / "again") as again:
        again.sync(tmp_path / "out")
        assert sorted(column(again, "SELECT text FROM items")) == texts


def test_outcomes_edits_and_subagents(history, home):
    trace, child = CursorIde(1).ask("Work"), CursorIde(2).turn("Look", "Seen")
    child.chat["subagentInfo"] = {"parentComposerId": trace.id}
    lines = [{"type": "removed", "content": "a"}, *[{"type": "added", "content": "b"}] * 2]
    shown = {"precomputedDiff": {"lines": lines}}
    trace.use("edit_file_v2", {"relativeWorkspacePath": "a.py"}, {}, additionalData=shown)
    trace.use("run_terminal_command_v2", {"command": "make"}, {"rejected": True})
    trace.use("read_file_v2", {"targetFile": "b.py"}, {}, "error")
    trace.use("task_v2", {"prompt": "Look"}, {}, "loading")
    trace.chat["status"] = "aborted"
    trace.write(home), child.write(home)
    history.sync()
    edits = rows(history, "SELECT file, lines_added, lines_removed FROM edits")
    assert edits == [("/work/shop/a.py", 2, 1)]
    assert column(history, "SELECT failed FROM items WHERE role = 'tool.output'") == [0, None, 1]
    assert sorted(column(history, "SELECT outcome FROM loops")) == ["completed", "interrupted"]
    assert one(history, "SELECT count(*) FROM sessions WHERE delegated_from NOT NULL") == 1


@pytest.mark.parametrize("step", [1, -1])
def test_a_chat_that_also_has_a_transcript_counts_once(history, home, step):
    chat = CursorIde(1).turn("Fix the needle in @a.py", "Done", "make")
    transcript = Cursor(1).turn("Fix the needle in a.py", "Done", "make")
    transcript.id, transcript.folder = chat.id, chat.id
    for trace in (chat, transcript, Cursor(2).turn("Other", "Done"))[::step]:
        trace.write(home)
        history.sync()
    assert sorted(each.runtime for each in history.sessions().sessions) == ["cursor", "cursor-ide"]
    assert len(history.search("needle").hits) == 1
    assert history.session(chat.id[:8]).runtime == "cursor-ide"
    assert history.session(f"cursor:{chat.id}").runtime == "cursor"
    own = "SELECT count(*) FROM loops WHERE NOT inherited"
    for trace in (transcript, chat):  # Either may be a turn ahead for a while.
        trace.turn("More", "Done").write(home)
        history.sync()
        assert one(history, own) == 3
    history.forget(chat.id)
    history.sync()
    assert column(history, "SELECT text FROM items") == ["Other", "Done"]
    history.close()
    assert files_holding(history.folder, "Fix the needle") == set()


@pytest.mark.parametrize("step", [1, -1])
def test_a_forgotten_chat_stays_out_in_the_form_that_comes_later(history, home, step):
    chat = CursorIde(1).turn("Fix the needle", "Done")
    transcript = Cursor(1).turn("Fix the needle", "Done")
    transcript.id, transcript.folder = chat.id, chat.id
    first, later = (chat, transcript)[::step]
    first.write(home)
    history.sync()
    history.forget(chat.id)
    later.write(home)
    Cursor(2).turn("Other", "Done").write(home)
    history.sync()
    assert column(history, "SELECT text FROM items") == ["Other", "Done"]
    assert history.audit().ok
    history.close()
    assert files_holding(history.folder, "Fix the needle") == set()
