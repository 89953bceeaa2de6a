"""An agent's name is shown as fact only if the log signed it."""

import pytest
from ledger.support import chain, encoded, faults, proof_of, run, unsigned

from tracekeep.ledger import Ledger, VerificationError, verify


def test_a_name_is_signed_follows_a_rename_and_adds_nothing_to_the_trace(ledger):
    chain(ledger, 2)
    note, before = ledger.checkpoint("ada"), proof_of(ledger, agent="ada")
    ledger.update_agent("ada", name="grace")
    for lines, name in ((before, "ada"), (proof_of(ledger, agent="grace"), "grace")):
        report = verify(encoded(lines), ledger.key(), agent=name)
        assert (report.agent_name, report.name_signed, report.tree_size) == (name, True, 2)
    assert ledger.checkpoint("grace") == note and note.partition("\n\n")[0].count("\n") == 2


def test_neither_name_nor_scope_can_be_changed_or_moved(local):
    first, _ = chain(local, 2)
    chain(local, 2, agent="bob")
    (header, *rest), bobs = proof_of(local, agent="ada"), proof_of(local, agent="bob")[0]
    for change in (
        {"agent_name": "bob"},
        {"agent_name": "bob", "signature": bobs["signature"]},
        {"scope": {"kind": "record", "record_id": first}},
        {"scope": {"kind": "range", "since": 0}},
    ):
        assert faults([header | change, *rest], local.key()) == [("bad_signature", None)]


def test_an_unsigned_name_is_marked_and_identifies_no_one(local, tmp_path):
    chain(local, 1)
    header, *rest = unsigned(proof_of(local, agent="ada"))
    path, key, agent_id = tmp_path / "proof", local.key(), local.agent("ada").agent_id
    path.write_bytes(encoded([header | {"agent_name": "bob"}, *rest]))
    said = run("verify", path, "--key", key, "--agent", agent_id.upper()).stdout
    assert f"{agent_id} (unsigned name: bob)" in said
    assert "not signed" in run("verify", path, "--key", key, "--agent", "bob", status=1).stdout
    assert "not signed" in run("score", "bob", "--proof", path, "--key", key, status=1).stderr


def test_an_agent_cannot_pass_for_another_by_taking_its_id_as_a_name(local):
    other = local.register("bob").agent_id
    chain(local, 1)
    agent_id = local.update_agent("ada", name=other).agent_id
    with pytest.raises(VerificationError, match=f"wrong_log: the proof is of agent {agent_id}"):
        verify(local.proof(agent=agent_id), local.key(), agent=other)


def test_only_the_key_of_this_log_vouches_for_a_name(local, admin, data, key_file, tmp_path):
    chain(local, 1)
    old, new = local.key(), admin.rotate_key()
    lines = proof_of(local, agent="ada")
    assert [verify(encoded(lines), key).name_signed for key in (old, new)] == [False, True]
    with Ledger(tmp_path / "other") as other:
        chain(other, 1)
        lines[0]["signature"] = proof_of(other, agent="ada")[0]["signature"]
        assert not verify(encoded(lines), [new, other.key()]).name_signed
    key_file.unlink()
    with Ledger(data) as keyless:
        report = verify(keyless.proof(agent="ada"), new)
    assert report.complete and not report.name_signed
