"""Kilo, OpenClaw and Qwen Code, whose formats come from other runtimes."""

import json
import sqlite3
from contextlib import closing

import pytest
import zstandard
from builders import OpenCode
from builders.kilo import Kilo
from builders.openclaw import OpenClaw
from builders.qwen import Qwen
from support.queries import column, one, parents, timeline


@pytest.mark.parametrize("builder", [Kilo, OpenCode])
def test_a_renamed_database_is_told_by_its_tables(builder, history, tmp_path):
    path = (trace := builder(1).turn("Go", "Done")).write(tmp_path)
    if builder is Kilo:
        with closing(trace.connect(tmp_path)) as db:
            db.execute("CREATE TABLE kilo_board (root_session_id)")
    history.sync(path.rename(tmp_path / "saved.db"))
    assert column(history, "SELECT runtime FROM sessions") == [trace.runtime]


@pytest.mark.parametrize(("version", "runtime"), [("7.7.9", "kilo"), ("1.19.5", "opencode")])
def test_an_export_is_told_by_its_version(version, runtime, history, tmp_path):
    export = json.loads(OpenCode(1).turn("Go", "Done").data())
    export["info"]["version"] = version
    (tmp_path / "saved.json").write_text(json.dumps(export, indent=2))
    history.sync(tmp_path / "saved.json")
    assert column(history, "SELECT runtime FROM sessions") == [runtime]


def test_openclaws_subagent_belongs_to_the_session_that_had_the_key_then(synced):
    parent = OpenClaw(1).ask("Go")
    child = parent.later(2, spawned_by=parent.key).turn("Task", "Did", "cat big", "long " * 900)
    parent.use("sessions_spawn", "", {"childSessionKey": child.key}, task="Task").answer("Sent")
    after_reset = child.later(3).turn("New", "Day")
    after_reset.key = parent.key
    synced(parent)
    history = synced(child, after_reset)
    assert parents(history, "delegated_from") == {child.id: (parent.id, "structural")}
    assert timeline(history, child)[::2] == [
        ("agent.delegation", "Task"),
        ("tool.output", "long " * 900),
    ]
    named = "SELECT count(*) FROM items WHERE semantic ->> '$.value.child_session_id'"
    assert one(history, named) == 1


def test_openclaws_earlier_files_and_their_rows_are_one_session(synced, home):
    trace = OpenClaw(1).turn("One", "1")
    (folder := home / ".openclaw/agents/main/sessions").mkdir(parents=True)
    (folder / f"{trace.id}.jsonl").write_bytes(trace.data())
    (folder / f"{trace.id}.trajectory.jsonl").write_text('{"type":"model.completed"}\n')
    assert one(synced(), "SELECT runtime, native_id FROM sessions") == ("openclaw", trace.id)
    history = synced(trace.turn("Two", "2"))
    assert timeline(history, columns="text") == [("One",), ("1",), ("Two",), ("2",)]
    assert one(history, "SELECT sum(output) FROM model_calls") == 40


def test_qwens_steering_rewinds_and_names(synced):
    trace = Qwen(1).ask("One").run("ls").ask("Also", subtype="mid_turn_user_message").answer("1")
    kept = trace.leaf
    trace.turn("Two", "2").leaf = kept
    history = synced(trace.system("rewind").system("custom_title", customTitle="Mine"))
    assert timeline(history, where="role = 'human.steering'") == [("human.steering", "Also")]
    assert timeline(history, columns="text", where="NOT active") == [("Two",), ("2",)]
    assert one(history, "SELECT title FROM sessions") == "Mine"


def test_kimis_list_of_sessions_is_not_codexs(history, tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "session_index.jsonl").write_text('{"sessionId":"session_1","workDir":"/w"}\n')
    history.sync(folder)
    assert "codex" not in column(history, "SELECT runtime FROM sources")


@pytest.mark.parametrize("is_known_before", [False, True])
def test_a_secret_in_a_compressed_row_is_forgotten(is_known_before, history, home, tmp_path):
    secret = "hunter2-of-the-details"
    trace = (
        OpenClaw(1)
        .ask("Go")
        .use("fetch", "long \ud83d " * 300, {"key": secret})
        .answer("Done \ud83d")
    )
    if is_known_before:
        history.forget(secret=secret)
    with closing(sqlite3.connect(trace.write(home))) as db, db:
        db.execute("CREATE TABLE session_transcript_archives (session_id, archive_blob)")
        packed = zstandard.compress(f'{{"a":"{secret}"}}\n'.encode() * 99)
        db.execute("INSERT INTO session_transcript_archives VALUES (?, ?)", (trace.id, packed))
    assert history.sync().failed == []
    if not is_known_before:
        assert one(history, "SELECT count(*) FROM items WHERE text GLOB 'long *'") == 1
        assert history.restore(all=True, to=tmp_path / "before").failed == []
        history.forget(secret=secret)
    history.restore(all=True, to=tmp_path / "out")
    rows = ""
    for restored in (tmp_path / "out").rglob("*.sqlite"):
        with closing(sqlite3.connect(restored)) as db:
            rows += "\n".join(db.iterdump())
    assert "Done" in rows
    assert zstandard.FRAME_HEADER.hex() not in rows.lower()
