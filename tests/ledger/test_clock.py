"""A wrong clock dates only its own entries wrongly, and is reported."""

import json
import time

import pytest
from builders import Claude
from ledger.support import (
    HOUR,
    YEAR,
    as_subtree,
    chain,
    clock_off_by,
    faults,
    proof_of,
    run,
    thought,
)

from tracekeep.ledger import Ledger, open_proof, verify
from tracekeep.ledger.signing.keyfile import load_signer
from tracekeep.ledger.signing.note import Checkpoint, sign_checkpoint


def now():
    return time.time_ns() // 10**6


def is_dated_by_the_clock(ledger, **fields):
    before = now()
    return before <= ledger.append(thought(**fields)).server_ts_utc <= now()


@pytest.fixture
def ids(local):
    """Two records before a run that was ten years ahead, two of that run, and two after it."""
    before = chain(local, 2)
    with clock_off_by(10 * YEAR):
        wrong = chain(local, 2)
    return [*before, *wrong, *chain(local, 2)]


@pytest.mark.parametrize("earlier", [0, 2])
def test_log_time_returns_with_the_clock(local, data, earlier, caplog):
    chain(local, earlier)
    with clock_off_by(10 * YEAR):
        chain(local, 1)
    kept = local.checkpoint("ada")
    for _ in range(2):
        with Ledger(data) as restarted:
            assert is_dated_by_the_clock(restarted)
    assert is_dated_by_the_clock(local)
    assert len(caplog.messages) == 1 and "ahead of the clock" in caplog.messages[0]
    report = verify(local.proof(agent="ada"), local.key(), checkpoint=kept)
    assert report.complete and [each.position for each in report.clock_resets] == [earlier + 1]


@pytest.mark.parametrize("idle", [YEAR // 2, 10 * YEAR])
def test_an_idle_ledger_goes_on_with_the_true_time(local, data, idle):
    chain(local, 1)
    with clock_off_by(idle):
        assert is_dated_by_the_clock(local)
        assert "clock" not in run("audit", "--data", data).stdout
    assert proof_of(local, agent="ada")[0]["version"] == 1


@pytest.mark.parametrize(("first", "then"), [(14 * HOUR, 0), (0, -30 * YEAR)])
def test_log_time_waits_out_a_time_zone_and_a_dead_battery(local, first, then):
    with clock_off_by(first):
        last = local.append(thought()).server_ts_utc
    with clock_off_by(then):
        assert local.append(thought()).server_ts_utc == last
    assert local.checkpoint("ada").count("\n") == 5


def test_a_range_is_complete_across_a_reset(local, ids):
    soon = now() + HOUR
    for scope, expected in (({"until": soon}, ids[:2] + ids[4:]), ({"since": soon}, ids[2:4])):
        opened = open_proof(local.proof(agent="ada", **scope), local.key())
        assert opened.report.complete
        assert [record.record_id for record in opened.records] == expected
        lines = proof_of(local, agent="ada", **scope)
        assert sum("body" in line for line in lines) == len(expected)
        for at, line in enumerate(lines):
            if line["type"] == "entry":
                found = faults([*lines[:at], as_subtree(line), *lines[at + 1 :]], local.key())
                assert found == [("removed", at - 1)]


def test_a_reset_changes_the_origin_so_that_older_releases_neither_verify_nor_append(local, ids):
    """Both of them demand the key's name, a slash and the agent's id, and nothing after that."""
    plain = f"{local.key().partition('+')[0]}/{local.agent('ada').agent_id}"
    origins = [local.checkpoint("ada", size).partition("\n")[0] for size in (2, 4, 6)]
    assert origins == [plain, plain, f"{plain}/clock-reset"]
    assert proof_of(local, ids[-1])[0]["version"] == 2
    report = verify(local.proof(ids[-1]), local.key())
    assert any("clock has gone back" in line for line in report.not_checked)


def test_the_unsigned_version_does_not_hide_what_follows_a_wrong_date(local, ids):
    header, *entries, end = proof_of(local, agent="ada", until=now() + HOUR)
    forged = [header | {"version": 1}, *entries[:3], *map(as_subtree, entries[3:]), end]
    assert faults(forged, local.key()) == [("removed", 3), ("removed", 4), ("removed", 5)]


def test_a_reset_counts_only_if_the_log_signed_it(local, admin, ids):
    header, *rest = proof_of(local, agent="ada")
    stripped = header["checkpoint"].replace("/clock-reset", "")
    assert faults([header | {"checkpoint": stripped}, *rest], local.key())[0][0] == "bad_signature"
    unowned = {key: header[key] for key in ("type", "version", "scope")}
    unowned["checkpoint"] = signed_without_resets(local, admin)
    assert faults([unowned, *rest], local.key()) == [("reordered", 4)]
    unowned["scope"] = {"kind": "record", "record_id": ids[0]}
    found = faults([unowned, *rest], local.key(), checkpoint=local.checkpoint("ada"))
    assert found == [("rewritten", None)]


def signed_without_resets(ledger, admin):
    checkpoint, agent = Checkpoint.parse(ledger.checkpoint("ada")), ledger.agent("ada")
    signer = load_signer(admin.key_file)
    return sign_checkpoint(signer, agent.agent_id, checkpoint.size, checkpoint.root)


def test_a_reset_keeps_earlier_checkpoints_and_outlives_a_rotation(
    local, admin, data, ids, tmp_path
):
    for size in (2, 6):
        (tmp_path / "kept").write_text(local.checkpoint("ada", size))
        run("audit", "--data", data, "--checkpoint", tmp_path / "kept")
    admin.rotate_key()
    assert verify(local.proof(agent="ada"), local.key()).complete
    chain(local, 1)
    assert len(verify(local.proof(agent="ada"), local.key()).clock_resets) == 1


def test_capture_goes_on_and_audit_reports_the_jump(data, home):
    def sync(word):
        Claude(word).turn(word, "ok").write(home)
        run("sync", "--data", data)

    def audited():
        [note] = json.loads(run("audit", "--json", "--data", data).stdout)["notes"]
        assert note["kind"] == "clock"
        return note["message"]

    sync("before")
    with clock_off_by(10 * YEAR):
        sync("during")
    assert "ahead of this clock" in audited()
    sync("after")
    assert "went back 1 time, last at position 2" in audited() and "ahead" not in audited()
    assert "a clock was wrong" in run("audit", "--data", data).stdout
