"""A database that is frozen: its kernel takes every packet, and nothing answers."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import psutil
import psycopg
import pytest
from builders import Claude
from ledger.postgres import execute
from ledger.support import chain, new_id, run, serving, thought, whole
from support.waiting import eventually

from tracekeep.ledger import InterruptedStoreError, verify
from tracekeep.ledger.storage.postgres import database, watched


@pytest.fixture(autouse=True)
def hasty(monkeypatch):
    monkeypatch.setattr(watched, "QUIET_SECONDS", 1)
    monkeypatch.setattr(database, "RETRY_AFTER_SECONDS", 1)
    monkeypatch.setenv("PGCONNECT_TIMEOUT", "3")
    yield
    time.sleep(database.RETRY_AFTER_SECONDS)


@contextmanager
def frozen(cluster, *, listener=True):
    postmaster = psutil.Process(int((cluster.files / "postmaster.pid").read_text().split()[0]))
    processes = [postmaster] if listener else []
    processes += [
        each for each in postmaster.children() if listener or "owner" in str(each.cmdline())
    ]
    try:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()


def once_it_answers(work):
    def attempt():
        with suppress(InterruptedStoreError):
            return work()

    return eventually(attempt)


@pytest.mark.parametrize("listener", [True, False], ids=["whole", "one session"])
def test_an_append_fails_and_can_be_sent_again(cluster, local, listener):
    chain(local, 1)
    record = thought(record_id=new_id(), client_ts_utc=1)
    with frozen(cluster, listener=listener), pytest.raises(InterruptedStoreError, match="frozen"):
        local.append(record)
    assert once_it_answers(lambda: local.append(record)).sequence == 1
    assert verify(local.proof(agent="ada"), local.key()).records == 2


def test_a_freeze_in_the_middle_of_a_read_ends_it(cluster, local):
    chain(local, 600)
    lines = local.proof(agent="ada")
    next(lines)
    with frozen(cluster), pytest.raises(InterruptedStoreError, match="frozen"):
        list(lines)


def test_commands_say_so_and_sync_still_captures(cluster, data, home, tmp_path):
    Claude(1).turn("a zebra", "ok").write(home)
    run("sync", "--data", data)
    Claude(2).turn("a quokka", "ok").write(home)
    with frozen(cluster):
        for command in ("sync",), ("audit",), ("ledger", "agents"), ("backup", tmp_path / "copy"):
            assert "It may be frozen" in run(*command, "--data", data, status=1).output
        assert "quokka" in run("search", "quokka", "--data", data).stdout
    time.sleep(database.RETRY_AFTER_SECONDS)
    run("sync", "--data", data)
    run("audit", "--data", data)


def test_a_server_answers_everyone_and_recovers(cluster, data, admin):
    headers = {"x-api-key": admin.owners.add("acme")[1]}
    with (
        serving(data) as (_, url),
        httpx.Client(base_url=url, headers=headers, timeout=90) as client,
    ):
        agent = client.post("/v1/agents", json={"name": "ada"}).json()["agent_id"]

        def ask(number):
            if number % 2:
                return client.get("/health").status_code
            return client.post("/v1/records", json=whole(agent)).status_code

        # More than the server has threads or connections, so that most must queue.
        with frozen(cluster), ThreadPoolExecutor(100) as pool:
            assert set(pool.map(ask, range(100))) == {503}
        eventually(lambda: ask(0) == ask(1) == 200)


@contextmanager
def appending_behind_a_lock(url, ledger):
    chain(ledger, 1)
    with ThreadPoolExecutor(1) as pool, psycopg.connect(url) as other:
        other.execute("LOCK tracekeep.entries")
        yield pool.submit(ledger.append, thought())


def test_a_statement_that_is_only_slow_is_waited_for(url, local):
    with appending_behind_a_lock(url, local) as appending:
        time.sleep(4 * watched.QUIET_SECONDS)
    assert appending.result().sequence == 1


def test_but_not_for_ever(url, local, monkeypatch):
    monkeypatch.setattr(watched, "LONGEST_SECONDS", 3)
    with appending_behind_a_lock(url, local) as appending:
        assert "has not answered" in str(appending.exception())


def test_a_rewrite_takes_as_long_as_it_needs(url, local, admin, monkeypatch):
    chain(local, 1)
    monkeypatch.setattr(watched, "LONGEST_SECONDS", 3)
    with ThreadPoolExecutor(1) as pool, psycopg.connect(url) as other:
        other.execute("LOCK tracekeep.content IN ACCESS SHARE MODE")
        erasing = pool.submit(admin.erase)
        eventually(lambda: execute(url, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        time.sleep(watched.LONGEST_SECONDS + 2)
    erasing.result()
