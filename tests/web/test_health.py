"""Health and a Record's page agree with the disk, and with `status`."""

import json
import re

from builders import Claude, OpenCode
from support.damage import flip_frame
from support.waiting import eventually
from web.support import checked, links, text_of


def test_a_deleted_file_is_missing_before_any_sync(home, synced, serve, cli):
    gone, kept = Claude("gone").turn("One", "Two"), Claude("kept").turn("Three", "Four")
    history = synced(gone, kept)
    served = serve()
    assert "Every archived file is still" in text_of(served.get("/status"))
    (home / gone.place()).unlink()
    state = history.freshness()
    assert (state.deleted, state.behind) == (True, False)
    for _ in ("before a sync", "after one"):
        (counts,) = json.loads(cli("status", "--json").stdout)["runtimes"]
        assert (counts["sources"], counts["missing"]) == (2, 1)
        text = text_of(served.get("/status"))
        assert "Files only in the archive 1" in text and "Every archived file" not in text
        assert f"{gone.id}.jsonl" in text and f"{kept.id}.jsonl" not in text
        history.sync()
    assert not history.freshness().deleted


def test_suggested_commands_work_on_the_folder_that_is_served(home, synced, serve, monkeypatch):
    trace = Claude("gone").turn("One", "Two")
    history = synced(trace)
    (home / trace.place()).unlink()
    history.sync()
    assert "tracekeep watch --install" in text_of(serve().get("/"))
    monkeypatch.setenv("TRACEKEEP_DATA", str(home / "another"))
    served = serve("--data", str(history.folder))
    commands = {"/": "watch", "/status": "restore", "/sessions/1/continue": "resume"}
    for path, command in commands.items():
        assert re.search(f"tracekeep --data .*data.? {command}", text_of(served.get(path)))
    assert "--data" not in served.stranger.get("/").text


def test_a_source_with_a_copy_left_is_not_missing(home, synced, tmp_path):
    trace = Claude("twice").turn("One", "Two")
    history = synced(trace)
    (tmp_path / "copy.jsonl").write_bytes(trace.data())
    history.sync(tmp_path / "copy.jsonl")
    (home / trace.place()).unlink()
    assert history.status().runtimes[0].missing == 0
    (tmp_path / "copy.jsonl").unlink()
    assert history.status().runtimes[0].missing == 1


def test_the_server_notices_a_deletion_by_itself(home, synced, serve):
    trace = Claude("gone").turn("One", "Two")
    synced(trace)
    (home / trace.place()).unlink()
    served = serve(sync=True)
    eventually(lambda: "only in the archive" in served.get("/sessions/1").text)


def test_erased_damaged_and_tampered_with_are_told_apart(home, history, serve, cli):
    torn, lost = Claude("torn").turn("One", "Two"), Claude("lost").turn("Three", "Four")
    for trace in (torn, lost):
        trace.write(home)
    (home / torn.place()).write_bytes(torn.data() + b'{"type": "user", "mess\n')
    history.sync()
    first = "SELECT item_id, record_ids ->> 0 AS id FROM items WHERE text = ?"
    erased, flipped = (history.sql(first, [text]).rows[0] for text in ("Two", "Three"))
    cli("forget", "--record", erased["id"], "--yes")
    assert [each.status for each in history.status().odd_records] == ["malformed"]
    assert "Erased by `forget`: 1 Record" in cli("status").stdout

    served = serve()
    health = served.get("/status")
    assert "has erased 1 Record" in text_of(health)
    (target,) = [url for url in links(health) if "/records/" in url]
    assert "The line was already damaged when it was captured" in text_of(served.get(target))
    assert "is damaged" not in text_of(served.get(f"/records/{flipped['id']}"))

    (home / lost.place()).write_bytes(lost.data().replace(b"Four", b"Five"))
    assert "1 failure The audit checked" in text_of(checked(served, "audit"))
    history.close()
    flip_frame(history.folder, lost.id)
    for path in (f"/records/{flipped['id']}", f"/items/{flipped['item_id']}"):
        response = serve().client.get(path)
        assert "is damaged" in text_of(response) and "bytes match" not in response.text


def test_only_the_button_starts_a_check(synced, serve):
    synced(Claude("one").turn("One", "Two"))
    page = serve().get("/status/audit")
    assert page.url.path == "/status" and "Working…" not in page.text and "Passed" not in page.text


def test_sessions_in_a_database_go_missing_with_it_and_not_before(home, synced):

    history = synced(OpenCode("one").turn("One", "Two"), OpenCode("two").turn("Three", "Four"))
    assert history.status().newly_missing == [] and not history.freshness().deleted
    for path in list(home.rglob("*.db*")):
        path.unlink()
    assert history.freshness().deleted
    before = history.status().runtimes
    history.sync()
    assert before == history.status().runtimes and before[0].missing >= 2
