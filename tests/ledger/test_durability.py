"""Killed writers, many writers, and stores written by other releases."""

import itertools
import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import apsw
import httpx
import pytest
from ledger.support import chain, python, serving, thought, whole

from tracekeep import StoreError
from tracekeep.ledger import Ledger, open_proof, verify

FIXTURES = Path(__file__).parent / "fixtures"

WRITER = """
import sys
from tracekeep.ledger import Ledger
ledger = Ledger(sys.argv[1])
record = {"agent_id": "ada", "session_id": "c1", "behavior": "Other", "label": "load"}
print("ready", flush=True)
sys.stdin.read()
for number in range(int(sys.argv[2])):
    acks = ledger.append_many([record] * (1 + number % 5))
    print(*(ack.record_id for ack in acks), flush=True)
"""


def start_together(data, count, commits):
    writers = [python(WRITER, data, commits, stdin=-1) for _ in range(count)]
    for writer in writers:
        assert writer.stdout.readline() == "ready\n"
    for writer in writers:
        writer.stdin.close()
    return writers


def stored_ids(ledger):
    return [one.record_id for one in open_proof(ledger.proof(agent="ada"), ledger.key()).records]


def test_several_processes_create_and_fill_one_ledger(local, data):
    writers = start_together(data, 5, 40)
    acked = [key for writer in writers for key in writer.stdout.read().split()]
    assert [writer.wait() for writer in writers] == [0] * 5
    assert sorted(stored_ids(local)) == sorted(acked) and len(acked) == 600
    assert len(local.keys()) == len(local.agents()) == 1
    assert verify(local.proof(agent="ada", session_id="c1"), local.key()).records == 600


def test_killing_embedded_writers_loses_no_acked_record(data):
    acked = []
    for lines in (3, 40, 90):
        writers = start_together(data, 2, 10**9)
        text = "".join(itertools.islice(writers[0].stdout, lines))
        for writer in writers:
            writer.kill()
            writer.wait()
            text += f"\n{writer.stdout.read()}"
        acked += [key for key in text.split() if len(key) == 36]
    with Ledger(data) as ledger:
        assert len(acked) > 300 and set(acked) <= set(stored_ids(ledger))


def test_killing_the_server_under_load_loses_no_acked_record(local, admin, data):
    agent = local.register("ada").agent_id
    headers = {"x-api-key": admin.owners.rotate_key("local")}
    local.close()
    admin.close()
    acked = []

    def load(url, process, enough):
        with httpx.Client(base_url=url, headers=headers) as client, suppress(httpx.TransportError):
            while True:
                acked.append(client.post("/v1/records", json=whole(agent)).json()["record_id"])
                if len(acked) >= enough:
                    process.kill()

    for enough in (150, 400):
        with serving(data) as (process, url), ThreadPoolExecutor(8) as pool:
            for client in [pool.submit(load, url, process, enough) for _ in range(8)]:
                client.result()
    assert len(acked) >= 400 and set(acked) <= set(stored_ids(local))


def test_threads_share_one_ledger(ledger):
    with ThreadPoolExecutor(8) as pool:
        acks = list(pool.map(ledger.append, [thought()] * 200))
    assert stored_ids(ledger) == [ack.record_id for ack in sorted(acks, key=lambda a: a.sequence)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_forked_workers_share_one_ledger(ledger):
    chain(ledger, 1)
    context = multiprocessing.get_context("fork")
    workers = [context.Process(target=chain, args=(ledger, 20)) for _ in range(3)]
    for worker in workers:
        worker.start()
    chain(ledger, 20)
    for worker in workers:
        worker.join()
    assert len(stored_ids(ledger)) == 81


@pytest.mark.embedded_only
def test_the_server_answers_while_another_process_holds_the_write_lock(server, http, connect):
    other = connect()
    for _ in range(5):
        http.post("/v1/records", json=whole(http.agent))
    holder = apsw.Connection(str(server.data / "ledger.db"))
    holder.execute("BEGIN IMMEDIATE")
    answers = []
    waiting = threading.Thread(
        target=lambda: answers.append(http.post("/v1/records", json=whole(http.agent)))
    )
    waiting.start()
    for _ in range(20):
        assert other.get("/health").status_code == 200
    assert answers == []
    holder.close()
    waiting.join()
    assert answers[0].json()["sequence"] == 5


@pytest.mark.embedded_only
def test_a_store_from_a_newer_release_is_refused(local, data):
    local.append(thought())
    local.close()
    apsw.Connection(str(data / "ledger.db")).pragma("user_version", 2)
    with pytest.raises(StoreError, match="newer release"):
        local.append(thought())


@pytest.mark.embedded_only
def test_a_store_and_a_proof_of_format_1_still_open(local, admin, data):
    key = FIXTURES / "format1.key"
    report = verify(FIXTURES / "format1.proof", key, agent_key=FIXTURES / "format1.agent-key")
    assert (report.records, report.erased, report.agent_signed, report.ok) == (3, 1, 2, True)
    assert "every step that the ledger has is here" in report.completeness
    data.mkdir()
    apsw.Connection(str(data / "ledger.db")).execute(
        (FIXTURES / "format1.sql").read_text("utf-8")
    ).fetchall()
    proof = b"".join(local.proof(agent="ada", session_id="c1"))
    assert proof.splitlines() == (FIXTURES / "format1.proof").read_bytes().splitlines()
    kept, new = local.checkpoint("ada"), admin.rotate_key()
    local.use_agent_key("ada", data / "ada.key", replace=True)
    local.cycle("ada", "c1").reflecting("years later")
    proof = local.proof(agent="ada", session_id="c1", checkpoint=kept)
    assert verify(proof, [key, new], checkpoint=kept).records == 4


@pytest.mark.embedded_only
def test_the_embedded_path_loads_no_network_library(data):
    code = """
import sys
from tracekeep.ledger import Ledger
Ledger(sys.argv[1]).cycle("ada").observing("a tick")
print(*sorted({"asyncio", "click", "httpx", "starlette", "uvicorn"} & sys.modules.keys()), "done")
"""
    assert python(code, data).communicate()[0] == "done\n"


def test_every_exported_name_loads():
    import tracekeep.ledger as package

    assert [getattr(package, name).__name__ for name in package.__all__] == package.__all__
