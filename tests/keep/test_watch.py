import os
import plistlib
import queue
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import pytest
from builders import Claude, Pi
from support.waiting import eventually

from tracekeep import BusyError, History, NoIndexError, lock
from tracekeep.sync.service import describe_service

pytestmark = pytest.mark.filterwarnings("ignore:tracekeep's index is behind")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it is about inotify")


@pytest.fixture
def reports(history):
    """A running watcher's reports, its first sync done."""
    found, stop = queue.Queue(), threading.Event()
    watcher = threading.Thread(target=History().watch, kwargs={"on_sync": found.put, "stop": stop})
    watcher.start()
    found.get(timeout=30)
    yield found
    stop.set()
    watcher.join()


def wait_until(reports, condition):
    while not condition():
        reports.get(timeout=30)


def test_it_follows_new_runtimes_new_lines_new_folders_and_deletions(
    reports, history, home, tmp_path
):
    trace = Claude(1).turn("first", "1")
    path = trace.write(home)
    wait_until(reports, lambda: history.search("first").hits)
    trace.turn("second", "2").write(home)
    wait_until(reports, lambda: history.search("second").hits)
    path.unlink()
    wait_until(reports, lambda: history.session(trace.id).missing)
    (tmp_path / "ci").mkdir()
    history.sync(tmp_path / "ci")
    Pi(1).turn("third", "3").write(tmp_path / "ci")
    wait_until(reports, lambda: history.search("third").hits)


def test_it_follows_files_that_are_only_kept(reports, history, home):
    trace = Claude(1).turn("first", "1")
    (folder := home / ".claude/file-history" / trace.id).mkdir(parents=True)
    trace.write(home)
    wait_until(reports, lambda: history.search("first").hits)
    (folder / "a@v1").write_text("before the edit")
    wait_until(reports, lambda: history.sql("SELECT 1 FROM sources WHERE kind = 'kept'").rows)


def test_an_idle_watcher_does_not_sync_and_only_one_runs(reports, history, cli):
    assert history.status().watching
    assert "A watcher is capturing" in cli("status").stdout
    with pytest.raises(BusyError, match="another `tracekeep watch`"):
        history.watch()
    with pytest.raises(queue.Empty):
        reports.get(timeout=1.5)


def test_it_backs_off_from_a_failing_file(reports, history, home):
    trace = Pi(1).turn("fine", "1")
    broken = trace.write(home).with_name("broken.jsonl.zst")
    wait_until(reports, lambda: history.search("fine").hits)
    for number in range(20):
        broken.write_bytes(b"not zstd %d" % number)
        time.sleep(0.15)
    attempts = sum(bool(reports.get().failed) for _ in range(reports.qsize()))
    assert 1 <= attempts <= 3


def test_the_service_definitions(history, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", "/odd 100%")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    unit = describe_service(history.folder, "linux").definition
    assert f'"--data" "{history.folder}" "watch"' in unit
    assert 'Environment="CODEX_HOME=/odd 100%%"' in unit
    agent = plistlib.loads(describe_service(history.folder, "darwin").definition.encode())
    assert (agent["ProgramArguments"][-1], agent["EnvironmentVariables"]) == (
        "watch",
        {"CODEX_HOME": "/odd 100%"},
    )


def test_installing_writes_the_unit_and_asks_the_service_manager(cli, home, tmp_path, monkeypatch):
    for name in ("systemctl", "launchctl"):
        (tmp_path / name).write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/asked\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    cli("watch", "--install", "--dry-run")
    assert list(home.iterdir()) == []
    cli("watch", "--install")
    (definition,) = (path for path in home.rglob("tracekeep.*"))
    cli("watch", "--uninstall")
    assert not definition.exists()
    assert (tmp_path / "asked").read_text().count(definition.name) == 2


def test_it_outlives_an_archive_that_cannot_be_opened(reports, history, home, tmp_path):
    Claude(1).turn("first", "1").write(home)
    wait_until(reports, lambda: history.search("first").hits)
    store = history.folder / "evidence.db"
    with lock.hold(history.folder):
        store.rename(tmp_path / "aside")
        store.mkdir()
    Claude(2).turn("second", "2").write(home)
    while not reports.get(timeout=30).failed:
        pass
    with lock.hold(history.folder):
        store.rmdir()
        (tmp_path / "aside").rename(store)
    wait_until(reports, lambda: history.search("second").hits)


def test_it_reports_a_fault_of_its_own_and_goes_on(reports, history, home, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("tracekeep.sync.run.Archiving", None)
        Claude(1).turn("first", "1").write(home)
        assert "TypeError" in reports.get(timeout=30).failed[0].problem
    wait_until(reports, lambda: history.search("first").hits)


def test_it_finds_a_change_that_no_event_tells_of(reports, history, home, tmp_path, caplog):
    trace = Claude(1).turn("first", "1")
    path = trace.write(home)
    wait_until(reports, lambda: history.search("first").hits)
    # A write through another name of the file is as unheard as one by another machine.
    os.link(path, tmp_path / "link")
    for word in ("second", "third", "fourth", "fifth", "sixth", "seventh"):
        longer = trace.turn(word, "2").write(tmp_path / "elsewhere").read_bytes()
        (tmp_path / "link").write_bytes(longer)
        wait_until(reports, lambda word=word: history.search(word).hits)
    eventually(lambda: caplog.messages)
    assert len(caplog.messages) == 1 and "changes came without them" in caplog.messages[0]


def test_it_says_that_it_waits_for_another_writer(reports, history, home, monkeypatch, caplog):
    monkeypatch.setattr("tracekeep.sync.watch._PATIENCE_SECONDS", 0)
    with lock.hold(history.folder):
        Claude(1).turn("first", "1").write(home)
        eventually(lambda: caplog.messages)
    wait_until(reports, lambda: history.search("first").hits)
    assert caplog.messages == ["Waiting for another tracekeep to finish writing."]


@on_linux
@pytest.mark.parametrize("odd", ["file", "folder"])
def test_it_survives_a_name_that_is_not_utf8(reports, history, home, tmp_path, odd, caplog):
    path = Pi(1).turn("first", "1").write(home)
    wait_until(reports, lambda: history.search("first").hits)
    name = os.fsdecode(b"caf\xe9.jsonl")
    if odd == "folder":
        path = tmp_path / name / "trace.jsonl"
        path.parent.mkdir()
        history.sync(path.parent)
    else:
        path = path.with_name(name)
    trace = Pi(2)
    for word in ("second", "third"):
        path.write_bytes(trace.turn(word, "2").write(tmp_path / "elsewhere").read_bytes())
        wait_until(reports, lambda word=word: history.search(word).hits)
    eventually(lambda: caplog.messages)
    assert caplog.messages == [
        f"Polling for changes, since file events failed: a {odd}'s name is not UTF-8."
    ]


@contextmanager
def watching(*before, **streams):
    command = [*before, sys.executable, "-m", "tracekeep", "watch"]
    with subprocess.Popen(command, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def is_found(history, word):
    with suppress(NoIndexError):
        return history.search(word).hits


@on_linux
@pytest.mark.parametrize(("limit", "most"), [("instances", 0), ("watches", 1), ("watches", 4)])
def test_without_inotify_it_says_so_and_polls(history, home, tmp_path, limit, most):
    """With four watches it starts well, and runs out as projects are added."""
    if subprocess.run(["unshare", "--map-root-user", "true"]).returncode:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("user namespaces are not allowed here")
    # The limits of a user namespace hold for that alone.
    script = f'echo {most} > /proc/sys/user/max_inotify_{limit} && exec "$@"'
    limited = ("unshare", "--map-root-user", "sh", "-c", script, "sh")
    projects = Claude(1).turn("first", "1").write(home).parents[1]
    log = tmp_path / "log"
    with log.open("w") as stderr, watching(*limited, stderr=stderr):
        eventually(lambda: is_found(history, "first"))
        for number in range(6):
            (projects / f"-other-{number}").mkdir()
        trace = Claude(2)
        for word in ("second", "third", "fourth", "fifth", "sixth"):
            written = trace.turn(word, "2").write(tmp_path / "elsewhere")
            (projects / "-other-5" / written.name).write_bytes(written.read_bytes())
            eventually(lambda word=word: is_found(history, word))
        eventually(log.read_text)
    assert log.read_text() == (
        f"Polling for changes, since file events failed: inotify has no {limit} left "
        f"(raise fs.inotify.max_user_{limit}).\n"
    )


def test_it_goes_on_when_its_output_cannot_be_written(history, home):
    with watching(stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith("Watching")
        process.stdout.close()
        for word in ("first", "second"):
            Claude(word).turn(word, "1").write(home)
            eventually(lambda word=word: is_found(history, word))
