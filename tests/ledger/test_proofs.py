"""What a proof shows, and how it fails."""

import base64
import hashlib
import itertools
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ledger.support import as_subtree, chain, encoded, faults, proof_of, thought, unsigned

from tracekeep import InvalidInputError, NotFoundError
from tracekeep.ledger import Ledger, VerificationError, open_proof, verify


def shown(ledger, *args, **scope):
    opened = open_proof(ledger.proof(*args, **scope), ledger.key(), partial=True)
    return opened.report.complete, [record.record_id for record in opened.records]


def b64(data):
    return base64.b64encode(data).decode()


@pytest.fixture
def trace(local):
    """A proof of ten records. The entry at position N is at index N + 1."""
    chain(local, 10)
    return proof_of(local, agent="ada")


@pytest.fixture
def clock(monkeypatch):
    """Make each commit's log time the next of these seconds."""

    def set_to(second):
        monkeypatch.setattr("time.time_ns", lambda: second * 10**9)

    return set_to


def test_each_scope_holds_its_records_and_no_others(ledger):
    first = chain(ledger, 3)
    other = chain(ledger, 2, session="c2", output_payload="not for you")
    last = ledger.append(thought(parent_record_id=first[1])).record_id
    assert shown(ledger, first[1]) == (True, [first[1]])
    assert shown(ledger, last, upstream=True) == (True, [*first[:2], last])
    assert shown(ledger, agent="ada", session_id="c1") == (False, [*first, last])  # Still open.
    assert shown(ledger, agent="ada") == (True, [*first, *other, last])
    assert b"not for you" not in b"".join(ledger.proof(agent="ada", session_id="c1"))


def test_a_time_range_is_complete_even_if_the_clock_went_back(local, clock):
    ids = []
    for second in (10, 20, 15, 30, 40, 50):
        clock(second)
        ids += chain(local, 2)
    assert shown(local, agent="ada", since=20_000, until=40_000) == (True, ids[2:8])
    assert shown(local, agent="ada", since=41_000) == (True, ids[10:])
    assert shown(local, agent="ada", since=11_000, until=12_000) == (True, [])
    lines = proof_of(local, agent="ada", since=20_000, until=40_000)
    for at, line in enumerate(lines):
        if line["type"] == "entry":
            assert (
                faults([*lines[:at], as_subtree(line), *lines[at + 1 :]], local.key())[0][0]
                == "removed"
            )
    lines[0]["scope"]["until"] = 60_000
    assert faults(unsigned(lines), local.key())[0] == ("removed", 9)


def test_an_old_cycle_is_complete_unless_the_later_leaves_are_left_out(local):
    closing = {"behavior": "Other", "label": "tracekeep.closed"}
    ids = chain(local, 3)
    ids.append(local.append({"agent_id": "ada", "session_id": "c1", **closing}).record_id)
    chain(local, 2001, session="later")
    assert shown(local, agent="ada", session_id="c1") == (True, ids)
    assert shown(local, agent="ada", session_id="c1", later_leaves=False) == (False, ids)
    assert not local.why(ids[0]).partial


def test_a_step_cannot_be_hidden_from_a_cycle(local, trace):
    lines = proof_of(local, agent="ada", session_id="c1")
    assert faults([*lines[:4], as_subtree(lines[4]), *lines[5:]], local.key())[0] == ("removed", 4)
    assert faults([*lines[:10], as_subtree(lines[10]), lines[11]], local.key()) == [
        ("incomplete", None)
    ]
    lines[0]["scope"]["session_id"] = "another"
    assert faults(unsigned(lines), local.key()) == [("removed", None)]


def test_an_upstream_record_cannot_be_hidden(local):
    lines = proof_of(local, chain(local, 4)[-1], upstream=True)
    lines[2] = as_subtree(lines[2])
    assert faults(lines, local.key()) == [("removed", 2)]


def test_withheld_records_and_content_are_counted(ledger):
    ids = chain(ledger, 3, duration_ms=1)
    report = verify(
        ledger.proof(agent="ada", withhold=[ids[1]], content=False), ledger.key(), partial=True
    )
    assert (report.records, report.withheld, report.erased, report.complete) == (3, 1, 0, False)
    assert (report.content, report.content_withheld) == (0, 2)
    assert shown(ledger, ids[2], upstream=True, withhold=[ids[1]]) == (False, ids[1:])


def test_an_edited_record_is_named(local, trace):
    record_id = json.loads(trace[4]["body"])["record_id"]
    trace[4]["body"] = trace[4]["body"].replace("because", "by cause")
    with pytest.raises(
        VerificationError, match=f"edited at position 3, record {record_id}, line 5"
    ):
        verify(encoded(trace), local.key())

    # The editor also mends the leaf, and then the leaf's hash.
    salted = base64.b64decode(trace[4]["salt"]) + trace[4]["body"].encode()
    leaf = base64.b64decode(trace[4]["leaf"])[:50] + hashlib.sha256(salted).digest()
    trace[4]["leaf"] = b64(leaf)
    assert faults(trace, local.key()) == [("edited", 3)]
    trace[4]["hash"] = b64(hashlib.sha256(b"\0" + leaf).digest())
    assert faults(trace, local.key()) == [("wrong_root", None)]


def test_bytes_cannot_move_from_the_body_into_the_salt(local, trace):
    trace[1]["salt"] = b64(base64.b64decode(trace[1]["salt"]) + b"{")
    trace[1]["body"] = trace[1]["body"][1:]
    assert faults(trace, local.key())[0] == ("malformed", None)


def test_removed_inserted_and_reordered_entries_are_named(local, trace):
    key = local.key()
    assert faults(trace[:4] + trace[6:], key) == [("removed", 3)]
    assert faults([*trace[:4], as_subtree(trace[4]), *trace[5:]], key) == [("removed", 3)]
    assert faults([*trace[:7], trace[2], *trace[7:]], key) == [("inserted", 1)]
    assert faults([*trace[:4], trace[5], trace[4], *trace[6:]], key) == [("reordered", 3)]
    renumbered = [trace[5] | {"position": 3}, trace[4] | {"position": 4}]
    assert faults(trace[:4] + renumbered + trace[6:], key)[:2] == [
        ("reordered", 3),
        ("reordered", 4),
    ]
    local.append(thought())
    later = proof_of(local, agent="ada")[-2]
    assert faults([*trace[:-1], later, trace[-1]], key) == [("inserted", 10)]
    assert faults([*trace, later], key) == [("inserted", None)]


def test_a_cut_file_is_named(local, trace):
    assert faults(trace[:8] + trace[-1:], local.key()) == [("cut_tail", 7)]
    assert faults(trace[:-1], local.key()) == [("cut_tail", None)]


def test_content_cannot_be_edited_or_slipped_in(local):
    lines = proof_of(local, local.append(thought(duration_ms=1)).record_id)
    extra = {"type": "content", "sha256": hashlib.sha256(b"x").hexdigest(), "text": "x"}
    assert faults([*lines[:2], extra, *lines[2:]], local.key()) == [("inserted", None)]
    lines[2]["text"] += "!"
    assert faults(lines, local.key()) == [("edited", None)]


def test_only_pinned_keys_are_trusted(local, trace, tmp_path):
    with Ledger(tmp_path / "other") as other:
        assert faults(trace, other.key()) == [("untrusted_key", None)]
        assert verify(encoded(trace), [other.key(), local.key()]).key == local.key()
    trace[0]["checkpoint"] = trace[0]["checkpoint"].replace("\n10\n", "\n9\n")
    assert faults(trace, local.key()) == [("bad_signature", None)]
    with pytest.raises(InvalidInputError, match="no key was given"):
        verify(encoded(trace), [])


def test_a_newer_format_is_unverifiable_and_new_lines_are_declared(local, trace):
    newer = {"type": "tracekeep.proof", "version": 3}
    assert faults([newer, *trace[1:]], local.key()) == [("unverifiable", None)]
    report = verify(encoded([*trace[:-1], {"type": "future"}, trace[-1]]), local.key())
    assert "1 lines of type 'future', which this release does not know." in report.not_checked


def test_a_cut_tail_and_a_new_history_show_only_against_a_kept_checkpoint(local, admin, tmp_path):
    chain(local, 4)
    admin.backup(tmp_path / "old", include_key=True)
    chain(local, 3)
    key, kept = local.key(), local.checkpoint("ada")
    with Ledger(tmp_path / "old") as rewound:
        cut = proof_of(rewound, agent="ada")
        chain(rewound, 5, output_payload="a better story")
        rewritten = proof_of(rewound, agent="ada")
    for lines in (cut, rewritten):
        assert "only a checkpoint kept elsewhere" in verify(encoded(lines), key).not_checked[0]
    assert faults(cut, key, checkpoint=kept) == [("cut_tail", 4)]
    assert faults(rewritten, key, checkpoint=kept) == [("rewritten", None)]
    local.append(thought("bob"))
    assert faults(cut, key, checkpoint=local.checkpoint("bob")) == [("wrong_log", None)]


def test_every_record_links_to_every_earlier_checkpoint(local):
    ids = [local.append(thought()).record_id for _ in range(13)]
    for record_id, size in itertools.product(ids, range(1, 14)):
        kept = local.checkpoint("ada", size)
        proof = local.proof(record_id, checkpoint=kept)
        assert verify(proof, local.key(), checkpoint=kept).grew_from == [size]
    unlinked = proof_of(local, ids[12])
    kept = local.checkpoint("ada", 3)
    assert faults(unlinked, local.key(), checkpoint=kept) == [("unverifiable", None)]


def test_proofs_stay_right_while_a_large_tree_grows(local):
    ids = []
    for count in (511, 1, 600):
        ids += chain(local, count)
        for record_id in ids[::97]:
            assert verify(local.proof(record_id), local.key()).tree_size == len(ids)


def test_a_request_that_makes_no_sense_is_refused(ledger, tmp_path):
    (record_id,) = chain(ledger, 1)
    ledger.register("idle")
    target = tmp_path / "out" / "proof"
    target.parent.mkdir()
    for error, scope in [
        (InvalidInputError, {}),
        (InvalidInputError, {"record_id": record_id, "session_id": "c1"}),
        (InvalidInputError, {"agent": "ada", "upstream": True}),
        (InvalidInputError, {"agent": "ada", "since": 5, "until": 5}),
        (NotFoundError, {"agent": "ada", "session_id": "c2"}),
        (NotFoundError, {"agent": "idle"}),
        (NotFoundError, {"agent": "nobody"}),
    ]:
        with pytest.raises(error):
            ledger.prove(target, **scope)
    assert list(target.parent.iterdir()) == []


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_no_changed_byte_changes_what_a_proof_shows(local, choice):
    if not local.agents():
        chain(local, 5, duration_ms=1)
    proof = b"".join(local.proof(agent="ada"))
    true = open_proof(proof, local.key())
    at = int(choice.draw(st.floats(0, 1, exclude_max=True)) * len(proof))
    changed = proof[:at] + choice.draw(st.binary(max_size=2)) + proof[at + 1 :]
    try:
        opened = open_proof(changed, local.key())
    except VerificationError as error:
        assert error.report.faults
    else:
        assert (opened.records, opened.content) == (true.records, true.content)
