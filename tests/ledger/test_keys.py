"""The log's key, and agents' own keys."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from ledger.support import behind_its_back, chain, faults, proof_of, run, thought

from tracekeep import StoreError, TracekeepError
from tracekeep.ledger import AuthError, ConflictError, Ledger, SigningKeyError, verify


@pytest.mark.embedded_only
def test_the_key_is_made_on_first_use_and_kept_private(local, data):
    assert local.agents() == [] and not data.exists()
    local.append(thought())
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [data, *data.iterdir()]}
    assert "ledger.key" in modes
    if os.name == "posix":
        assert modes == dict.fromkeys(modes, 0o600) | {"data": 0o700}


def test_the_key_may_live_elsewhere_and_is_never_silently_replaced(data, tmp_path, monkeypatch):
    elsewhere = tmp_path / "vault" / "key"
    with Ledger(data, key_file=elsewhere) as ledger:
        ledger.append(thought())
    with Ledger(data) as ledger:
        with pytest.raises(SigningKeyError, match="TRACEKEEP_LEDGER_KEY"):
            ledger.append(thought())
        assert verify(ledger.proof(agent="ada"), ledger.key()).records == 1
    assert not list(data.glob("*.key"))
    monkeypatch.setenv("TRACEKEEP_LEDGER_KEY", str(elsewhere))
    with Ledger(data) as ledger:
        assert ledger.append(thought()).sequence == 1


def test_rotation_keeps_old_proofs_valid_and_destroys_the_old_key(local, admin, key_file):
    chain(local, 3)
    old, secret, kept = local.key(), key_file.read_text(), local.checkpoint("ada")
    before = b"".join(local.proof(agent="ada"))
    new = admin.rotate_key()
    assert local.keys() == [old, new]
    assert secret not in key_file.read_text()
    assert verify(before, old).ok and verify(local.proof(agent="ada"), new).ok
    local.append(thought())
    assert faults(proof_of(local, agent="ada"), old) == [("untrusted_key", None)]
    assert verify(local.proof(agent="ada"), [old, new], checkpoint=kept).grew_from == [3]


def test_a_prepared_key_signs_only_once_it_is_switched_to(local, data):
    chain(local, 1)
    old, new = local.key(), run("ledger", "rotate-key", "--prepare").stdout.strip()
    chain(local, 1)
    assert verify(local.proof(agent="ada"), old).records == 2
    assert "no such key" in run("ledger", "rotate-key", "--to", old, status=1).stderr
    assert run("ledger", "rotate-key", "--to", new).stdout.strip() == new
    chain(local, 1)
    assert verify(local.proof(agent="ada"), new).records == 3


def test_rotation_is_the_way_on_from_a_lost_key(local, admin, key_file):
    chain(local, 2)
    key_file.unlink()
    new = admin.rotate_key()
    local.append(thought())
    assert verify(local.proof(agent="ada"), new).records == 3


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM entries WHERE position = 2",
        "UPDATE entries SET hashes = substr(leaf, 1, 64) WHERE position = 1",
        "UPDATE checkpoints SET note = replace(note, '\n3\n', '\n2\n'), size = 2",
        "DELETE FROM checkpoints",
    ],
)
def test_a_damaged_tree_is_never_signed(local, admin, data, damage):
    chain(local, 3)
    behind_its_back(data, damage)
    with Ledger(data) as reopened, pytest.raises(StoreError, match="Trace of ada is damaged"):
        reopened.append(thought())
    key_id = admin.rotate_key().split("+")[1]
    notes = behind_its_back(data, "SELECT note FROM checkpoints")
    assert key_id in local.key() and all(note.count("—") == 1 for (note,) in notes)


def test_a_record_edited_in_the_store_fails_its_proof(local, data):
    chain(local, 3)
    edit = (
        "UPDATE entries SET body = (SELECT body FROM entries WHERE position = 2) WHERE position = 1"
    )
    behind_its_back(data, edit)
    # An embedded store notices as it reads, and otherwise the verifier does.
    with pytest.raises(TracekeepError, match=r"not what was signed|edited"):
        verify(local.proof(agent="ada"), local.key())


def test_proofs_carry_the_agents_signatures(ledger, tmp_path):
    agent_key = ledger.use_agent_key("ada", tmp_path / "ada.key")
    chain(ledger, 3, duration_ms=1)
    assert ledger.agent("ada").public_key == agent_key
    report = verify(ledger.proof(agent="ada"), ledger.key(), agent_key=agent_key)
    assert (report.records, report.agent_signed) == (4, 3)  # The first is the key's notice.
    assert (
        "signatures on 3 records" in verify(ledger.proof(agent="ada"), ledger.key()).not_checked[1]
    )
    other = ledger.use_agent_key("bob", tmp_path / "bob.key")
    lines = proof_of(ledger, agent="ada")
    assert faults(lines, ledger.key(), agent_key=other)[0] == ("bad_signature", 1)


def test_workers_that_start_together_agree_on_one_agent_key(local, tmp_path):
    with ThreadPoolExecutor(8) as pool:
        keys = set(pool.map(local.use_agent_key, ["ada"] * 8, [tmp_path / "ada.key"] * 8))
    assert keys == {local.agent("ada").public_key}


def test_once_a_key_is_registered_only_it_can_write(local, data, tmp_path):
    local.use_agent_key("ada", tmp_path / "ada.key")
    local.use_agent_key("bob", tmp_path / "bob.key")
    for key, agent, message in [
        (None, "ada", "must be signed"),
        (tmp_path / "bob.key", "ada", "not from the key"),
        (tmp_path / "bob.key", "cy", "has registered no key"),
    ]:
        with Ledger(data, agent_key=key) as other, pytest.raises(AuthError, match=message):
            other.append(thought(agent))
    with pytest.raises(ConflictError, match="another key"):
        local.use_agent_key("ada", tmp_path / "new.key")
    new = local.use_agent_key("ada", tmp_path / "new.key", replace=True)
    assert next(local.trace("ada"))["data"] == {"public_key": new}
    assert local.append(thought()).sequence == 2


def test_the_key_holder_cannot_forge_a_signing_agents_record(local, data, tmp_path):
    agent_key = local.use_agent_key("ada", tmp_path / "ada.key")
    local.append(thought())
    behind_its_back(data, "UPDATE agents SET public_key = NULL")
    with Ledger(data) as forger:
        forger.append(thought(output_payload="forged"))
    lines = proof_of(local, agent="ada")
    assert faults(lines, local.key(), agent_key=agent_key) == [("unsigned", 2)]
    lines[3]["signature"] = lines[2]["signature"]
    assert faults(lines, local.key(), agent_key=agent_key) == [("bad_signature", 2)]
