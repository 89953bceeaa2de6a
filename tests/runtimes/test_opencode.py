import json
import queue
import random
import shutil
import threading
from contextlib import closing

import pytest
from builders import OpenCode
from support.queries import column, files_under, one, outcomes, parents, responses, timeline

from tracekeep import History


def texts(history, where="1"):
    return [text for _, text in timeline(history, where=where)]


def test_rows_in_the_log_are_seen_while_a_writer_holds_its_lock(synced, home):
    trace = OpenCode(1).turn("One", "1")
    with closing(trace.connect(home)) as db:
        trace.save(db)
        synced()
        trace.turn("Two", "2").save(db)
        db.execute("DELETE FROM part")  # Not committed.
        assert texts(synced()) == ["One", "1", "Two", "2"]
        db.rollback()
        assert db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)


@pytest.mark.parametrize("left", [("",), ("", "-wal"), ("", "-wal", "-shm")], ids=str)
def test_a_database_at_rest_or_after_a_crash_is_left_as_it_was(left, history, home, tmp_path):
    trace, copy = OpenCode(1).turn("One", "1"), tmp_path / "a copy #1"
    path = trace.write(home)
    copy.mkdir()
    with closing(trace.connect(home)) as db:
        trace.turn("Two", "2").save(db)
        for suffix in left:
            shutil.copy(f"{path}{suffix}", copy)
    path.unlink()
    before = files_under(copy)
    assert history.sync(copy).failed == []
    assert (len(texts(history)), files_under(copy)) == (4 if "-wal" in left else 2, before)


@pytest.mark.parametrize("damaged", [False, True])
def test_credentials_are_never_kept(damaged, history, home, tmp_path):
    trace = OpenCode(1).turn("One", "1")
    path = trace.write(home)
    with closing(trace.connect(home)) as db, db:
        db.execute("INSERT INTO credential VALUES (1, 'hunter2')")
    if damaged:
        path.write_bytes(b"junk" + path.read_bytes()[4:])
    assert len(history.sync().skipped) == damaged
    kept = [
        history.record(each).content for each in column(history, "SELECT record_id FROM records")
    ]
    assert len(kept) == (0 if damaged else 5)
    assert b"hunter2" not in b"".join(kept)


def test_only_a_changed_row_is_captured_again_and_its_earlier_version_stays(synced, home):
    trace = OpenCode(1).turn("One", "draft")
    history = synced(trace, OpenCode(2).turn("Other", "x"))
    with closing(trace.connect(home)) as db, db:  # Neither its size nor its time changes.
        db.execute("UPDATE part SET data = replace(data, 'draft', 'final')")
    report = history.sync()
    assert (report.records, report.appended, report.sessions) == (1, 1, 1)
    assert texts(history) == ["One", "final", "Other", "x"]
    assert b"draft" in history.record(5).content


def test_an_undone_turn_is_inactive_before_and_after_its_rows_are_deleted(synced):
    trace = OpenCode(1).turn("One", "1").turn("Two", "2")
    trace.revert = {"messageID": trace.lines[2]["info"]["id"]}
    assert texts(synced(trace), "NOT active") == ["Two", "2"]
    trace.revert, trace.lines = None, trace.lines[:2]
    history = synced(trace.turn("Three", "3"))
    assert texts(history, "active") == ["One", "1", "Three", "3"]
    assert responses(history) == {trace.id: 3}


def test_a_fork_is_inferred_but_the_same_prompt_at_the_same_moment_is_none(synced):
    parent = OpenCode(1).turn("Same", "1")
    twin = OpenCode(2, start=parent.started).turn("Same", "1")
    fork = parent.turn("More", "2").fork(3).turn("Else", "3")
    history = synced(fork, twin, parent)
    assert parents(history) == {fork.id: (parent.id, "heuristic")}
    assert responses(history) == {parent.id: 2, twin.id: 1, fork.id: 1}


def test_a_prompt_after_a_crash_is_no_steering(synced):
    trace = OpenCode(1).ask("One").message("assistant").turn("Two", "2")
    assert outcomes(synced(trace)) == [None, "completed"]


def test_an_old_copy_and_an_export_double_nothing_and_undo_nothing(synced, history, tmp_path):
    trace = OpenCode(1).turn("One", "1")
    old = trace.write(tmp_path / "old").parent
    (old / "export.json").write_bytes(trace.data())
    synced(trace.turn("Two", "2"))
    history.sync(old)
    assert texts(synced(), "active") == ["One", "1", "Two", "2"]
    assert (responses(history), one(history, "SELECT count(*) FROM sources")) == ({trace.id: 2}, 2)


def test_a_session_deleted_from_the_database_stays(synced, home):
    trace = OpenCode(1).turn("One", "1")
    history = synced(trace)
    with closing(trace.connect(home)) as db, db:
        db.execute("DELETE FROM session")
    assert (history.sync().missing, texts(history)) == (1, ["One", "1"])
    assert not synced(trace).session(trace.id).missing


def test_what_was_forgotten_is_not_captured_again(synced):
    gone, kept = OpenCode(1).turn("One", "1"), OpenCode(2).turn("hunter2-secret", "2")
    history = synced(gone, kept)
    history.forget(gone.id)
    history.forget(secret="hunter2-secret")
    synced(gone.turn("More", "x"), kept.turn("Three", "3"))
    assert texts(history) == ["2", "Three", "3"]
    assert one(history, "SELECT count(*) FROM records") == 10


def test_any_series_of_changes_ends_as_a_fresh_sync_does(synced, tmp_path):
    chance, traces = random.Random(7), [OpenCode(0).turn("Start", "0")]
    for number in range(1, 40):
        trace = chance.choice(traces)
        if (roll := chance.random()) < 0.15:
            traces.append(trace := trace.fork(number))
        elif roll < 0.4:
            trace.lines[-1]["parts"][-1]["text"] = f"edited {number}"
        else:
            trace.turn(f"Ask {number}", f"{number}", "ls", "files", number % 2)
        history = synced(trace)
    facts = "native_id, role, text, inherited, loop_position, occurred_at"
    with History(tmp_path / "fresh") as fresh:
        fresh.sync()
        assert sorted(timeline(fresh, None, facts)) == sorted(timeline(history, None, facts))
        assert (parents(fresh), responses(fresh)) == (parents(history), responses(history))


def test_a_watcher_sees_rows_that_reach_only_the_log(history, home):
    trace, reports, stop = OpenCode(1).turn("first", "1"), queue.Queue(), threading.Event()
    options = {"on_sync": reports.put, "stop": stop}
    watcher = threading.Thread(target=History().watch, kwargs=options)
    with closing(trace.connect(home)) as db:
        trace.save(db)
        watcher.start()
        try:
            reports.get(timeout=30)
            trace.turn("second", "2").save(db)
            while not history.search("second").hits:
                reports.get(timeout=30)
        finally:
            stop.set()
            watcher.join()


def test_its_rows_are_sealed_and_their_changes_pass_an_audit(synced, cli):
    trace = OpenCode(1).turn("One", "1")
    synced(trace)
    trace.lines[-1]["parts"][0]["text"] = "One and more"
    synced(trace)
    report = json.loads(cli("audit", "--json").stdout)
    assert (report["failures"], report["notes"], report["unsealed_records"]) == ([], [], 0)


def test_an_attached_image_is_among_its_requests_records(synced):
    trace = OpenCode(1)
    trace.message("user", {"type": "text", "text": "Look"}, {"type": "file", "mime": "image/png"})
    history = synced(trace)
    (hit,) = history.search("Look").hits
    assert any(b"image/png" in history.record(each).content for each in hit.record_ids)


@pytest.mark.parametrize(
    ("table", "name", "value"),
    [
        ("part", "id", 7),
        ("part", "data", f'{{"size": {"9" * 5000}}}'),
        ("session", "revert", "[" * 5000),
    ],
    ids=["a number for an id", "thousands of digits", "deep nesting"],
)
def test_an_odd_column_does_not_stop_a_restore(table, name, value, synced, home, tmp_path):
    trace = OpenCode(1).turn("One", "Survivor")
    trace.write(home)
    with closing(trace.connect(home)) as db, db:
        db.execute(f"UPDATE {table} SET {name} = ? WHERE rowid = 1", (value,))
    assert synced().restore(all=True, to=tmp_path / "out").failed == []
    (export,) = files_under(tmp_path / "out").values()
    assert json.loads(export)["messages"][-1]["parts"][0]["text"] == "Survivor"
