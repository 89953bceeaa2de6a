"""Damaged notes, keys, proofs and public folders: a clear refusal, or a report that is true."""

import json
import shutil
from base64 import b64decode, b64encode
from contextlib import suppress
from types import SimpleNamespace

import pytest
from ledger.support import chain, encoded, new_id, proof_of, run, unsigned
from support.mutation import (
    mutated_bytes,
    mutated_field,
    mutated_lines,
    mutated_list,
    mutated_text,
    rounds,
)

from tracekeep.errors import InvalidInputError
from tracekeep.ledger import (
    VerificationError,
    links_of,
    open_proof,
    score,
    score_proof,
    verify,
)
from tracekeep.ledger.signing.leaf import LAYOUT, Leaf, agent_message, commitment
from tracekeep.ledger.signing.merkle import Frontier, leaf_hash
from tracekeep.ledger.signing.note import Checkpoint, Signer, Verifier, sign_note

SIGNER = Signer("example.org/log", bytes(range(32)))


def test_a_damaged_note_is_unsigned_or_says_the_same():
    note = sign_note(SIGNER, "example.org/log", 7, bytes(32))
    true, stranger = Checkpoint.parse(note), Signer("stranger", bytes(32))
    note += stranger.signature_line(true.text)
    other = sign_note(SIGNER, "example.org/log", 8, bytes(32)).splitlines(keepends=True)
    for dice in rounds(3000):
        spliced = "".join(mutated_list(dice, note.splitlines(keepends=True), [other]))
        with suppress(InvalidInputError):
            parsed = Checkpoint.parse(dice.choice([spliced, mutated_text(dice, note)]))
            if parsed.signed_by([SIGNER.verifier]):
                assert parsed[:3] in (true[:3], (true.origin, 8, true.root))


def test_a_damaged_key_is_refused_or_is_the_same_key():
    witness = Verifier.parse_witness(str(SIGNER.verifier))
    readers = [
        (Verifier.parse, str(SIGNER.verifier), SIGNER.verifier),
        (Verifier.parse_witness, witness.witness_text(), witness),
        (lambda text: Signer.parse(text).verifier, SIGNER.private_text(), SIGNER.verifier),
    ]
    for dice in rounds(3000):
        read, text, key = dice.choice(readers)
        with suppress(InvalidInputError):
            assert read(mutated_text(dice, text)) == key


@pytest.fixture
def story(local, admin):
    """Two agents' Traces with content, forecasts and an erasure, and proofs of every scope."""
    for agent in ("bob", "ada"):
        ids = chain(local, 3, agent=agent)
        for day in ("mon", "tue"):
            cycle = local.cycle(agent, day)
            cycle.observing("Clouds", {"day": day})
            cycle.tool_calling("history", "same", b"\xff")
            cycle.thinking({"confidence": 0.7}, alternatives=["dry"])
            act = cycle.forecast(f"Rain on {day}?", 0.7)
            cycle.resolve(f"Rain on {day}?", True)
            cycle.reflecting("Wet")
    admin.erase([ids[1]])
    whole = {}
    for agent in ("ada", "bob"):
        opened = open_proof(local.proof(agent=agent), local.key())
        whole[opened.report.agent_id] = opened
    proofs = [
        proof_of(local, act.record_id),
        proof_of(local, act.record_id, upstream=True),
        proof_of(local, agent="ada", session_id="mon"),
        proof_of(local, agent="ada", since=act.server_ts_utc),
        proof_of(local, agent="ada", until=act.server_ts_utc),
        proof_of(local, agent="bob"),
        proof_of(local, agent="ada"),
    ]
    return SimpleNamespace(key=local.key(), whole=whole, proofs=proofs)


def in_scope(scope, story, true):
    """The ids that a scope means, worked out from the whole Trace."""
    fields = {one.record_id: json.loads(one.body or "{}") for one in true.records}
    if scope["kind"] in ("record", "upstream"):
        found = [scope["record_id"].lower()]
        for record_id in found if scope["kind"] == "upstream" else ():
            found += links_of(fields[record_id])
        return set(found)
    if scope["kind"] == "cycle":
        return {key for key, one in fields.items() if one.get("session_id") == scope["session_id"]}
    since, until = (
        scope.get(end) if scope["kind"] == "range" else None for end in ("since", "until")
    )
    until = 2**64 if until is None else until
    return {one.record_id for one in true.records if (since or 0) <= one.logged_at < until}


def test_a_damaged_proof_fails_or_claims_only_what_is_so(story):
    passed = 0
    for dice in rounds(3000):
        data = mutated_lines(dice, dice.choice(story.proofs), story.proofs)
        try:
            opened = open_proof(data, story.key, partial=True)
        except VerificationError as error:
            assert error.report.faults and not (error.report.ok or error.report.complete)
            continue
        passed += 1
        true = story.whole[opened.report.agent_id]
        for record in opened.records:
            logged = true.records[record.position]
            assert record in (logged, logged._replace(body=None))
        assert opened.content.items() <= true.content.items() and opened.erased <= true.erased
        assert opened.checkpoint == true.checkpoint
        if opened.report.complete:
            scope = json.loads(data.lstrip().split(b"\n")[0].decode(errors="replace"))["scope"]
            assert {one.record_id for one in opened.records} == in_scope(scope, story, true)
    assert passed > 50


def signed_anew(lines):
    """What a key holder can do: make any bodies into a Trace that verifies."""
    tree, lines = Frontier(), [dict(line) for line in unsigned(lines)]
    for line in (line for line in lines if line["type"] == "entry"):
        leaf = Leaf.parse(b64decode(line["leaf"]))
        if "body" in line:
            bound = commitment(b64decode(line["salt"]), line["body"].encode())
            leaf = leaf._replace(commitment=bound)
        packed = LAYOUT.pack(*leaf)
        line.update(leaf=b64encode(packed).decode(), hash=b64encode(leaf_hash(packed)).decode())
        tree.push(leaf_hash(packed))
    agent_id = Checkpoint.parse(lines[0]["checkpoint"]).origin.rpartition("/")[2]
    origin = f"{SIGNER.verifier.name}/{agent_id}"
    lines[0]["checkpoint"] = sign_note(SIGNER, origin, tree.size, tree.root())
    return encoded(lines)


def test_nothing_that_a_key_holder_signs_crashes_the_verifier_or_the_score(story):
    whole, key, scored = story.proofs[-1], str(SIGNER.verifier), 0
    bodies = {at: json.loads(line["body"]) for at, line in enumerate(whole) if "body" in line}
    for dice in rounds(700):
        lines, at = list(whole), dice.choice(list(bodies))
        body = mutated_field(dice, bodies[at], list(bodies.values()))
        lines[at] = {**lines[at], "body": json.dumps(body)}
        if dice.random() < 0.3:
            lines[0] = {**lines[0], "scope": dice.choice(story.proofs)[0]["scope"]}
        with suppress(VerificationError, InvalidInputError):
            proof = signed_anew(lines)
            assert score_proof(proof, key)[1] == score(open_proof(proof, key))
            scored += 1
    assert scored > 50


def test_whatever_the_ledger_accepts_is_proved_and_scored(story, local):
    bodies = [json.loads(line["body"]) for line in story.proofs[-1] if "body" in line]
    drafts = [
        {**mutated_field(dice, dice.choice(bodies), bodies), "record_id": new_id()}
        for dice in rounds(1500)
    ]
    local.append_many(json.dumps(draft).encode() for draft in drafts)
    assert local.score("ada").records == local.agent("ada").records > 200


def test_a_key_holder_cannot_repeat_what_the_agent_signed(local):
    agent, (header, entry, end) = Signer("ada"), proof_of(local, chain(local, 1)[0])
    entry["signature"] = b64encode(agent.sign(agent_message(entry["body"].encode()))).decode()
    leaf = LAYOUT.pack(*Leaf.parse(b64decode(entry["leaf"]))._replace(position=1))
    again = {**entry, "position": 1, "leaf": b64encode(leaf).decode()}
    with pytest.raises(VerificationError, match="logged again"):
        verify(
            signed_anew([header, entry, again, end]),
            str(SIGNER.verifier),
            agent_key=str(agent.verifier),
        )


def test_the_command_answers_a_damaged_proof_in_json_and_in_plain_lines(story):
    for dice in rounds(150):
        data = mutated_lines(dice, dice.choice(story.proofs), story.proofs)
        try:
            status = int(not verify(data, story.key).ok)
        except VerificationError:
            status = 1
        command = ("verify", "-", "--key", story.key)
        assert json.loads(run(*command, "--json", stdin=data, status=status).stdout)["ok"] != status
        verdict, *lines = run(*command, stdin=data, status=status).stdout.split("\n")
        assert verdict.startswith("Verified") != status
        assert all(line.isprintable() and not line.startswith("Verified") for line in lines)


def test_a_damaged_public_folder_fails_or_says_the_same(story, local, tmp_path):
    for agent in ("ada", "bob"):
        local.export(agent, tmp_path / agent)
    copy = shutil.copytree(tmp_path / "ada", tmp_path / "copy")
    names, true = sorted(path.name for path in copy.iterdir()), score_proof(copy, story.key)[1]
    for dice in rounds(400):
        name = dice.choice(names)
        data, other = ((tmp_path / agent / name).read_bytes() for agent in ("ada", "bob"))
        spliced = b"".join(mutated_list(dice, data.splitlines(True), [other.splitlines(True)]))
        damaged = dice.choice([spliced, mutated_bytes(dice, data)])
        (copy / name).write_bytes(damaged)
        with suppress(VerificationError):
            assert score_proof(copy, story.key)[1] == true
            assert name == "trace.proof" or damaged.split() == data.split()
        (copy / name).write_bytes(data)
