"""Damaged proofs of Sessions: a clear refusal, or lines that the Session really has."""

import json
from contextlib import suppress

import pytest
from builders import Claude, Codex
from ledger.support import unsigned
from support.mutation import mutated_field, mutated_lines, rounds

from tracekeep import InvalidInputError, Ledger
from tracekeep.ledger import VerificationError
from tracekeep.ledger.signing.merkle import leaf_hash
from tracekeep.proving.verify import open_session, verify_session


@pytest.fixture
def ledger():
    with Ledger() as opened:
        yield opened


def test_a_damaged_proof_fails_or_shows_true_lines_in_their_places(synced, proved, ledger):
    traces = [Claude(1), Claude(2), Codex(3)]
    for word in ("one", "two", "three"):
        synced(*(trace.turn(word, f"{word} of {trace.id}") for trace in traces))
    proofs = [proved(trace, **part) for trace in traces for part in ({}, {"loop": 1})]
    true, key, passed = {each.id: each.data().splitlines() for each in traces}, ledger.key(), 0
    for dice in rounds(1500):
        data = mutated_lines(dice, dice.choice(proofs), proofs)
        try:
            report = verify_session(data, key, partial=True)
        except VerificationError as error:
            assert error.report.faults and not error.report.ok
            continue
        passed += 1
        lines = [
            json.loads(line.decode(errors="replace")) for line in data.split(b"\n") if line.strip()
        ]
        (source,) = report.sources
        places = [at for first, last in source.lines for at in range(first - 1, last)]
        shown = [line["text"].encode() for line in lines if line["type"] == "record"]
        assert shown == [true[report.session][at] for at in places]
    assert passed > 30


def test_no_leaf_that_a_key_holder_seals_crashes_the_transcript(synced, proved, ledger):
    trace = Claude(1).turn("one", "uno", "ls", "listing")
    synced(trace)
    (header, _, frame, *rest), read = proved(trace), 0
    for dice in rounds(60):
        leaf = json.dumps(mutated_field(dice, json.loads(frame["leaf"])))
        data = {"root": leaf_hash(leaf.encode()).hex(), "leaves": 1}
        record = {"agent_id": "forger", "session_id": "tracekeep.seals", "behavior": "Other"}
        ack = ledger.append({**record, "label": "tracekeep.seal", "data": data})
        seal = {"type": "seal", "proof": b"".join(ledger.proof(ack.record_id)).decode()}
        lines = [*unsigned([header]), seal, {**frame, "leaf": leaf}, *rest]
        with suppress(VerificationError, InvalidInputError):
            read += open_session([json.dumps(line).encode() for line in lines], ledger.key())[0].ok
    assert read > 5
