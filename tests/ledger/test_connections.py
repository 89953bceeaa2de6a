"""Clients that keep the server waiting lose their connections, and cost the others nothing."""

import hashlib
import socket
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import parse_headers

import httpx
import psutil
import pytest
from ledger.support import python, thought
from support.waiting import eventually

from tracekeep.ledger import Ledger, Log

SERVE = """
import resource, sys
from tracekeep.cli.main import main
from tracekeep.server import connections
{}
main(["serve", "--port=0", "--data", sys.argv[1]])
"""
HASTY = "connections.HEAD_SECONDS = connections.IDLE_SECONDS = connections.BODY_SECONDS = 2"
HEALTH = b"GET /health HTTP/1.1\r\nhost: 127.0.0.1\r\n\r\n"
CONTENT = b"x" * (24 << 20)
CONTENT_PATH = f"/v1/content/{hashlib.sha256(CONTENT).hexdigest()}"


@contextmanager
def served(data, preparation):
    with python(SERVE.format(preparation), data) as process:
        try:
            url = process.stdout.readline().split()[-1]
            assert httpx.get(f"{url}/health", timeout=90).is_success
            yield psutil.Process(process.pid), httpx.URL(url)
        finally:
            process.kill()


def connected(url):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    client.settimeout(90)
    client.connect((url.host, url.port))
    return client


def head(method, path, api_key, length=0):
    lines = f"host: 127.0.0.1\r\nx-api-key: {api_key}\r\ncontent-length: {length}"
    return f"{method} {path} HTTP/1.1\r\n{lines}\r\n\r\n".encode()


def peers(server):
    return {each.raddr.port for each in server.net_connections() if each.raddr}


@pytest.fixture
def api_key(admin):
    return admin.owners.add("acme")[1]


def test_every_kind_of_stalled_connection_is_closed(data, api_key):
    # What a client sends first, and what it then keeps sending.
    stalls = {
        "nothing": (b"", b""),
        "half a head": (HEALTH[:20], b""),
        "a trickled head": (HEALTH[:-2] + b"x-slow: ", b"a"),
        "idle": (HEALTH, b""),
        "blank lines": (HEALTH, b"\r\n"),
        "half a second head": (HEALTH + HEALTH[:20], b""),
        "half a body": (head("POST", "/v1/records", api_key, 9999) + b"{", b""),
        "a trickled body": (head("POST", "/v1/records", api_key, 9999), b" "),
        "a refused body": (head("POST", "/v1/records", "wrong", 10**12), b" " * 20_000),
        "no reading": (head("GET", CONTENT_PATH, api_key), b""),
        "no reading of several": (head("GET", CONTENT_PATH, api_key) * 3, b""),
    }
    with served(data, HASTY) as (server, url), ExitStack() as stack:
        headers = {"x-api-key": api_key}
        assert httpx.put(
            url.join(CONTENT_PATH), content=CONTENT, headers=headers, timeout=90
        ).is_success
        clients = {name: stack.enter_context(connected(url)) for name in stalls}
        for name, client in clients.items():
            client.sendall(stalls[name][0])
        assert httpx.get(url.join("/health"), timeout=90).is_success  # So all were accepted.

        def still_open():
            for name, client in clients.items():
                with suppress(ConnectionError):
                    client.sendall(stalls[name][1])
            ports = peers(server)
            return [name for name, client in clients.items() if client.getsockname()[1] in ports]

        with suppress(AssertionError):
            eventually(lambda: not still_open())
        assert still_open() == []


def test_a_slow_client_that_keeps_going_is_served(data, api_key):
    part = len(CONTENT) // 24
    with served(data, HASTY) as (_, url), connected(url) as client, client.makefile("rb") as reply:
        client.sendall(head("PUT", CONTENT_PATH, api_key, len(CONTENT)))
        for _ in range(24):
            client.sendall(CONTENT[:part])
            time.sleep(0.2)
        assert b" 201 " in reply.readline()
        reply.read(int(parse_headers(reply)["content-length"]))
        client.sendall(head("GET", CONTENT_PATH, api_key))
        assert b" 200 " in reply.readline() and parse_headers(reply)
        for _ in range(24):
            assert reply.read(part) == CONTENT[:part]
            time.sleep(0.2)


def test_the_servers_own_delay_is_not_held_against_a_client(data, api_key):
    with served(data, HASTY) as (_, url), connected(url) as client:
        with closing(Log.open(data)) as log, log.store.writing():
            client.sendall(head("POST", "/v1/agents", api_key, 14) + b'{"name":"ada"}')
            time.sleep(5)
        assert b" 200 " in client.recv(100)


def test_an_endless_head_is_refused(data):
    with served(data, "") as (_, url), connected(url) as client, pytest.raises(ConnectionError):
        client.sendall(HEALTH[:-2] + b"x-long: ")
        for _ in range(64):
            client.sendall(b"a" * (1 << 20))


@pytest.mark.parametrize("sent", [b"", HEALTH[:20], HEALTH])
def test_more_connections_than_files_stop_nobody(data, api_key, sent):
    few_files = "resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))"
    never = "connections.HEAD_SECONDS = 1000"
    with served(data, f"{few_files}; {never}") as (server, url), ExitStack() as stack:
        for _ in range(600):
            with suppress(ConnectionError):
                stack.enter_context(connected(url)).sendall(sent)
        eventually(lambda: len(peers(server)) <= 150)
        with Ledger(str(url), api_key=api_key) as ledger:
            assert ledger.append(thought()).sequence == 0
        assert httpx.get(url.join("/health"), timeout=90).is_success
