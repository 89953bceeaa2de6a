"""Lodging anchors with real services, and what verifiers then make of them."""

import json
import random
import sys
import threading
from base64 import b64decode, b64encode

import pytest
from ledger.services import counterparts
from ledger.services.counterparts import call, eventually, http_server, relay
from ledger.support import (
    YEAR,
    chain,
    clock_off_by,
    encoded,
    faults,
    proof_of,
    run,
    serving,
    thought,
)
from msgspec.structs import replace

from tracekeep.ledger import Endpoint, Ledger, Trust, VerificationError, verify
from tracekeep.ledger.anchors import chain as chain_anchors
from tracekeep.ledger.signing.merkle import leaf_hash
from tracekeep.ledger.signing.note import Signer


def anchors_in(lines):
    return [line for line in lines if line["type"] == "anchor"]


def test_the_level_is_the_highest_that_the_verifier_has_a_root_for(
    local, tsa, witness, node, tmp_path
):
    ids = chain(local, 5)
    chain(local, 3, agent="bob")
    payer = node.account()
    named = [
        "--tsa",
        tsa.url,
        "--tsa-cert",
        tsa.root,
        "--witness",
        witness.url,
        "--witness-key",
        witness.key,
    ]
    said = run("anchor", *named, "--chain", node.url, "--chain-key", payer.key_file).stdout
    assert said.count("Anchored with") == 3
    assert run("anchor").stdout.count("Nothing new") == 3
    assert payer.sent() == 1

    roots = {
        "signed": [],
        "timestamped": ["--tsa-cert", tsa.root],
        "witnessed": ["--witness-key", witness.key],
        "on-chain": ["--chain-rpc", node.url],
    }
    for scope in ([ids[2]], ["--agent", "bob"]):
        run("prove", *scope, "-o", tmp_path / "proof")
        check, given = ["verify", tmp_path / "proof", "--key", local.key()], []
        for level, root in roots.items():
            if root:
                assert "unanchored" in run(*check, *given, "--level", level, status=1).stdout
            given += root
            report = json.loads(run(*check, *given, "--json", "--level", level).stdout)
            assert report["level"] == level
        shown = run(*check, *given).stdout
        assert (
            "CN=Authority" in shown and "witness.test" in shown and payer.address.lower() in shown
        )


def test_a_witness_follows_a_trace_across_a_clock_reset(local, witness, submit):
    with clock_off_by(10 * YEAR):
        chain(local, 2)
    submit(witness.endpoint)
    chain(local, 1)
    submit(witness.endpoint)
    trust = Trust(witness_key=witness.key, level="witnessed")
    report = verify(local.proof(agent="ada", exhaustive=True), local.key(), trust=trust)
    assert [anchor.size for anchor in report.anchors] == [2, 3]
    assert report.only_history_at and len(report.clock_resets) == 1


def test_openssl_accepts_the_timestamp_in_a_proof(local, tsa, submit, tmp_path):
    chain(local, 2)
    submit(tsa.endpoint)
    (anchor,) = anchors_in(proof_of(local, agent="ada"))
    (tmp_path / "text").write_text(anchor["checkpoint"].partition("\n\n")[0] + "\n")
    (tmp_path / "reply").write_bytes(b64decode(anchor["receipt"]))
    assert b"OK" in call(f"openssl ts -verify -data text -in reply -CAfile {tsa.root}", tmp_path)


def test_an_rsa_authority_and_a_root_in_any_usual_form(local, submit, tmp_path):
    chain(local, 1)
    with counterparts.timestamp_authority(tmp_path, "rsa:2048") as tsa:
        submit(tsa.endpoint)
    pem = tsa.root.read_bytes()
    der = call("openssl x509 -in root.pem -outform DER", tmp_path)
    for form in (der, b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n"), b"Root\n" + pem.strip()):
        tsa.root.write_bytes(form)
        report = verify(local.proof(agent="ada"), local.key(), trust=Trust(tsa_cert=tsa.root))
        assert report.level == "timestamped"


def test_strangers_anchors_reach_no_level(local, tsa, witness, node, submit, tmp_path):
    chain(local, 2)
    submit(tsa.endpoint, witness.endpoint, node.account().endpoint)
    other_chain = lambda *_: (200, b'{"result": "0x1"}')  # noqa: E731
    with (
        counterparts.timestamp_authority(tmp_path) as other,
        http_server(other_chain) as other_node,
    ):
        stranger = str(Signer("witness.test").verifier)
        trust = Trust(tsa_cert=other.root, witness_key=stranger, chain_rpc=other_node.url)
        report = verify(local.proof(agent="ada"), local.key(), trust=trust)
    assert (report.level, report.anchors) == ("signed", [])
    assert sum(" anchor: " in line for line in report.not_checked) == 3


def test_an_anchor_cannot_be_moved_or_changed(local, tsa, witness, node, submit):
    chain(local, 2, agent="bob")
    first = chain(local, 2)[0]
    submit(tsa.endpoint, witness.endpoint, node.account().endpoint)
    last = chain(local, 2)[-1]
    submit()
    trust = Trust(tsa_cert=tsa.root, witness_key=witness.key, chain_rpc=node.url)
    older, bobs = anchors_in(proof_of(local, first)), anchors_in(proof_of(local, agent="bob"))
    lines = proof_of(local, last)
    assert len(older) == len(bobs) == 3
    for number, anchor in enumerate(anchors_in(lines)):
        backdated = {"receipt": older[number]["receipt"]}
        changes = [
            backdated,
            {"size": 3},
            {"position": 0},
            {"receipt": "AAAA"},
            {"path": []},
            bobs[number],
        ]
        for change in changes:
            forged = [{**line, **change} if line is anchor else line for line in lines]
            assert faults(forged, local.key(), trust=trust) == [("bad_anchor", None)]


def test_no_damage_to_a_receipt_changes_its_time_or_crashes(local, tsa, witness, submit):
    chain(local, 1)
    submit(tsa.endpoint, witness.endpoint)
    lines, dice = proof_of(local, agent="ada"), random.Random(1)
    trust = Trust(tsa_cert=tsa.root, witness_key=witness.key)
    genuine = verify(encoded(lines), local.key(), trust=trust).anchors
    for anchor in anchors_in(lines):
        receipt = b64decode(anchor["receipt"])
        for at in range(len(receipt)):
            damaged = bytearray(receipt)
            damaged[at] ^= 1 << dice.randrange(8)
            forged = [{**anchor, "receipt": b64encode(damaged).decode()}]
            forged = [lines[0], *forged, *(line for line in lines[1:] if line["type"] != "anchor")]
            try:
                assert set(verify(encoded(forged), local.key(), trust=trust).anchors) <= set(
                    genuine
                )
            except VerificationError as error:
                assert error.report.faults[0].kind == "bad_anchor"


def test_each_record_gets_the_oldest_anchor_over_it(local, witness, submit):
    dice, ids, sizes = random.Random(2), [], []
    trust = Trust(witness_key=witness.key)
    for _ in range(12):
        agent = dice.choice(["ada", "ada", "bob"])
        added = chain(local, dice.randint(1, 4), agent=agent)
        submit(witness.endpoint)
        if agent == "ada":
            ids += added
            sizes.append(len(ids))
    ids += chain(local, 2)
    for position, record_id in enumerate(ids):
        report = verify(local.proof(record_id), local.key(), trust=trust)
        expected = [size for size in sizes if size > position][:1]
        assert [anchor.size for anchor in report.anchors] == expected
        assert report.level == ("witnessed" if expected else "signed")

    whole = verify(local.proof(agent="ada"), local.key(), trust=trust)
    assert (whole.level, [anchor.size for anchor in whole.anchors]) == (
        "signed",
        [sizes[0], sizes[-1]],
    )
    assert f"from position {sizes[-1]} on" in whole.not_checked[0]
    every = verify(local.proof(agent="ada", exhaustive=True), local.key(), trust=trust)
    assert sorted({anchor.size for anchor in every.anchors}) == sizes


def test_a_public_folder_shows_that_no_other_history_was_witnessed(
    local, witness, submit, tmp_path
):
    trust = Trust(witness_key=witness.key, level="witnessed")
    chain(local, 2)
    short = proof_of(local, agent="ada")
    submit(witness.endpoint)
    chain(local, 2)
    submit()
    local.export("ada", tmp_path / "public")
    assert verify(tmp_path / "public", local.key(), trust=trust).only_history_at
    assert verify(local.proof(agent="ada"), local.key(), trust=trust).only_history_at is None

    # The key holder shows the shorter history, which is a true leaf of the same anchor log.
    opened = anchors_in(proof_of(local, agent="ada", exhaustive=True))[-1]
    sibling = b64encode(leaf_hash(b64decode(opened["leaves"][1]))).decode()
    hiding = {**opened, "size": 2, "position": 0, "path": [sibling], "sizes": [2]}
    assert faults([short[0], hiding, *short[1:]], local.key(), trust=trust) == [("rewritten", None)]
    hiding["leaves"] = hiding["leaves"][:1]
    assert faults([short[0], hiding, *short[1:]], local.key(), trust=trust) == [
        ("bad_anchor", None)
    ]


def test_only_hashes_leave_and_urls_stay_out_of_proofs(local, tsa, witness, node, submit):
    ack = local.append(thought("private-name", "private-cycle", prompt="private-text"))
    with (
        http_server(relay(witness.url)) as to_witness,
        http_server(lambda _, body: relay(node.url)("", body)) as to_node,
    ):
        paid = replace(node.account().endpoint, url=f"{to_node.url}/api-key-123")
        submit(tsa.endpoint, replace(witness.endpoint, url=to_witness.url), paid)
    sent = b"".join([tsa.seen[-1], *to_witness.seen, *to_node.seen])
    for secret in ("private", ack.agent_id, ack.agent_id.replace("-", ""), ack.record_id):
        assert secret.encode() not in sent and secret.encode().hex().encode() not in sent
    assert b"127.0.0.1" not in b"".join(local.proof(ack.record_id))
    assert "api-key" not in run("anchor", "list").stdout + run("anchor", "list", "--json").stdout


def test_anchors_outlive_erasure_and_key_rotation(local, admin, witness, submit):
    ids = chain(local, 3)
    submit(witness.endpoint)
    admin.erase([ids[1]])
    witness.admit(admin.rotate_key(), new=False)
    trust = Trust(witness_key=witness.key, level="witnessed")
    assert verify(local.proof(ids[1]), local.key(), trust=trust).erased == 1
    submit()
    assert verify(local.proof(agent="ada"), local.key(), trust=trust).records == 4


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((200, b"<html>Sign in</html>"), "not an RFC 3161 timestamp"),
        ((200, b"0\x050\x03\x02\x01\x02"), "refused"),
        ((307, b"", ("location", "/elsewhere")), "answered 307"),
        ((200, b"x" * 2**21), "longer than"),
        ((401, b"\x1b[2Jno"), "answered 401"),
    ],
    ids=range(5),
)
def test_a_bad_answer_is_no_anchor_and_holds_up_no_other(local, witness, answer, cause):
    chain(local, 1)
    with http_server(lambda *_: answer) as bad:
        result = run(
            "anchor",
            "--tsa",
            bad.url,
            "--witness",
            witness.url,
            "--witness-key",
            witness.key,
            status=1,
        )
    assert cause in result.stderr and "\x1b" not in result.stderr and len(bad.seen) == 1
    assert [line["kind"] for line in anchors_in(proof_of(local, agent="ada"))] == ["witness"]


def test_a_replayed_timestamp_is_refused(local, tsa, anchors):
    chain(local, 1)
    with http_server(lambda path, body: tsa.answer(path, body)) as first:
        anchors.anchor([anchors.add(Endpoint("timestamp", first.url))])
    with http_server(lambda path, _: tsa.answer(path, first.seen[0])) as second:
        (outcome,) = anchors.anchor([anchors.add(Endpoint("timestamp", second.url))])
    assert outcome.error == "the timestamp answers another request"


def test_a_witness_that_lacks_the_log_is_told_what_to_add(local, any_witness):
    chain(local, 1)
    said = run("anchor", "--witness", any_witness.url, "--witness-key", any_witness.key, status=1)
    assert f"origin {local.key().partition('+')[0]}" in said.stderr


def test_a_passing_failure_is_retried_while_appends_go_on(local, tsa, submit):
    chain(local, 1)

    def flaky(path, body):
        appending = threading.Thread(target=chain, args=(local, 1))
        appending.start()
        appending.join(30)
        return (503, b"busy") if len(server.seen) < 2 else tsa.answer(path, body)

    with http_server(flaky) as server:
        assert submit(Endpoint("timestamp", server.url))[0].is_new
    assert local.agent("ada").records == 3


def test_a_chain_anchor_is_never_paid_for_twice(local, node, anchors, submit, monkeypatch):
    monkeypatch.setattr(chain_anchors, "MINING_SECONDS", 0)
    payer = node.account()
    anchors.add(payer.endpoint)
    node.rpc("evm_setAutomine", False)
    try:
        for grow in (1, 0, 1):
            chain(local, grow)
            assert "is not mined yet" in anchors.anchor()[0].error
        node.rpc("evm_mine")
    finally:
        node.rpc("evm_setAutomine", True)
    assert submit()[0].is_new and payer.sent() == 1
    assert (
        verify(local.proof(agent="ada"), local.key(), trust=Trust(chain_rpc=node.url)).level
        == "on-chain"
    )


def test_a_node_without_old_state_still_takes_anchors(local, node, submit):
    def pruned(path, body):
        call = json.loads(body)
        if call["method"] == "eth_getTransactionCount" and call["params"][1].startswith("0x"):
            return 500, b'{"error": {"message": "missing trie node"}}'
        return relay(node.url)(path, body)

    payer = node.account()
    with http_server(pruned) as server:
        for _ in range(2):
            chain(local, 1)
            submit(replace(payer.endpoint, url=server.url))
    assert payer.sent() == 2


def test_a_chain_says_why_it_cannot_be_paid(local, node, anchors):
    chain(local, 1)
    anchors.add(node.account(wei=0).endpoint)
    assert "funds" in anchors.anchor()[0].error.lower()
    payer = node.account()
    anchors.add(replace(payer.endpoint, max_gwei=1e-9))
    assert "gwei, and the limit is" in anchors.anchor()[0].error and payer.sent() == 0


def test_serve_anchors_on_schedule_and_retries(data, admin, witness, anchors):
    key = admin.owners.add("acme")[1]
    with http_server(lambda *_: (400, b"not now")) as gate:
        anchors.add(replace(witness.endpoint, url=gate.url, every=1))
        with serving(data) as (_, url), Ledger(url, api_key=key) as remote:
            chain(remote, 2)
            eventually(lambda: anchors.status()[0].error)
            gate.answer = relay(witness.url)
            eventually(lambda: anchors.status()[0].size)
            lines = proof_of(remote, agent="ada", exhaustive=True)
            assert (
                verify(encoded(lines), remote.key(), trust=Trust(witness_key=witness.key)).level
                == "witnessed"
            )
    assert not any("leaves" in line for line in lines)  # They would show other owners' activity.


def test_watch_anchors_on_schedule(data, home, local, tsa, anchors):
    run("anchor", "--tsa", tsa.url, "--every", "1s")
    chain(local, 1)
    command = [sys.executable, "-m", "tracekeep", "watch", "--data", data]
    with counterparts.running(command, home, "Anchored with timestamp"):
        assert anchors.status()[0].size >= 1
