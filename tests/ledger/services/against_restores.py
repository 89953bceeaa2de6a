"""A ledger that is behind its own anchor signs no second history."""

import shutil

import apsw
import pytest
from ledger.services.counterparts import http_server
from ledger.support import chain, run, thought
from msgspec.structs import replace

from tracekeep.ledger import Anchors, BehindAnchorError, Ledger, Trust, verify


@pytest.fixture
def outgrown(local, admin, anchors, submit, home, tmp_path):
    """Anchor, back up, then append and anchor again. Return the backup, as on a new machine."""

    def outgrown(endpoint):
        chain(local, 2)
        submit(endpoint)
        admin.backup(tmp_path / "old")
        chain(local, 2)
        submit()
        local.prove(tmp_path / "newest.proof", agent="ada")
        for opened in (local, admin, anchors):
            opened.close()
        shutil.rmtree(home)
        return tmp_path / "old"

    return outgrown


def assert_refuses(folder):
    with Ledger(folder) as ledger:
        with pytest.raises(BehindAnchorError, match="anchor new-log"):
            ledger.append(thought())
        assert verify(ledger.proof(agent="ada"), ledger.key()).records == 2


def test_an_old_database_is_refused_until_the_newest_is_back(data, local, tsa, outgrown, tmp_path):
    old = outgrown(tsa.endpoint)
    (data / "ledger.db").rename(tmp_path / "newest.db")
    shutil.copy(old / "ledger.db", data)
    assert_refuses(data)
    assert "behind its own anchor" in run("anchor", status=1).stderr
    for leftover in data.glob("ledger.db*"):
        leftover.unlink()
    shutil.copy(tmp_path / "newest.db", data / "ledger.db")
    assert local.append(thought()).sequence == 4


def test_a_lost_database_does_not_start_again_under_its_name(data, local, tsa, outgrown):
    name = local.key().partition("+")[0]
    outgrown(tsa.endpoint)
    # With its stamp left, the loss is refused before the anchors are looked at.
    for lost in (*data.glob("ledger.db*"), data / "ledger.stamp"):
        lost.unlink()
    with Ledger(data) as ledger:
        with pytest.raises(BehindAnchorError):
            ledger.append(thought())
        assert name not in run("anchor", "new-log").stdout
        assert ledger.append(thought()).sequence == 0


def test_a_whole_folder_that_is_put_back_is_refused_at_once(data, local, tsa, submit, tmp_path):
    chain(local, 2)
    local.close()
    older = shutil.copytree(data, tmp_path / "older")
    chain(local, 1)
    submit(tsa.endpoint)
    assert_refuses(older)


@pytest.mark.parametrize("kind", ["witness", "chain", "proof"])
def test_a_restored_folder_learns_that_it_is_behind(kind, tsa, witness, node, outgrown, tmp_path):
    endpoints = {
        "witness": witness.endpoint,
        "chain": node.account().endpoint,
        "proof": tsa.endpoint,
    }
    old = outgrown(endpoints[kind])
    node.rpc("anvil_mine", hex(150 if kind == "chain" else 0))
    proofs = [tmp_path / "newest.proof"] if kind == "proof" else []
    run("anchor", "check", *proofs)
    with Ledger(old) as already_open:
        already_open.append(thought("bob"))
        assert "behind" in run("anchor", "check", *proofs, "--data", old, status=1).stderr
        with pytest.raises(BehindAnchorError):
            already_open.append(thought("bob"))
    assert_refuses(old)


def test_a_fork_of_the_same_size_is_found(tsa, witness, outgrown):
    old = outgrown(witness.endpoint)
    with Ledger(old) as ledger, Anchors(old) as anchors:
        ledger.append(thought())
        anchors.anchor([anchors.add(tsa.endpoint)])
        with pytest.raises(BehindAnchorError, match="not this ledger's"):
            anchors.anchor()


def test_a_trace_cut_below_its_anchor_is_refused(data, tsa, outgrown):
    outgrown(tsa.endpoint)
    cut = apsw.Connection(str(data / "ledger.db"))
    cut.execute("DELETE FROM entries WHERE position >= 2; DELETE FROM checkpoints WHERE size > 2")
    cut.close()
    assert_refuses(data)
    run("anchor", "new-log")
    with Ledger(data) as ledger:
        assert ledger.append(thought()).sequence == 3
        report = verify(ledger.proof(agent="ada"), ledger.key(), trust=Trust(tsa_cert=tsa.root))
        assert [anchor.size for anchor in report.anchors] == [2]


def test_a_new_log_keeps_the_records_and_can_be_witnessed(local, witness, outgrown):
    old_key = local.key()
    old = outgrown(witness.endpoint)
    assert "not known to be behind" in run("anchor", "new-log", status=1).stderr
    run("anchor", "--data", old, status=1)
    new_key = run("anchor", "new-log", "--data", old).stdout.strip()
    assert new_key.partition("+")[0] != old_key.partition("+")[0]
    witness.admit(new_key)
    with Ledger(old) as ledger:
        assert next(ledger.trace("ada"))["data"] == {"earlier_key": old_key}
        ledger.append(thought())
        run("anchor", "--data", old)
        trust = Trust(witness_key=witness.key, level="witnessed")
        assert verify(ledger.proof(agent="ada", exhaustive=True), new_key, trust=trust).records == 4


def test_a_witness_that_is_wrong_can_be_overruled(local, any_witness, anchors):
    chain(local, 1)
    with http_server(lambda *_: (409, b"99\n")) as liar:
        name = anchors.add(replace(any_witness.endpoint, url=liar.url))
        with pytest.raises(BehindAnchorError):
            anchors.anchor()
    run("anchor", "remove", name)
    with pytest.raises(BehindAnchorError):
        chain(local, 1)
    run("anchor", "remove", name, "--overrule")
    chain(local, 1)
