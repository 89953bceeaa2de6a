"""Real anchoring services, started on loopback: OpenSSL's `ts`, litewitness and anvil."""

import os
import re
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import httpx
from eth_keys.datatypes import PrivateKey
from ledger.support import installed

from tracekeep.ledger import Endpoint

TSA_CONFIG = """
[tsa]
default_tsa = test
[test]
serial = serial
signer_cert = tsa.pem
certs = chain.pem
signer_key = tsa.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
[req]
distinguished_name = name
[name]
[root]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign
[signer]
extendedKeyUsage = critical, timeStamping
"""


def call(command, folder, stdin=None, **environment):
    words = command.split() if isinstance(command, str) else list(map(str, command))
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), **environment}
    done = subprocess.run(words, cwd=folder, input=stdin, capture_output=True, env=env)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def eventually(probe):
    deadline = time.monotonic() + 60
    while not (found := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, folder, ready):
    """Run a program until the block ends. Yield the match of `ready` in its output."""
    log = Path(folder, f"{Path(command[0]).name}.log")
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "PYTHONUNBUFFERED": "1"}
    with (
        log.open("wb") as output,
        subprocess.Popen(command, cwd=folder, stdout=output, stderr=output, env=env) as process,
    ):

        def started():
            assert process.poll() is None, log.read_text()
            return re.search(ready, log.read_text(), re.DOTALL)

        try:
            yield eventually(started)
        finally:
            process.kill()


@contextmanager
def http_server(answer):
    """Answer each POST with `server.answer(path, body)`, and keep the bodies in `server.seen`."""
    state = SimpleNamespace(answer=answer, seen=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            state.seen.append(body)
            status, reply, *headers = state.answer(self.path, body)
            self.send_response(status)
            for header in (("content-length", len(reply)), *headers):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        state.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield state
        finally:
            server.shutdown()


def relay(url):
    """An `answer` that passes each request on."""

    def answer(path, body):
        headers = {"content-type": "application/json"}
        response = httpx.post(url + path, content=body, headers=headers, verify=False)
        return response.status_code, response.content

    return answer


@contextmanager
def timestamp_authority(folder, key="ec -pkeyopt ec_paramgen_curve:P-256"):
    """Like public ones, it signs under an intermediate and sends its whole chain along."""
    (folder / "tsa.cnf").write_text(TSA_CONFIG)
    (folder / "serial").write_text("01")
    new = f"openssl req -config tsa.cnf -x509 -newkey {key} -nodes"
    call(f"{new} -extensions root -subj /CN=Root -keyout root.key -out root.pem", folder)
    signed = "-CA root.pem -CAkey root.key -keyout middle.key -out middle.pem"
    call(f"{new} -extensions root -subj /CN=Middle {signed}", folder)
    (folder / "chain.pem").write_text(
        (folder / "middle.pem").read_text() + (folder / "root.pem").read_text()
    )
    signed = "-CA middle.pem -CAkey middle.key -keyout tsa.key -out tsa.pem"
    call(f"{new} -extensions signer -subj /CN=Authority {signed}", folder)

    def answer(_path, query):
        (folder / "query").write_bytes(query)
        return 200, call("openssl ts -reply -config tsa.cnf -queryfile query", folder)

    with http_server(answer) as server:
        server.folder, server.root = folder, folder / "root.pem"
        server.endpoint = Endpoint("timestamp", server.url)
        yield server


@contextmanager
def witness():
    program, control, port = installed("litewitness"), installed("witnessctl"), free_port()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())  # A socket's path is short.
        call(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key"], folder)
        fingerprint = call("ssh-keygen -l -f key.pub", folder).split()[1].decode()
        agent = f"{folder}/agent"
        stack.enter_context(running(["ssh-agent", "-D", "-a", agent], folder, "Agent pid"))
        call("ssh-add key", folder, SSH_AUTH_SOCK=agent)
        options = f"-name witness.test -key {fingerprint} -ssh-agent {agent} -db witness.db"
        command = [program, *options.split(), "-listen", f"127.0.0.1:{port}"]
        key = stack.enter_context(running(command, folder, r'vkey="?([^\s"]+).*listening'))[1]

        def admit(log_key, new=True):
            origin = ["-db", "witness.db", "-origin", log_key.partition("+")[0]]
            if new:
                call([control, "add-log", *origin], folder)
            call([control, "add-key", *origin, "-key", log_key], folder)

        url = f"http://127.0.0.1:{port}"
        yield SimpleNamespace(url=url, key=key, admit=admit, endpoint=Endpoint("witness", url, key))


@contextmanager
def chain(folder):
    command = [installed("anvil"), "--host", "127.0.0.1", "--port", "0", "--accounts", "1"]
    with running(command, folder, r"Listening on (\S+)\n") as found:
        url = f"http://{found[1]}"

        def rpc(method, *params):
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            return httpx.post(url, json=request, verify=False).json()["result"]

        def account(wei=10**18):
            key = PrivateKey(os.urandom(32))
            address = key.public_key.to_address()
            key_file = folder / f"{address}.key"
            key_file.write_text(key.to_hex())
            rpc("anvil_setBalance", address, hex(wei))
            return SimpleNamespace(
                key_file=key_file,
                address=address,
                endpoint=Endpoint("chain", url, str(key_file)),
                sent=lambda: int(rpc("eth_getTransactionCount", address, "latest"), 16),
            )

        yield SimpleNamespace(url=url, rpc=rpc, account=account)
