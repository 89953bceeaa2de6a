import shutil

import zstandard
from builders import Claude, Codex, Pi
from support.queries import files_under


def test_a_session_comes_back_with_its_subagents_and_side_files(synced, home, tmp_path, cli):
    trace = Claude(1).ask("Go")
    child = trace.delegate("Audit", "Clean").answer("Clean")
    child.write(home).with_suffix(".meta.json").write_text('{"agentType": "x"}')
    side = home / trace.folder() / trace.id / "tool-results" / "big.bin"
    side.parent.mkdir()
    side.write_bytes(bytes(range(256)) * 9000)
    side.with_name("empty.txt").touch()
    trace.write(home)
    original = files_under(home)
    synced(Claude(2).turn("Another", "Session"))
    shutil.rmtree(home / ".claude")
    synced()
    assert "Restored 5 files" in cli("restore", trace.id[:8], "--to", home).stdout
    assert files_under(home) == original
    assert "5 already there" in cli("restore", trace.id, "--to", home).stdout


def test_a_compressed_fork_comes_back_decoded_with_the_parent_it_needs(synced, home, tmp_path):
    parent = Codex(1).turn("One", "1")
    fork = parent.later(2, forked_from_id=parent.id).turn("Two", "2")
    expected = {trace.write(home).relative_to(home): trace.data() for trace in (parent, fork)}
    path = home / fork.place()
    path.rename(f"{path}.zst").write_bytes(zstandard.compress(fork.data()))
    synced().restore(fork.id, to=tmp_path / "out")
    assert files_under(tmp_path / "out") == expected


def test_a_file_from_anywhere_goes_where_its_runtime_looks(history, tmp_path):
    traces = [runtime(1).turn("Go", "Done") for runtime in (Claude, Codex, Pi)]
    for trace in traces:
        (tmp_path / f"{trace.runtime}.txt").write_bytes(trace.data())
        history.sync(tmp_path / f"{trace.runtime}.txt")
    history.restore(all=True, to=tmp_path / "out")
    restored = files_under(tmp_path / "out")
    assert {path.parent.as_posix(): data for path, data in restored.items()} == {
        trace.place().rpartition("/")[0]: trace.data() for trace in traces
    }


def test_the_runtimes_own_file_keeps_its_place_from_a_stale_copy(history, home, tmp_path, cli):
    trace, copy = Claude(1).turn("Go", "Done"), tmp_path / "copy.jsonl"
    copy.write_bytes(trace.data())
    history.sync(copy)
    path = trace.write(home)
    history.sync()
    path.write_bytes(edited := trace.data().replace(b"Done", b"Gone"))
    history.sync()
    history.restore(trace.id, to=tmp_path / "out")
    assert (tmp_path / "out" / trace.place()).read_bytes() == edited
    refused = cli("restore", trace.id, "--to", tmp_path / "old", "--generation", "7", code=1)
    assert "generation 7" in refused.stderr


def test_a_half_line_that_was_taken_back_stays_in_its_generation(synced, home, tmp_path):
    trace = Claude(1).turn("Go", "Done")
    trace.write(home).write_bytes(torn := trace.data() + b'{"type": "user", "mess')
    synced()
    history = synced(trace.turn("Again", "Done"))
    history.restore(trace.id, to=tmp_path / "out", generation=1)
    assert (tmp_path / "out" / trace.place()).read_bytes() == torn
    assert history.audit().ok


def test_a_differing_file_is_never_overwritten(synced, home, cli):
    trace, other = Pi(1).turn("One", "1"), Pi(2).turn("Two", "2")
    synced(trace, other)
    (home / trace.place()).write_text("mine")
    (home / other.place()).unlink()
    assert "a different file is there" in cli("restore", "--all", "--to", home, code=1).stderr
    assert sorted(files_under(home).values()) == [b"mine", other.data()]


def test_nothing_is_written_outside_the_target(history, tmp_path):
    trace = Pi(1, cwd="/../..").turn("Go", "Done")
    trace.lines[0]["id"] = "../../../../../escaped"
    (tmp_path / "in.jsonl").write_bytes(trace.data())
    history.sync(tmp_path / "in.jsonl")
    (written,) = history.restore(all=True, to=tmp_path / "out").written
    assert written.path.startswith(str(tmp_path / "out" / ".pi" / "agent" / "sessions"))
    for folder in ("linked", "outside"):
        (tmp_path / folder).mkdir()
    (tmp_path / "linked" / ".pi").symlink_to(tmp_path / "outside")
    assert len(history.restore(all=True, to=tmp_path / "linked").failed) == 1
    assert list((tmp_path / "outside").iterdir()) == []


def test_holes_are_reported(synced, tmp_path, cli):
    trace = Pi(1).turn("One", "1")
    synced(trace).forget(records=[2])
    assert (
        "1 hole left by forget: line 2" in cli("restore", trace.id, "--to", tmp_path / "out").stderr
    )
    del trace.lines[1]
    assert (tmp_path / "out" / trace.place()).read_bytes() == trace.data()
