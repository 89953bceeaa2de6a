"""Go's sumdb/tlog and sumdb/note accept what we sign and prove."""

import subprocess

import msgspec
import pytest
from ledger.support import YEAR, chain, clock_off_by, encoded, installed, proof_of, thought


def go(mode, key, data):
    command = [installed("go-verifier"), mode, key]
    done = subprocess.run(command, input=data, capture_output=True)
    return done.stdout.decode().strip() if done.returncode == 0 else f"refused: {done.stderr}"


def cases_of(ledger, count):
    for _ in range(count):
        ledger.append(thought())
    leaves = list(ledger.leaves("ada"))
    notes = [ledger.checkpoint("ada", size) for size in range(1, count + 1)]
    cases = []
    for size, note in enumerate(notes, 1):
        for at in range(size):
            hashes = ledger.inclusion("ada", at, size).hashes
            cases.append({"checkpoint": note, "leaf": leaves[at], "position": at, "hashes": hashes})
            hashes = ledger.consistency("ada", at + 1, size).hashes
            cases.append({"checkpoint": note, "earlier": notes[at], "hashes": hashes})
    return cases


def test_every_proof_of_every_checkpoint_up_to_100_leaves(local):
    cases = msgspec.json.encode(cases_of(local, 100))
    assert go("tree", local.key(), cases) == "10100"


def test_go_accepts_the_api_and_refuses_a_spoiled_hash(ledger):
    cases = cases_of(ledger, 5)
    assert go("tree", ledger.key(), msgspec.json.encode(cases)) == "30"
    cases[-2]["hashes"][0] = bytes(32)
    assert "case 28" in go("tree", ledger.key(), msgspec.json.encode(cases))


@pytest.mark.parametrize(
    ("scope", "shown"),
    [({}, 1), ({"upstream": True}, 6), ({"session_id": "c2"}, 9), ({"since": 0}, 30)],
)
def test_proof_files(local, scope, shown):
    ids = chain(local, 21, notes="naïve \u2028 \U0001f600 \0")
    chain(local, 9, session="c2")
    target = {"agent": "ada"} if scope.keys() - {"upstream"} else {"record_id": ids[5]}
    lines = proof_of(local, **target, **scope)
    assert go("file", local.key(), b"".join(local.proof(**target, **scope))) == str(shown)
    renamed = [lines[0] | {"agent_name": "bob"}, *lines[1:]]
    assert "header was changed" in go("file", local.key(), encoded(renamed))
    repeated = encoded(lines).replace(b'"body"', b'"body": "forged", "body"')
    assert "repeats the key body" in go("file", local.key(), repeated)
    del lines[-2]
    assert "signed root" in go("file", local.key(), encoded(lines))


def test_a_proof_across_a_clock_reset(local):
    with clock_off_by(10 * YEAR):
        until = local.append(thought()).server_ts_utc
    chain(local, 2)
    assert go("file", local.key(), b"".join(local.proof(agent="ada", until=until))) == "2"


def test_a_checkpoint_that_was_signed_again_at_a_rotation(local, admin):
    chain(local, 3)
    old, new = local.key(), admin.rotate_key()
    proof = b"".join(local.proof(agent="ada"))
    assert [go("file", key, proof) for key in (old, new)] == ["3", "3"]
