"""Real processes, killed and starved. Set KILLS=200 for the long run."""

import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
from builders import Claude, Codex, Pi
from support.queries import rows
from support.remains import files_holding

from tracekeep import History, NoIndexError

KILLS = int(os.environ.get("KILLS", 9))
SECRET = "zq8xk3vw9token"
SUMMARY = """SELECT native_id, count(*), sum(length(text)), sum(inherited),
    (SELECT sum(input) FROM model_calls WHERE session_id = items.session_id)
    FROM items JOIN sessions USING (session_id) GROUP BY 1"""

# Without these capabilities even root is refused.
PLAIN_USER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)


def start(*arguments, **options):
    command = [sys.executable, "-m", "tracekeep", *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def finish(process):
    return process.communicate(timeout=120)[1], process.returncode


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Enough history for a sync to use its workers, and what syncing it must give."""
    folder, words = tmp_path_factory.mktemp("corpus"), random.Random(1)
    for seed in range(30):
        trace = (Claude, Codex, Pi)[seed % 3](seed)
        for _ in range(20):
            trace.turn("Go", "Done", "cat log", words.randbytes(5000).hex(" ", 3))
        trace.turn("Key?", SECRET).write(folder / "traces")
        trace.fork(-seed).turn("More", "Done").write(folder / "traces")
    with History(folder / "data") as history:
        history.sync(folder / "traces")
        return folder, rows(history, SUMMARY)


@pytest.fixture
def converges(corpus, history):
    def check():
        assert history.sync(corpus[0] / "traces").failed == []
        assert rows(history, SUMMARY) == corpus[1]
        assert rows(history, "SELECT count(*) FROM sources") == [(60,)]

    return check


def ask_all_along(history, seconds):
    """Queries must be answered, from some commit, whatever the writer is doing."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        was_built = bool(history.status().runtimes)
        try:
            history.search("Done", limit=1)
        except NoIndexError:
            assert not was_built
        time.sleep(0.02)


@pytest.mark.parametrize("seed", range(KILLS))
def test_after_a_kill_at_any_moment_the_next_sync_converges(seed, corpus, history, converges):
    folder, _ = corpus
    command = [["sync", folder / "traces"], ["rebuild"], ["forget", "--secret", "--yes"]][seed % 3]
    if seed % 3:
        shutil.copytree(folder / "data", history.folder)
    process = start(*command, stdin=subprocess.PIPE)
    process.stdin.write(SECRET)
    process.stdin.close()
    process.stdin = None
    ask_all_along(history, random.Random(seed).uniform(0.08, 0.7))
    process.kill()
    acknowledged = finish(process)[1] == 0
    if command[0] != "forget":
        converges()
        return
    history.sync()
    if history.search(SECRET).hits:
        assert not acknowledged
        converges()
    else:
        assert files_holding(history.folder, SECRET) <= {"free pages of index.db"}
        assert len(history.search("Key", limit=0).hits) == 30


def test_two_syncs_at_once(corpus, history, converges):
    both = [start("sync", corpus[0] / "traces") for _ in range(2)]
    ask_all_along(history, 0.5)
    assert [finish(process)[1] for process in both] == [0, 0]
    assert rows(history, SUMMARY) == corpus[1]
    converges()


def workers_of(process):
    while not (workers := psutil.Process(process.pid).children()):
        assert process.poll() is None
        time.sleep(0.005)
    return workers


@pytest.mark.parametrize("delay", [0, 0.15, 0.35])
def test_a_dead_workers_share_is_done_again(delay, corpus, history):
    process = start("sync", corpus[0] / "traces")
    worker = workers_of(process)[0]
    time.sleep(delay)
    if worker.is_running():
        worker.kill()
    assert finish(process) == ("", 0)
    assert rows(history, SUMMARY) == corpus[1]


def test_ctrl_c_ends_it_quietly_with_its_workers(corpus, converges):
    process = start("sync", corpus[0] / "traces", start_new_session=True)
    workers = workers_of(process)
    time.sleep(0.15)
    os.killpg(process.pid, signal.SIGINT)
    assert finish(process) == ("\nAborted!\n", 1)
    assert psutil.wait_procs(workers, timeout=10)[1] == []
    converges()


@pytest.mark.parametrize("megabytes", [1, 8])
def test_a_full_disk_leaves_the_last_good_state(megabytes, corpus, history, converges):
    history.sync(next((corpus[0] / "traces" / ".pi").rglob("*.jsonl")))
    before = history.search("Key")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (megabytes << 20, megabytes << 20))

    errors, code = finish(start("sync", corpus[0] / "traces", preexec_fn=limit))
    assert (code, errors.count("\n"), ".db: " in errors) == (1, 1, True)
    assert history.search("Key") == before
    converges()


def test_a_backup_made_during_a_sync_is_whole(corpus, history, tmp_path):
    history.sync(next((corpus[0] / "traces" / ".pi").rglob("*.jsonl")))
    process = start("sync", corpus[0] / "traces")
    workers_of(process)
    history.backup(tmp_path / "backup")
    finish(process)
    with History(tmp_path / "backup") as copy:
        report = copy.restore(all=True, to=tmp_path / "out")
        assert report.written
        assert report.failed == []


def test_an_unreadable_file_fails_alone_and_is_tried_again(history, home):
    locked = Pi(1).turn("One", "1").write(home)
    Pi(2).turn("Two", "2").write(home)
    locked.chmod(0)
    done = subprocess.run(
        [*PLAIN_USER, sys.executable, "-m", "tracekeep", "sync"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (1, f"Failed: {locked}: Permission denied\n")
    assert (history.sessions().total, len(history.status().failed)) == (1, 1)
    locked.chmod(0o600)
    assert (history.sync().new, history.status().failed) == (1, [])


def test_a_data_folder_and_its_backup_can_be_read_where_nothing_may_be_written(
    synced, home, tmp_path
):
    history = synced(Claude(1).turn("Why is it slow?", "The cache is cold."))
    history.backup(tmp_path / "backup")
    history.sync()
    for folder in (history.folder, tmp_path / "backup"):
        for path in (*folder.iterdir(), folder):
            path.chmod(0o500)

    def run(*arguments):
        command = [*PLAIN_USER, sys.executable, "-m", "tracekeep", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True)

    assert "The cache is cold." in run("search", "cache").stdout
    assert run("audit").returncode == run("--data", tmp_path / "backup", "audit").returncode == 0
    assert run("--data", tmp_path / "new", "import", tmp_path / "backup").returncode == 0
    restored = run("--data", tmp_path / "backup", "restore", "--all", "--to", tmp_path / "out")
    assert (restored.returncode, len(list((tmp_path / "out").iterdir()))) == (0, 1)
    refused = run("sync")
    assert refused.returncode == 1 and "is read-only" in refused.stderr
