"""Jobs this small run in the calling process. `on_services.py` has Ray and an object store."""

import json
import os
import random
import shutil
import sqlite3
from contextlib import closing

import pytest
import zstandard
from builders import Claude, ClaudeStream, Codex, OpenCode, Pi
from support import credentials
from support.corpora import RECORDED, needs_recorded
from support.parquet import Parquet, all_values, check_ids, facts
from support.queries import column, files_under, one, parents, rows

from tracekeep import InvalidInputError, NotFoundError, StoreError
from tracekeep.batch import driver, index_traces
from tracekeep.batch.mirror import Mirror
from tracekeep.batch.scratch import scratch_folder
from tracekeep.export.parquet.location import Location
from tracekeep.model.ids import FIRST_LEDGER_SESSION


def batch(folder, out, part_bytes=40_000, **options):
    return index_traces(folder, out, part_bytes=part_bytes, **{"masked": False, **options})


@pytest.mark.parametrize("part_bytes", [1, 40_000, None])
def test_the_result_is_that_of_a_sync_however_the_files_are_cut(
    part_bytes, fleet, out, like_a_sync, scratch
):
    before = files_under(fleet)
    report = batch(fleet, out, part_bytes)
    parquet = like_a_sync(fleet, out)
    assert (report.files, report.failed, report.skipped) == (len(before), [], [])
    assert (report.regrouped > 0) == (report.parts > 1) == (part_bytes is not None)
    assert (len(parents(parquet)), len(parents(parquet, "delegated_from"))) == (8, 2)
    assert files_under(fleet) == before
    assert list(scratch.iterdir()) == list((out / "_tracekeep/staging").iterdir()) == []


def test_kept_files_meet_their_sessions(tmp_path, out, like_a_sync):
    folder, trace, thread = tmp_path / "in", Claude(1).turn("a", "b"), Codex(2).turn("c", "d")
    trace.lines[-1]["slug"] = "fix-it"
    trace.write(folder), thread.write(folder)
    kept = (f"file-history/{trace.id}/a@v1", "plans/fix-it.md", "history.jsonl")
    for place in (*kept, f"todos/{trace.id}/.env"):
        (path := folder / ".claude" / place).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("text\n")
    with closing(sqlite3.connect(folder / ".codex/state_5.sqlite")) as db:
        db.executescript(f"CREATE TABLE threads (id); INSERT INTO threads VALUES ('{thread.id}')")
    assert batch(folder, out, 1).files == 6
    owned = "SELECT count(*), count(session_id) FROM sources WHERE kind = 'kept'"
    assert rows(like_a_sync(folder, out), owned) == [(4, 3)]


def test_logins_and_settings_are_not_copied_to_workers(tmp_path, out, monkeypatch):
    folder, fetched, fetch = tmp_path / "in", [], Mirror.fetch
    trace = Claude(1).turn("a", "b").write(folder)
    for place in (".claude/.credentials.json", ".claude/settings.json", ".codex/auth.json"):
        (path := folder / place).parent.mkdir(exist_ok=True)
        path.write_text('{"token": "planted"}')
    monkeypatch.setattr(Mirror, "fetch", lambda m, name: fetched.append(name) or fetch(m, name))
    batch(folder, out)
    assert fetched == [trace.relative_to(folder).as_posix()]


def test_own_prices_apply_and_a_change_of_them_redoes_all(tmp_path, out, cli):
    folder, data = tmp_path / "in", tmp_path / "own"
    Claude(1).turn("a", "b").write(folder)
    data.mkdir()
    for rate in (1, 2):
        entry = f'[[price]]\nmodel = "*"\ninput = 0\noutput = {rate}e6'
        (data / "prices.toml").write_text(entry)
        cli("batch", folder, out, "--data", data)
        assert one(Parquet(out), "SELECT cost_usd / output FROM model_calls") == rate
    (data / "prices.toml").write_text("nonsense")
    with pytest.raises(InvalidInputError, match=r"prices\.toml"):
        batch(folder, out, data=data)


@needs_recorded
def test_recorded_traces_give_the_result_of_a_sync(out, like_a_sync):
    assert batch(RECORDED, out, 150_000).failed == []
    like_a_sync(RECORDED, out)


def test_the_layout_is_that_of_an_export(fleet, out, history, tmp_path):
    history.sync(fleet)
    for text in (True, False):
        history.export(to=tmp_path / "exported", format="parquet", text=text)
        batch(fleet, out, None, text=text)
        assert Parquet(out).types == Parquet(tmp_path / "exported").types


def test_a_rerun_redoes_only_what_changed(fleet, out, like_a_sync):
    total = batch(fleet, out).files
    written = set(out.glob("items/*"))
    again = batch(fleet, out)
    assert (again.reused, again.parts, set(out.glob("items/*"))) == (total, 0, written)

    parent = Codex(1).turn("alpha", "a", "ls")
    late = parent.fork(9).turn("delta", "d").write(fleet / "e")
    added = batch(fleet, out)
    assert (added.reused, added.regrouped) == (total, 4)
    like_a_sync(fleet, out)

    (fleet / "b" / parent.place()).unlink()
    assert batch(fleet, out).reused == total - 3
    like_a_sync(fleet, out)

    stat = late.stat()
    late.write_bytes(late.read_bytes().replace(b"delta", b"omega"))
    os.utime(late, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    batch(fleet, out)
    assert one(like_a_sync(fleet, out), "SELECT count(*) FROM items WHERE text = 'omega'") == 1


@pytest.mark.parametrize("seed", range(3))
def test_any_series_of_changes_ends_like_a_sync(seed, tmp_path, out, like_a_sync):
    chance, folder = random.Random(seed), tmp_path / "in"
    traces = [kind(0).turn("root", "r") for kind in (Claude, Codex, Pi)]
    paths = {trace.write(folder / "0") for trace in traces}
    for step in range(1, 21):
        trace, action = chance.choice(traces), chance.choice(["fork", "fork", "grow", "remove"])
        if action == "remove" and len(paths) > 1:
            paths.remove(gone := chance.choice(sorted(paths)))
            gone.unlink()
        else:
            if action == "fork":
                traces.append(trace := trace.fork(step))
            paths.add(trace.turn(f"step {step}", "ok").write(folder / str(chance.randrange(4))))
        if step % 5 == 0:
            batch(folder, out, chance.choice([1, 30_000]))
            like_a_sync(folder, out)


def test_a_run_that_is_stopped_anywhere_is_finished_by_the_next(tmp_path, like_a_sync, monkeypatch):
    folder, parent = tmp_path / "in", Claude(1).turn("alpha", "a")
    parent.write(folder / "a")
    Pi(1).turn("stranger", "s").write(folder / "a")
    batch(folder, tmp_path / "first")
    parent.fork(2).turn("beta", "b").write(folder / "b")
    steps = []

    def stopping(change):
        def perhaps(*arguments):
            steps.append(change)
            if len(steps) == stop_at:
                raise KeyboardInterrupt
            change(*arguments)

        return perhaps

    for name in ("move", "delete"):
        monkeypatch.setattr(Location, name, stopping(getattr(Location, name)))
    stop_at = 0
    batch(folder, shutil.copytree(tmp_path / "first", tmp_path / "whole"))
    expected, count, reused = facts(like_a_sync(folder, tmp_path / "whole")), len(steps), set()
    for stop in (*range(1, 7), *range(7, count, 9), count):
        out, stop_at = shutil.copytree(tmp_path / "first", tmp_path / f"out{stop}"), stop
        steps.clear()
        with pytest.raises(KeyboardInterrupt):
            batch(folder, out)
        if (out / "_tracekeep/manifest.json").exists():
            assert one(Parquet(out), "SELECT count(*) FROM sessions") == 2
        reused.add(batch(folder, out).reused)
        assert facts(Parquet(out)) == expected
        assert list((out / "_tracekeep/staging").iterdir()) == []
    assert reused == {2, 3}


def test_what_was_lost_from_the_output_is_made_again(fleet, out, like_a_sync):
    total = batch(fleet, out).files
    min(out.glob("items/*")).unlink()
    min(out.glob("_tracekeep/parts/*")).write_bytes(b"damaged")
    assert 0 < batch(fleet, out).reused < total
    like_a_sync(fleet, out)


def test_a_database_is_read_with_its_log(tmp_path, out, like_a_sync):
    folder, first = tmp_path / "in", OpenCode(1).turn("one", "1")
    first.write(folder)
    with closing(first.connect(folder)) as db:
        db.execute("PRAGMA journal_mode = wal")
        for seed in (2, 3):
            OpenCode(seed).turn("more", "2").save(db)
            assert batch(folder, out).rows["sessions"] == seed
        like_a_sync(folder, out)


@pytest.mark.parametrize("part_bytes", [1, None])
def test_a_file_may_hold_many_sessions(part_bytes, tmp_path, out, like_a_sync):
    folder = tmp_path / "in"
    for seed in range(9):
        OpenCode(seed).turn("a", "b").write(folder)
    runs = [ClaudeStream(seed).turn("", "done") for seed in range(9)]
    (folder / "runs.jsonl").write_bytes(b"".join(run.data() for run in runs))
    (folder / "one.jsonl").write_bytes(runs[4].turn("", "more").data())
    report = batch(folder, out, part_bytes)
    assert (report.failed, report.rows["sessions"]) == ([], 18)
    like_a_sync(folder, out)


def test_bad_files_are_reported_and_stop_no_other(tmp_path, out, cli):
    folder = tmp_path / "in"
    path = Codex(1).turn("alpha", "a").write(folder)
    packed = zstandard.compress(Codex(2).turn("beta", "b").data())
    (broken := folder / "broken.jsonl.zst").write_bytes(b"rubbish" + packed)
    (folder / "data.jsonl").write_text('{"x": 1}\n')
    (folder / "photo.png").write_bytes(b"\x89PNG")
    if os.name == "posix":
        (folder / "loop").symlink_to(folder)
    for reused in (0, 2):
        report = json.loads(cli("batch", folder, out, "--json", code=1).stdout)
        assert [each["path"] for each in report["failed"]] == [broken.as_posix()]
        assert (report["reused"], report["skipped_count"]) == (reused, 0 if reused else 1)
    assert column(Parquet(out), "SELECT locator FROM sources") == [path.as_posix()]
    assert f"Failed: {broken.as_posix()}" in cli("batch", folder, out, code=1).stderr
    broken.write_bytes(packed)
    assert "in 2 Sessions" in cli("batch", folder, out).stdout


def test_a_file_that_breaks_its_part_is_singled_out(tmp_path, out, like_a_sync, monkeypatch):
    folder, fetch = tmp_path / "in", Mirror.fetch
    paths = [Pi(seed).turn("a", "b").write(folder) for seed in range(12)]

    def breaking(self, name):
        if name.endswith(paths[5].name):
            raise MemoryError("too much")
        return fetch(self, name)

    monkeypatch.setattr(Mirror, "fetch", breaking)
    report = batch(folder, out, None)
    assert [(each.path, each.problem) for each in report.failed] == [
        (paths[5].as_posix(), "MemoryError: too much")
    ]
    assert report.rows["sessions"] == 11
    monkeypatch.setattr(Mirror, "fetch", fetch)
    assert batch(folder, out).reused == 11
    like_a_sync(folder, out)


@pytest.mark.parametrize("first_id", [FIRST_LEDGER_SESSION - 10, 9 * 10**10])
def test_ids_hold_at_the_far_end_of_their_range(first_id, fleet, out, like_a_sync, monkeypatch):
    monkeypatch.setattr(driver, "_FIRST_ID", first_id)
    batch(fleet, out, None)
    assert one(like_a_sync(fleet, out), "SELECT min(session_id) FROM sessions") == first_id


def test_credentials_are_masked_and_text_can_be_left_out(tmp_path, out, cli):
    folder, token = tmp_path / "zqplanted", credentials.github_token()
    Claude(1, cwd="/zqplanted").turn("zqplanted", token, f"login {token}").write(folder)
    for options, shown in [
        (["--no-mask"], (True, True)),
        ([], (True, False)),
        (["--no-text"], (False, False)),
    ]:
        cli("batch", folder, out, *options)
        assert ("zqplanted" in all_values(out), token in all_values(out)) == shown
        assert rows(Parquet(out), "SELECT count(*), sum(output) FROM model_calls") == [(2, 40)]


def test_an_output_is_not_lost_to_a_slip(fleet, out, history, tmp_path):
    batch(fleet, out, None)
    before = files_under(out)
    history.sync(fleet / "a")
    with pytest.raises(InvalidInputError, match="another input"):
        batch(fleet / "a", out)
    with pytest.raises(InvalidInputError, match="tracekeep batch"):
        history.export(to=out, format="parquet")
    with pytest.raises(InvalidInputError, match="another folder"):
        batch(fleet, fleet)
    shutil.rmtree(fleet)
    with pytest.raises(NotFoundError, match="no folder"):
        batch(fleet, out)
    fleet.mkdir()
    with pytest.raises(NotFoundError, match="no trace file"):
        batch(fleet, out)
    assert files_under(out) == before


def test_an_output_inside_the_input_is_not_read(fleet):
    total = batch(fleet, fleet / "out", None).files
    again = batch(fleet, fleet / "out", None)
    assert (again.files, again.reused) == (total, total)
    check_ids(Parquet(fleet / "out"))


def test_traces_beside_an_output_are_read(fleet, like_a_sync, tmp_path):
    total = batch(fleet, tmp_path / "out", None).files
    assert batch(fleet, fleet / "a", None).files == total
    again = batch(fleet, fleet / "a", None)
    assert (again.files, again.reused) == (total, total)
    like_a_sync(fleet, fleet / "a")


def test_an_output_that_cannot_be_written_ends_the_run(fleet, out):
    out.write_text("mine")
    with pytest.raises(StoreError, match="cannot use"):
        batch(fleet, out)


def test_only_a_dead_workers_scratch_folder_is_swept(scratch):
    (dead := scratch / "tracekeep-batch-dead" / "work").mkdir(parents=True)
    with scratch_folder() as alive, scratch_folder():
        assert (dead.parent.exists(), alive.exists()) == (False, True)
