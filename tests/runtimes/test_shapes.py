"""Each shape of storage fits the protocol: a plug-in is synced, grows, is read and is restored."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from builders import OpenCode, Pi
from msgspec import Struct
from support.damage import flip_frame
from support.queries import column, files_under, rows

from tracekeep import History
from tracekeep.runtimes import registry

SHAPES = ["lines", "document", "folder", "rows", "pairs"]
# Bytes that are no UTF-8, JSON with spaces, a JSON string, text with a NUL, a number and nothing.
BLOBS = [
    bytes(range(256)),
    b'{"a": 1}',
    b'{"a":1}',
    b'"a"',
    b"a\0\n\xc3\xa9",
    b"1.50",
    b"null",
    b"",
]


@pytest.fixture(autouse=True)
def plugins(tmp_path, monkeypatch):
    info = tmp_path / "site" / "made_up-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: made-up\n")
    points = (f"{name} = made_up_runtimes:{name.title()}\n" for name in (*SHAPES, "sibling"))
    (info / "entry_points.txt").write_text("[tracekeep.runtimes]\n" + "".join(points))
    shutil.copy(Path(__file__).with_name("made_up_runtimes.py"), info.parent)
    monkeypatch.syspath_prepend(info.parent)
    registry._installed.cache_clear()
    yield
    sys.modules.pop("made_up_runtimes", None)
    registry._installed.cache_clear()


def write(home, shape, key, *texts):
    registry.runtimes()[shape].write(folder := home / f".{shape}" / "chats", key, list(texts))
    return folder


def said(history):
    query = "SELECT runtime, native_id, text FROM items JOIN sessions USING (session_id) ORDER BY native_id, item_id"
    return rows(history, query)


def archived(history):
    ids = column(history, "SELECT record_id FROM records")
    return [history.record(each).content for each in ids]


def select(path, query):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(query).fetchall()


@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_is_synced_grows_is_read_and_is_restored(shape, synced, home, tmp_path, cli):
    write(home, shape, "a", "One", "Two")
    write(home, shape, "ab", "Other")
    assert said(history := synced()) == [
        (shape, "a", "One"),
        (shape, "a", "Two"),
        (shape, "ab", "Other"),
    ]
    write(home, shape, "a", "One", "Two", "Three")
    assert (history.sync().records, history.sync().records) == (1, 0)
    assert [text for *_, text in said(history)] == ["One", "Two", "Three", "Other"]
    assert b"hunter2" not in b"".join(archived(history))
    assert json.loads(cli("audit", "--json").stdout)["failures"] == []

    assert history.restore(all=True, to=tmp_path / "out").failed == []
    if shape not in ("rows", "pairs"):
        assert files_under(tmp_path / "out" / f".{shape}") == files_under(home / f".{shape}")
    assert history.restore(all=True, to=tmp_path / "out").written == []
    with History(tmp_path / "again") as again:
        again.sync(tmp_path / "out")
        assert (said(again), set(archived(again))) == (said(history), set(archived(history)))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_change_in_place_is_read_in_place_of_the_old_text(shape, synced, home):
    write(home, shape, "a", "One", "Two")
    synced()
    write(home, shape, "a", "One", "Too")
    assert said(synced()) == [(shape, "a", "One"), (shape, "a", "Too")]


def test_a_folder_from_elsewhere_keeps_its_layout_and_its_equal_files(history, tmp_path):
    registry.runtimes()["folder"].write(tmp_path / "in", "a", ["Yes", "No", "Yes"])
    assert history.sync(tmp_path / "in").new == 3
    history.restore(all=True, to=tmp_path / "out")
    assert files_under(tmp_path / "out" / ".folder" / "chats") == files_under(tmp_path / "in")


def test_a_reader_sees_side_files_as_they_arrive_and_change(synced, history, home):
    folder = write(home, "lines", "a", "One")
    (folder / "a").mkdir()
    (folder / "a" / "settings.json").write_text('{\n"title": "Old"\n}')
    history.sync(folder / "a.jsonl")
    assert [text for *_, text in said(history)] == ["Old", "One"]
    (folder / "a" / "settings.json").write_text('{\n"title": "New"\n}')
    assert [text for *_, text in said(synced())] == ["New", "One"]
    (folder / "a" / "notes.txt").write_text(" notes")
    assert [text for *_, text in said(synced())] == ["New notes", "One"]


def test_blobs_are_restored_byte_for_byte(synced, home, tmp_path):
    path = write(home, "pairs", "a") / "pairs.db"
    with closing(sqlite3.connect(path)) as db, db:
        values = [*BLOBS, "text", '{"a": 1}', 7, 0.5, None]
        db.executemany("INSERT INTO pairs VALUES ('turn:a:' || ?, ?)", enumerate(values))
    (restored,) = synced().restore(all=True, to=tmp_path / "out").written
    assert select(restored.path, "SELECT * FROM pairs") == select(
        path, "SELECT * FROM pairs WHERE key GLOB '[ct][hu]*'"
    )


@pytest.mark.parametrize("blob", BLOBS, ids=range(len(BLOBS)))
def test_a_blob_in_a_json_column_is_exact_too(blob, history, home, tmp_path, monkeypatch):
    runtime = registry.runtimes()["pairs"]
    monkeypatch.setattr(
        runtime,
        "tables",
        (type(runtime.tables[0])("pairs", json_column="value", prefixes=("chat:",)),),
    )
    with closing(sqlite3.connect(write(home, "pairs", "a") / "pairs.db")) as db, db:
        db.execute("INSERT INTO pairs VALUES ('chat:a', ?)", (blob,))
    history.sync()
    (restored,) = history.restore(all=True, to=tmp_path / "out").written
    assert select(restored.path, "SELECT value FROM pairs") == [(blob,)]


def test_a_secret_in_a_blob_of_text_is_forgotten(synced, home):
    write(home, "pairs", "a", "One", "hunter3-secret")
    synced().forget(secret="hunter3-secret")
    write(home, "pairs", "a", "One", "hunter3-secret", "Three")
    assert [text for *_, text in said(synced())] == ["One", "Three"]


def test_a_blob_that_was_archived_as_text_is_not_captured_again(synced, history, home, monkeypatch):
    trace = OpenCode(1).turn("One", "1")
    path = trace.write(home)
    select(path, "UPDATE part SET data = CAST(data AS BLOB)")
    with monkeypatch.context() as first_release:
        first_release.setattr("tracekeep.sync.foreign.with_blobs", lambda record, *_: record)
        before = archived(synced())
    select(path, "UPDATE session SET time_updated = time_updated + 1")
    assert (history.sync().records, archived(history)[:-1]) == (1, before)


def test_a_blob_that_was_archived_as_text_is_mended(synced, history, home, monkeypatch):
    path = OpenCode(1).turn("One", "1").write(home)
    select(path, "UPDATE part SET data = CAST(data AS BLOB)")
    with monkeypatch.context() as first_release:
        first_release.setattr("tracekeep.sync.foreign.with_blobs", lambda record, *_: record)
        before = archived(synced())
    (key,) = column(history, "SELECT native_id FROM sessions")
    flip_frame(history.folder, key)
    report = history.rebuild()
    assert (report.mended > 0, report.failed, archived(history)) == (True, [], before)


def test_a_folder_called_subagents_means_nothing_to_other_runtimes(history, tmp_path):
    trace = Pi(1).turn("One", "1")
    (folder := tmp_path / "subagents").mkdir()
    (folder / "chat.jsonl").write_bytes(trace.data())
    history.sync(folder)
    (key,) = column(history, "SELECT native_id FROM sessions")
    (file,) = history.restore(key, to=tmp_path / "back").written
    assert file.path.endswith(f"_{key}.jsonl")


def test_an_old_copy_of_rows_without_times_undoes_nothing(synced, history, home, tmp_path):
    shutil.copytree(write(home, "rows", "a", "Draft"), tmp_path / "old")
    write(home, "rows", "a", "One", "Two")
    synced().sync(tmp_path / "old")
    assert [text for *_, text in said(history)] == ["One", "Two"]


def test_the_owner_of_a_folder_is_asked_first(synced, home):
    folder = write(home, "lines", "a", "One")
    (folder / "stray.jsonl").write_bytes(Pi(1).turn("Stray", "1").data())
    (home / ".sibling").mkdir()
    write(home, "rows", "b", "Two").rename(home / ".sibling" / "chats")
    assert column(synced(), "SELECT runtime FROM sessions ORDER BY 1") == ["lines", "pi", "sibling"]


@pytest.mark.parametrize("extra", [{"systemPayload": {}}, {"message": {"parts": [{"text": "Hi"}]}}])
def test_a_file_of_qwen_code_is_not_taken_for_claude_codes(extra, history, tmp_path):
    line = {"type": "user", "sessionId": "a", "uuid": "1", **extra}
    (path := tmp_path / "chat.jsonl").write_text(f"{json.dumps(line)}\n")
    history.sync(path)
    assert column(history, "SELECT runtime FROM sources") == ["qwen"]


def test_a_file_of_an_unknown_runtime_is_not_taken_for_pis(history, tmp_path):
    message = {
        "type": "message",
        "id": "2",
        "parentId": "1",
        "message": {"role": "user", "content": "Hi"},
    }
    (path := tmp_path / "chat.jsonl").write_text(
        f'{{"type": "session_start", "id": "1"}}\n{json.dumps(message)}\n'
    )
    report = history.sync(path)
    assert (report.new, [each.problem for each in report.skipped]) == (
        0,
        ["not a trace of a known runtime"],
    )


def test_an_item_that_cites_no_record_is_a_fault_and_costs_no_record(history, home, monkeypatch):
    def finish(self):
        for _, text in self.latest.values():
            self.timeline.add("human.request", text, "made_up")

    write(home, "pairs", "a", "One", "Two")
    monkeypatch.setattr(registry.runtimes()["pairs"].reader(), "finish", finish)
    (failure,) = history.sync().failed
    assert "UncitedItemError" in failure.problem
    assert history.forget(secret="One more").records == [] and len(archived(history)) == 3


def test_a_reader_needs_no_times_and_no_generator(synced, home, monkeypatch):
    class Row(Struct):
        id: str = ""
        row: dict[str, str | None] = {}
        blobs: dict[str, bytes | None] = {}

    write(home, "pairs", "a", "One")
    reader = registry.runtimes()["pairs"].reader()
    deferring = reader.finish

    def finish(self):
        for add in deferring(self):
            add()

    monkeypatch.setattr(reader, "line_type", Row)
    monkeypatch.setattr(reader, "finish", finish)
    assert said(synced()) == [("pairs", "a", "One")]


@pytest.mark.parametrize("installed", [True, False])
def test_rows_are_restored_as_a_database_with_no_help(
    installed, synced, home, tmp_path, monkeypatch
):
    write(home, "pairs", "a", "One")
    history = synced()
    monkeypatch.delattr(sys.modules["made_up_runtimes"].MadeUp, "native_place")
    if not installed:
        shutil.rmtree(tmp_path / "site")
        registry._installed.cache_clear()
    report = history.restore(all=True, to=tmp_path / "out")
    assert report.failed == []
    assert select(report.written[0].path, "SELECT value FROM pairs") == [(None,), (b"One",)]
