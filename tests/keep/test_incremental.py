import os
import shutil

import pytest
import zstandard
from builders import Antigravity, Claude, Codex, Copilot, Cursor, Gemini, Pi
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from make_history import make_history
from support.corpora import RECORDED, made_up_and_real
from support.queries import column, contents, files_under, one, rows, timeline

from tracekeep import History


def texts(history):
    return [text for _, text in timeline(history)]


def test_ids_survive_an_append_which_reads_only_what_is_new(synced, home):
    trace = Claude(1).turn("One", "1")
    history = synced(trace)
    ids = "SELECT item_id, record_ids, text FROM items"
    for number in range(3):
        before = rows(history, ids)
        trace.turn("More", str(number)).write(home)
        report = history.sync()
        assert (report.appended, report.records) == (1, 2)
        assert rows(history, ids)[:-2] == before
    assert report.items == 2
    assert history.sync().sessions == 0


def test_a_half_written_line_waits_but_its_bytes_are_kept(synced, home, tmp_path):
    trace = Pi(1).turn("One", "1")
    path = trace.write(home)
    path.write_bytes(trace.data()[:-9])
    history = synced()
    assert (texts(history), len(history.status().unfinished)) == (["One"], 1)
    history.restore(all=True, to=tmp_path / "out")
    assert files_under(tmp_path / "out") == files_under(home)
    assert texts(synced(trace)) == ["One", "1"]
    assert history.status().unfinished == []


@pytest.mark.parametrize(
    ("change", "left"),
    [
        (lambda data: data[: data.index(b"Two")], ["One", "1"]),
        (lambda data: data.replace(b"Two", b"Owt"), ["One", "1", "Owt", "2"]),
        (lambda data: data.replace(b"Two", b"Owt") + b"\n", ["One", "1", "Owt", "2"]),
    ],
    ids=["truncated", "edited", "edited and grown"],
)
def test_a_rewritten_file_is_read_again_and_its_earlier_bytes_stay(
    change, left, synced, home, tmp_path
):
    trace = Claude(1).turn("One", "1").turn("Two", "2")
    path = trace.write(home)
    history, times = synced(), path.stat()
    path.write_bytes(change(trace.data()))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert history.sync().rewritten == 1
    assert (texts(history), column(history, "SELECT record_id FROM records")[:2]) == (left, [1, 2])
    assert b"Two" in history.record(3).content
    for generation, data in ((1, trace.data()), (None, path.read_bytes())):
        history.restore(trace.id, to=tmp_path / str(generation), generation=generation)
        assert (tmp_path / str(generation) / trace.place()).read_bytes() == data


@pytest.mark.parametrize(
    "replacement", [b"", Claude(2).turn("Other", "x").data()], ids=["emptied", "another Session"]
)
def test_a_session_whose_path_is_taken_over_stays(replacement, synced, home):
    trace = Claude(1).turn("One", "1")
    synced(trace)
    (home / trace.place()).write_bytes(replacement)
    assert synced().session(trace.id).missing
    assert not synced(trace).session(trace.id).missing
    assert timeline(synced(), trace, "text") == [("One",), ("1",)]


def test_a_deleted_file_stays_searchable_and_may_come_back(synced, home):
    trace = Codex(1).turn("needle", "1")
    history = synced(trace)
    shutil.rmtree(home / ".codex")
    assert history.sync().missing == 1
    (hit,) = history.search("needle").hits
    assert history.record(hit.record_ids[0]).missing
    history.rebuild()
    assert (texts(history), one(history, "SELECT missing FROM sources")) == (["needle", "1"], 1)
    assert one(synced(trace), "SELECT missing FROM sources") == 0


def test_a_file_that_is_copied_moved_or_compressed_is_one_source(synced, home):
    trace = Codex(1).turn("One", "1")
    path = trace.write(home)
    history = synced()
    before = contents(history)
    archived = home / ".codex" / "archived_sessions" / path.name
    compressed = archived.with_suffix(".jsonl.zst")
    archived.parent.mkdir()
    for step, locator in (
        (lambda: shutil.copy(path, archived), archived),
        (path.unlink, archived),
        (lambda: compressed.write_bytes(zstandard.compress(trace.data())), archived),
        (archived.unlink, compressed),
        (lambda: compressed.rename(path.with_suffix(".jsonl.zst")), path.with_suffix(".jsonl.zst")),
    ):
        step()
        report = history.sync()
        assert (report.records, report.missing, contents(history)) == (0, 0, before)
        assert rows(history, "SELECT source_id, locator, missing FROM sources") == [
            (1, str(locator), 0)
        ]
    assert texts(synced(trace.turn("Two", "2"))) == ["One", "1", "Two", "2"]


def test_a_stale_copy_is_the_same_source_in_either_order(tmp_path):
    trace = Pi(1).turn("One", "1")
    stale = trace.write(tmp_path / "stale")
    fresh = trace.turn("Two", "2").write(tmp_path / "fresh")
    for name, order in (("a", (stale, fresh)), ("b", (fresh, stale))):
        with History(tmp_path / name) as history:
            for path in order:
                history.sync(path)
            assert column(history, "SELECT locator FROM sources") == [str(fresh)]
            assert texts(history) == ["One", "1", "Two", "2"]


def _families():
    """Sets of real files that belong together."""
    return [
        home
        for name in ("claude-code", "codex", "pi", "gemini-cli")
        for home in sorted(RECORDED.glob(f"{name}/*/home"))
    ]


@made_up_and_real
@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(random=st.randoms(use_true_random=True), which=st.integers(0, 999))
def test_any_cuts_in_any_order_end_as_a_fresh_sync_does(real, random, which, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("cuts")
    origins = _families() if real else [scratch / "example", *[scratch / "others"] * 3]
    make_history(scratch / "example")
    for builder in (Antigravity, Copilot, Cursor, Gemini):
        builder(1).turn("One", "1", "make", "broken", 2).turn("Two", "2").write(scratch / "others")
    files = files_under(origins[which % len(origins)])
    if random.random() < 0.2:
        files = {
            name: data.replace(b"\n", b"\r\n") if name.suffix == ".jsonl" else data
            for name, data in files.items()
        }
    cuts = {}
    for name, data in files.items():
        line_ends = [at + random.choice((-1, 0, 1)) for at, byte in enumerate(data) if byte == 10]
        spots = random.sample(range(len(data)), 2) + random.sample(
            line_ends, min(len(line_ends), 5)
        )
        cuts[name] = sorted([len(data), *spots], reverse=True)
    home = scratch / "home"
    with History(scratch / "bit by bit") as history, History(scratch / "fresh") as fresh:
        while waiting := [name for name in cuts if cuts[name]]:
            name = random.choice(waiting)
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_bytes(files[name][: cuts[name].pop()])
            history.sync(home)
        fresh.sync(home)
        assert contents(history) == contents(fresh)
        assert sorted(rows(history, "SELECT locator, missing FROM sources")) == sorted(
            rows(fresh, "SELECT locator, missing FROM sources")
        )
        history.restore(all=True, to=scratch / "restored")
        if not any(name.suffix == ".zst" for name in files):
            assert files_under(scratch / "restored") == files
