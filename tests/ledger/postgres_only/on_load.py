"""Several servers on one database, with either of them failing."""

import base64
import itertools
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest
from ledger.postgres import execute, running_cluster
from ledger.support import chain, new_id, serving, thought, whole

from tracekeep.ledger import (
    Ack,
    ConflictError,
    Ledger,
    LedgerAdmin,
    LedgerReader,
    Log,
    open_proof,
)
from tracekeep.ledger.model import Submission
from tracekeep.ledger.records.checking import parse_record
from tracekeep.ledger.records.content import encode_json
from tracekeep.ledger.signing.merkle import Frontier, leaf_hash


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_killed_server_and_a_restarted_database_lose_nothing_and_fork_nothing(tmp_path):
    with ExitStack() as stack:
        cluster = stack.enter_context(running_cluster())
        url = cluster.new_database()
        # The ledger must not go along with this.
        execute(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = off")
        key_file = tmp_path / "hosts" / "postgres.key"
        ledger = stack.enter_context(Ledger(url, key_file=key_file))
        agents = [ledger.register(f"agent-{number}").agent_id for number in range(6)]
        with LedgerAdmin(url) as admin:
            headers = {"x-api-key": admin.owners.rotate_key("local")}

        def start(port=0):
            return stack.enter_context(serving(key_file.parent, "--ledger", url, port=port))

        servers = [start(), start()]
        acks, notes, stop = [], set(), threading.Event()

        def client(number):
            agent, upstream = agents[number % 6], []
            turns = itertools.islice(itertools.cycle(url for _, url in servers), number, None)
            with httpx.Client(headers=headers, timeout=60, verify=False) as http:

                def send(method, path, body=None):
                    while not stop.is_set():
                        with suppress(httpx.TransportError):
                            answer = http.request(method, f"{next(turns)}/v1/{path}", json=body)
                            if answer.status_code != 503:
                                return answer.raise_for_status()
                        time.sleep(0.05)
                    return None

                while True:
                    batch = [whole(agent, upstream_record_id=upstream) for _ in range(1 + number)]
                    if not (answer := send("POST", "records/batch", {"records": batch})):
                        return
                    acks.extend((agent, ack) for ack in answer.json()["results"])
                    upstream = [batch[-1]["record_id"]]
                    if answer := send("GET", f"traces/{agent}/checkpoint"):
                        notes.add(answer.text)

        def let_it_run():
            enough = len(acks) + 500
            until(lambda: len(acks) >= enough or any(one.done() for one in clients))

        with ThreadPoolExecutor(16) as pool:
            clients = [pool.submit(client, number) for number in range(16)]
            try:
                let_it_run()
                servers[0][0].kill()
                let_it_run()
                start(servers[0][1].rpartition(":")[2])
                for _ in range(2):
                    let_it_run()
                    cluster.crash()
                    cluster.start()
                let_it_run()
            finally:
                stop.set()
        assert [one.result() for one in clients] == [None] * 16 and len(acks) >= 2500

        stored, roots = {}, {}
        for agent in agents:
            records = open_proof(ledger.proof(agent=agent), ledger.key()).records
            stored[agent] = [record.record_id for record in records]
            assert len(set(stored[agent])) == len(records)
            tree = Frontier()
            for leaf in ledger.leaves(agent):
                tree.push(leaf_hash(leaf))
                roots[agent, tree.size] = base64.b64encode(tree.root()).decode()
        assert all(stored[agent][ack["sequence"]] == ack["record_id"] for agent, ack in acks)
        # Whatever was signed, be it shown to a client or only stored, is of the one history.
        for note in notes | {note for (note,) in execute(url, "SELECT note FROM checkpoints")}:
            origin, size, root = note.splitlines()[:3]
            assert roots[origin[-36:], int(size)] == root


@contextmanager
def uncommitted(data, record):
    """Hold an append open, as a slow host would."""
    log = Log.open(data)
    with log.committing([record["agent_id"]]) as commit:
        commit.submit([(None, Submission(parse_record(encode_json(record)), None))])
        commit.flush()
        yield
    log.close()


def waiting_for_locks(url):
    query = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    return execute(url, query)


def test_a_locked_trace_holds_up_no_other(server, connect):
    slow, quick = connect(), connect()
    url = (server.data / "ledger.url").read_text()
    with ThreadPoolExecutor(4) as pool:
        with uncommitted(server.data, whole(slow.agent)):
            post = {"url": "/v1/records", "timeout": 60}
            held_up = [pool.submit(slow.post, json=whole(slow.agent), **post) for _ in range(4)]
            until(lambda: waiting_for_locks(url))
            for position in range(5):
                assert quick.post(json=whole(quick.agent), **post).json()["sequence"] == position
            with Ledger(server.url, api_key=quick.headers["x-api-key"]) as ledger:
                ledger.append(thought("a new agent", prompt=ledger.put_content("new content")))
            assert not any(one.done() for one in held_up)
        assert sorted(one.result().json()["sequence"] for one in held_up) == [1, 2, 3, 4]


def test_two_agents_that_race_for_one_id_do_not_both_get_it(local, data, url):
    ada, bob = (local.register(name).agent_id for name in ("ada", "bob"))
    contested = new_id()
    with ThreadPoolExecutor(1) as pool:
        with uncommitted(data, whole(ada, record_id=contested)):
            late = pool.submit(local.append_many, [whole(bob, record_id=contested), whole(bob)])
            until(lambda: waiting_for_locks(url))
        assert list(map(type, late.result())) == [ConflictError, Ack]


def test_a_follower_never_passes_a_record_that_commits_late(local, data, url):
    record = whole(local.register("ada").agent_id)

    def follow():
        with LedgerReader(data) as reader:
            return [one.record_id for one in reader.records()]

    with ThreadPoolExecutor(1) as pool:
        with uncommitted(data, record):
            later = chain(local, 1, agent="bob")
            seen = pool.submit(follow)
            query = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND query LIKE '%pg_' || 'locks%'"
            until(lambda: execute(url, query) or seen.done())
            chain(local, 1, agent="bob")
        assert seen.result() == [record["record_id"], *later]


@contextmanager
def relay(port, cut):
    """Pass connections on to the database. `cut` says what to lose of the next COMMIT."""

    def pump(source, sink, doomed, upward):
        with suppress(OSError):
            while (chunk := source.recv(1 << 16)) and not (doomed and not upward):
                if upward and cut and b"COMMIT" in chunk:
                    doomed.append(cut.pop())
                    if doomed == ["request"]:
                        break
                sink.sendall(chunk)
        for one in (source, sink):
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
        source.close()

    def accept():
        with suppress(OSError):
            while True:
                near, _ = listener.accept()
                far, doomed = socket.create_connection(("127.0.0.1", port)), []
                for ends in ((near, far, doomed, True), (far, near, doomed, False)):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]


@pytest.mark.parametrize("lost", ["request", "reply"])
def test_a_commit_in_doubt_is_settled_and_stores_once(cluster, url, lost):
    cut = []
    with (
        relay(cluster.port, cut) as port,
        Ledger(url.replace(f":{cluster.port}/", f":{port}/")) as ledger,
    ):
        chain(ledger, 2)
        cut.append(lost)
        ack = ledger.append(thought())
        assert (cut, ack.sequence, ack.is_duplicate) == ([], 2, False)
        assert len(open_proof(ledger.proof(agent="ada"), ledger.key()).records) == 3
    assert execute(url, "SELECT size FROM checkpoints ORDER BY size") == [(2,), (3,)]


def test_dropped_connections_go_unnoticed(server, http):
    http.post("/v1/records", json=whole(http.agent))
    others = "pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"
    url = (server.data / "ledger.url").read_text()
    execute(url, f"SELECT pg_terminate_backend(pid, 60000) FROM {others}")
    assert http.post("/v1/records", json=whole(http.agent)).json()["sequence"] == 1
    assert http.get("/health").status_code == 200
