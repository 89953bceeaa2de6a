"""`verify URL` holds a host to the history that it showed before."""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from ledger.support import chain, run, serving

from tracekeep.ledger import Ledger, LedgerAdmin, VerificationError, verify

pytestmark = pytest.mark.embedded_only


class Files(SimpleHTTPRequestHandler):
    def do_GET(self):
        if not self.path.startswith("/away"):
            return super().do_GET()
        self.send_response(302)
        self.send_header("location", f"http://localhost:{self.server.server_port}/ada/trace.proof")
        return self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def host(tmp_path, local):
    """A static host, whose keeper can put any proof of `ada` up."""
    root, auditor = tmp_path / "www", tmp_path / "auditor"
    chain(local, 3)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        base = f"http://127.0.0.1:{server.server_port}"

        def show(ledger, at="ada", **scope):
            (root / at).mkdir(parents=True, exist_ok=True)
            ledger.prove(root / at / "trace.proof", **(scope or {"agent": "ada"}))

        def check(at="ada", status=0):
            key = ("--key", local.key())
            return run("verify", f"{base}/{at}", *key, "--data", auditor, status=status).output

        show(local)
        yield SimpleNamespace(
            show=show, check=check, base=base, root=root, kept=auditor / "checkpoints"
        )
        server.shutdown()


@pytest.fixture
def fork(tmp_path, admin, host):
    """The ledger as it was at three records, with its key."""
    admin.backup(tmp_path / "fork")
    with Ledger(tmp_path / "fork") as ledger:
        yield ledger


def test_a_live_agent_verifies_and_is_seen_to_grow(data, local, tmp_path):
    chain(local, 2)
    agent_id = local.update_agent("ada", public=True).agent_id
    with serving(data) as (_, url):
        check = partial(verify, key=local.key(), data=tmp_path / "auditor")
        assert check(f"{url}/public/ada").grew_from == []
        chain(local, 2)
        assert check(f"{url}/public/{agent_id}/").grew_from == [2]
        with pytest.raises(VerificationError, match="untrusted_key"):
            check(f"{url}/public/ada", key=Ledger(tmp_path / "other").key())
        local.update_agent("ada", public=False)
        refused = run("verify", f"{url}/public/ada", "--key", local.key(), status=1)
        assert "has no public Trace" in refused.stderr


def test_a_rewrite_is_caught_every_time_and_at_any_address(host, local, fork):
    chain(local, 1)
    host.show(local)
    assert "Verified" in host.check()
    chain(fork, 2)
    host.show(fork)
    host.show(fork, "mirror")
    for at in ("ada", "ada/index.html", "mirror"):
        assert "rewritten" in host.check(at, status=1)
    kept = {path.read_text("utf-8") for path in host.kept.iterdir()}
    assert kept == {local.checkpoint("ada"), fork.checkpoint("ada")}


def test_score_and_why_take_a_url_and_hold_it_to_the_same_history(host, local, fork):
    (last,) = chain(local, 1)
    host.show(local)
    options = ("--proof", f"{host.base}/ada", "--key", local.key(), "--data", host.kept.parent)
    assert "4 records" in run("score", *options).stdout
    assert last in run("ledger", "why", last, *options).stdout
    chain(fork, 2)
    host.show(fork)
    for command in (["score"], ["ledger", "why", last]):
        assert "rewritten" in run(*command, *options, status=1).output


def test_white_space_before_the_header_does_not_switch_the_check_off(host, local, fork):
    chain(local, 1)
    host.show(local)
    host.check()
    host.show(fork)
    proof = host.root / "ada" / "trace.proof"
    older = proof.read_bytes()
    for prefix in (b"\n", b"\xef\xbb\xbf", b" \r\n\n"):
        proof.write_bytes(prefix + older)
        assert "cut_tail" in host.check(status=1)


def test_a_rollback_is_caught(host, local, fork):
    host.check()
    chain(local, 2)
    host.show(local)
    assert "since size 3" in host.check()
    assert len(list(host.kept.iterdir())) == 1
    host.show(fork)
    assert "cut_tail" in host.check(status=1)


def test_another_agent_or_a_narrower_proof_cannot_stand_in(host, local):
    host.check()
    ids = chain(local, 2, agent="eve")
    host.show(local, agent="eve")
    assert "wrong_log" in host.check(status=1)
    host.show(local, "one", record_id=ids[0])
    assert "not of the whole Trace" in host.check("one", status=1)
    host.show(local, local.agent("ada").agent_id, agent="eve")
    assert "wrong_log" in host.check(local.agent("ada").agent_id, status=1)


def test_a_page_that_names_an_agent_must_serve_it_from_the_first_visit(host, local):
    chain(local, 2, agent="eve")
    host.show(local, "public/ada", agent="eve")
    for page in ("public/ada", "public/ada/", "public/ada/index.html"):
        assert "wrong_log" in host.check(page, status=1)
    proof = host.root / "public/ada/trace.proof"
    header, rest = proof.read_text("utf-8").split("\n", 1)
    renamed = json.loads(header) | {"agent_name": "ada"}
    del renamed["signature"]
    proof.write_text(f"{json.dumps(renamed)}\n{rest}", "utf-8")
    assert "wrong_log" in host.check("public/ada", status=1)
    assert not host.kept.exists()


def test_a_folder_may_have_any_name(host, local, tmp_path):
    for at in ("audit", "public", "public/audit"):
        host.show(local, at)
    for at in ("audit", "public", "public/audit/trace.proof"):
        assert "Verified" in host.check(at)
    assert verify(f"{host.base}/public/audit", local.key(), agent="ada", data=tmp_path).complete


def test_after_a_rotation_the_new_key_is_enough(host, local, data):
    host.check()
    with LedgerAdmin(data) as admin:
        admin.rotate_key()
    chain(local, 1)
    host.show(local)
    assert "since size 3" in host.check()


def test_what_fails_is_not_remembered(host):
    proof = host.root / "ada" / "trace.proof"
    proof.write_bytes(proof.read_bytes().replace(b"because", b"becauze"))
    assert "edited" in host.check(status=1)
    proof.write_text("<html>Sign in</html>")
    assert "malformed" in host.check(status=1)
    assert not host.kept.exists()


def test_a_damaged_memory_and_a_redirect_to_another_host_are_errors(host):
    assert "leads to another host" in host.check("away", status=1)
    host.check()
    next(host.kept.iterdir()).write_text("lost")
    assert "is damaged" in host.check(status=1)
