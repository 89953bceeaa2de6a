import base64
import random

from builders import Claude, Codex
from support.queries import column, files_under, one, timeline

from tracekeep.evidence.files import MAX_RECORD_BYTES
from tracekeep.runtimes.timeline import REACH


def test_an_image_repeated_in_a_hundred_lines_is_stored_once(synced, home, tmp_path):
    image = (
        "data:image/png;base64," + base64.b64encode(random.Random(1).randbytes(1 << 20)).decode()
    )
    message = {
        "type": "message",
        "role": "user",
        "content": [{"type": "input_image", "image_url": image}],
    }
    trace = Codex(1).start().item("message", role="user", content=message["content"])
    trace.event("user_message", message="", images=[image])
    for number in range(100):
        trace.add("compacted", message="", window_number=number, replacement_history=[message])
    history = synced(trace)
    assert sum(path.stat().st_size for path in history.folder.iterdir()) < 3_000_000
    assert timeline(history, columns="role, text, semantic ->> '$.value.has_images'") == [
        ("human.request", None, 1)
    ]
    history.restore(all=True, to=tmp_path / "out")
    assert files_under(tmp_path / "out") == files_under(home)


def test_a_long_line_is_read_and_one_past_the_limit_is_archived_and_reported(
    synced, home, tmp_path
):
    trace = (
        Claude(1)
        .ask("Dump")
        .run("a", "word " * 4_000_000 + "needle")
        .run("b", "x" * MAX_RECORD_BYTES)
    )
    history = synced(trace.answer("Done"))
    assert column(history, "SELECT status FROM records") == ["ok"] * 4 + ["oversized", "ok"]
    assert "needle" in history.search("needle").hits[0].snippet
    history.restore(all=True, to=tmp_path / "out")
    assert files_under(tmp_path / "out") == files_under(home)


def test_a_session_longer_than_a_readers_memory_is_read_in_batches(history, home):
    trace = Claude(1)
    for number in range(REACH // 2 + 10):
        trace.turn("Go", "Done", f"echo {number}")
    trace.write(home)
    history.sync()
    trace.turn("Last", "Done").write(home)
    assert history.sync().items == 2
    assert one(history, "SELECT count(*), min(outcome), min(active) FROM loops") == (
        REACH // 2 + 11,
        "completed",
        1,
    )
    assert one(history, "SELECT count(call_item_id) FROM items") == REACH // 2 + 10
