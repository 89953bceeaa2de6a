"""What this release makes of proofs that are ambiguous, or that a later one wrote."""

import tracemalloc
from base64 import b64decode, b64encode

import pytest
from ledger.support import chain, faults, proof_of, run, unsigned

from tracekeep.ledger import verify
from tracekeep.ledger.signing.merkle import leaf_hash
from tracekeep.ledger.signing.note import Signer, sign_checkpoint


@pytest.fixture
def lines(local):
    cycle = local.cycle("ada")
    cycle.thinking("one")
    cycle.thinking("two")
    return proof_of(local, agent="ada")


def test_content_has_one_form_and_one_place(local, lines):
    header, first, content, second, *rest = lines
    both = {**content, "base64": "ZmFrZQ=="}
    assert faults([header, first, both, second, *rest], local.key()) == [("malformed", None)]
    assert faults([header, first, second, content, *rest], local.key()) == [("inserted", None)]


def test_a_newer_scope_is_unverifiable_and_an_older_version_never_was(local, lines):
    header, *rest = lines
    for change, kind in (
        ({"scope": {"kind": "tag"}}, "unverifiable"),
        ({"version": 0}, "malformed"),
    ):
        assert faults([header | change, *rest], local.key()) == [(kind, None)]


@pytest.mark.parametrize("start", [b"\x02\x00", b"\x01\x02"])
def test_a_newer_leaf_is_unverifiable_only_if_the_log_signed_it(local, start):
    header, entry, end = proof_of(local, chain(local, 1)[0])
    leaf, signer = start + b64decode(entry["leaf"])[2:], Signer("later")
    entry.update(leaf=b64encode(leaf).decode(), hash=b64encode(leaf_hash(leaf)).decode())
    assert faults([header, entry, end], local.key()) == [("wrong_root", None)]
    header["checkpoint"] = sign_checkpoint(signer, local.agent("ada").agent_id, 1, leaf_hash(leaf))
    assert faults([header, entry, end], str(signer.verifier)) == [("unverifiable", None)]


def test_other_records_cannot_pass_for_upstream_ones(local):
    first, _ = chain(local, 2)
    header, *rest = unsigned(proof_of(local, agent="ada"))
    header["scope"] = {"kind": "upstream", "record_id": first}
    assert faults([header, *rest], local.key()) == [("inserted", 1)]


def test_an_erased_record_is_proved_and_a_session_is_not_on_a_server(
    local, admin, server, monkeypatch
):
    (erased,) = chain(local, 1)
    admin.erase([erased])
    assert verify(run("prove", erased, "-o", "-").stdout_bytes, local.key()).erased == 1
    monkeypatch.setenv("TRACEKEEP_API_KEY", server.new_key())
    said = run("prove", "8a6945b5", "--url", server.url, "-o", "-", status=1).stderr
    assert "a Session is proved from the data folder" in said


def test_scoring_exporting_and_verifying_hold_less_than_the_trace(local, tmp_path):
    cycle, megabytes = local.cycle("ada"), 60
    for number in range(megabytes * 4):
        cycle.thinking(f"{number:250000}")
    cycle.acting("order.place", "Buy")
    tracemalloc.start()
    try:
        assert local.score("ada").process == 20
        local.export("ada", tmp_path / "public")
        assert verify(tmp_path / "public", local.key()).content == megabytes * 4
        assert tracemalloc.get_traced_memory()[1] < megabytes * 2**20 / 2
    finally:
        tracemalloc.stop()
