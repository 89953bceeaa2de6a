import plistlib
import queue
import threading
import time

import pytest
from builders import Claude, Pi

from tracekeep import BusyError, History
from tracekeep.sync.service import describe_service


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
