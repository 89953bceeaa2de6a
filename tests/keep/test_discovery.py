import errno
import os

import pytest
import zstandard
from builders import Claude, Codex, Pi
from support.queries import column, contents, rows

from tracekeep import History, NotFoundError
from tracekeep.sync import archiving, index_scheduler


def test_standard_folders_and_the_runtimes_own_variables(history, home, tmp_path, monkeypatch):
    archived = home / ".codex" / "archived_sessions" / "rollout.jsonl.zst"
    archived.parent.mkdir(parents=True)
    archived.write_bytes(zstandard.compress(Codex(9).turn("Old", "Yes").data()))
    for runtime, name, folder in (
        (Claude, "CLAUDE_CONFIG_DIR", ".claude"),
        (Codex, "CODEX_HOME", ".codex"),
        (Pi, "PI_CODING_AGENT_DIR", ".pi/agent"),
    ):
        runtime(1).turn("Here", "Yes").write(home)
        runtime(2).turn("Moved", "Yes").write(tmp_path / "moved")
        monkeypatch.setenv(name, str(tmp_path / "moved" / folder))
    assert history.sync().new == 7
    assert rows(history, "SELECT runtime, count(*) FROM sessions GROUP BY 1") == [
        ("claude", 2),
        ("codex", 3),
        ("pi", 2),
    ]


def test_any_name_will_do_because_content_tells_the_runtime(history, tmp_path):
    for name, runtime in (("a.txt", Claude), ("b", Codex), ("C.JSONL", Pi)):
        (tmp_path / name).write_bytes(runtime(1).turn("Go", "Done").data())
    history.sync(tmp_path / "a.txt", tmp_path / "b", tmp_path)
    assert column(history, "SELECT runtime FROM sources ORDER BY locator") == [
        "pi",
        "claude",
        "codex",
    ]


def test_only_listed_side_files_are_kept(synced, home):
    trace = Claude(1).turn("Go", "Done")
    folder = home / trace.folder() / trace.id
    for name in ("tool-results/a.txt", "custom-title.json", "notes.txt", "../.credentials.json"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("{}")
    kept = column(synced(trace), "SELECT locator FROM sources WHERE kind = 'side' ORDER BY 1")
    assert [os.path.basename(path) for path in kept] == ["custom-title.json", "a.txt"]


def test_with_no_traces_it_says_where_it_looked(cli, home):
    output = cli("sync").stdout
    assert "No trace files found" in output
    assert all(
        str(home / place) in output
        for place in (".claude/projects", ".codex/sessions", ".pi/agent/sessions")
    )
    assert "watch --install" in output
    assert "watch --install" not in cli("sync").stdout


def test_a_path_that_does_not_exist_is_an_error(history, tmp_path):
    with pytest.raises(NotFoundError, match="typo"):
        history.sync(tmp_path / "typo")


def test_folders_are_remembered_listed_and_removable(cli, history, tmp_path):
    folder = tmp_path / "ci"
    Pi(1).turn("One", "1").write(folder)
    cli("sync", folder)
    Pi(2).turn("Two", "2").write(folder)
    assert history.sync().new == 1
    assert str(folder) in cli("status").stdout
    cli("sync", "--remove", folder)
    Pi(3).turn("Three", "3").write(folder)
    assert (history.sync().new, history.sessions().total, history.status().folders) == (0, 2, [])
    assert "not a remembered folder" in cli("sync", "--remove", folder, code=1).stderr


@pytest.mark.skipif(os.name != "posix", reason="names that are not UTF-8, and modes")
def test_odd_file_names_and_a_private_data_folder(history, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    (folder / os.fsdecode(b"caf\xe9 \n.jsonl")).write_bytes(Pi(1).turn("Go", "Done").data())
    (folder / "loop").symlink_to(folder)
    assert (history.sync(folder).new, history.sync(folder).new) == (1, 0)
    assert history.folder.stat().st_mode & 0o777 == 0o700


def test_workers_give_the_same_index_as_one_process(history, home, tmp_path, monkeypatch):
    for seed in range(30):
        trace = (Claude, Codex, Pi)[seed % 3](seed).turn("Go", "Done", "ls", "x" * 400_000)
        trace.write(home)
        trace.fork(-seed).turn("More", "Done").write(home)
    history.sync()
    for module in (archiving, index_scheduler):
        monkeypatch.setattr(module, "PARALLEL_FROM_BYTES", 1 << 60)
    with History(tmp_path / "alone") as alone:
        alone.sync()
        assert contents(alone) == contents(history)


@pytest.mark.parametrize("call", ["scandir", "stat"])
def test_what_cannot_be_read_fails_alone_and_is_not_missing(call, synced, home, monkeypatch):
    path = Claude(1, cwd="/work/a").turn("One", "1").write(home)
    history, real = synced(), getattr(os, call)
    broken = str(path.parent if call == "scandir" else path)

    def failing(where, **options):
        if str(where) == broken:
            raise OSError(errno.EIO, "Input/output error")
        return real(where, **options)

    Claude(2, cwd="/work/b").turn("Two", "2").write(home)
    with monkeypatch.context() as patched:
        patched.setattr(os, call, failing)
        report = history.sync()
    assert [(each.path, each.problem) for each in report.failed] == [(broken, "Input/output error")]
    assert (report.new, report.missing) == (1, 0)
