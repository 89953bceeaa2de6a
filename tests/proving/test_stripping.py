"""A proof of raw Records fails unless all in its scope is shown, or was forgotten under a note."""

import pytest
from builders import Claude, Codex, Pi
from ledger.stripping import as_hidden, each_edit, some_edits
from ledger.support import encoded, unsigned
from support.mutation import rounds

from tracekeep import Ledger
from tracekeep.ledger import VerificationError
from tracekeep.proving.verify import verify_session


@pytest.fixture
def key():
    with Ledger() as ledger:
        return ledger.key()


def outcome(lines, key):
    try:
        report = verify_session(encoded(lines), key)
    except VerificationError as error:
        assert not error.report.ok
        return None
    shown = [line["text"] for line in lines if line["type"] == "record"]
    return report.scope, report.scope_signed, report.forgotten, shown


@pytest.fixture
def proofs(synced, proved, history):
    """Of a Session under three seals with one Record forgotten, and of a Loop and an Item of it."""
    trace = Claude(1)
    for word in ("one", "doomed words", "three"):
        synced(trace.turn(word, "yes", "ls", f"listing {len(trace.lines)}"), Pi(2).turn("x", "y"))
    history.forget(secret="doomed words")
    item = history.search("three").hits[0].item_id
    return [proved(trace), proved(trace, loop=0), proved(trace, item=item)]


def test_no_one_edit_changes_what_is_verified(proofs, key):
    assert outcome(proofs[0], key)[1:3] == (True, 1)
    for proof in proofs:
        true = outcome(proof, key)
        assert {outcome(edited, key) in (None, true) for edited in each_edit(proof)} == {True}
        assert true and not any(
            outcome(edited, key) for edited in each_edit(unsigned(proof)) if edited
        )


def test_no_run_of_edits_and_no_other_scope_changes_it(proofs, key):
    true, passed = [outcome(proof, key) for proof in proofs], 0
    for dice in rounds(2000):
        (header, *rest), other = dice.choice(proofs), dice.choice(proofs)[0]
        taken = dice.sample(["scope", "records", "signature"], dice.choice([0, 0, 1, 2, 3]))
        lines = [header | {name: other[name] for name in taken}, *rest]
        lines = unsigned(lines) if dice.random() < 0.2 else lines
        if found := outcome(some_edits(dice, lines, proofs), key):
            passed += 1
            assert found in true
    assert passed > 50


def test_what_is_missing_is_named_and_partial_accepts_it(proofs, key, cli):
    lines = proofs[0]
    last_seal = max(at for at, line in enumerate(lines) if line["type"] == "seal")
    unnoted = [line for line in lines if line["type"] != "forgotten"]
    for edited, why in (
        ([*lines[:last_seal], lines[-1]], "lacks 4 Records of its scope"),
        ([*lines[:-2], as_hidden(lines[-2], reason="forgotten"), lines[-1]], "line 12 of"),
        (unnoted, "no signed note in the proof names it"),
        (unsigned(lines), "no pinned key signed its scope"),
    ):
        command = ("verify", "-", "--key", key)
        assert why in cli(*command, input=encoded(edited), code=1).stdout
        said = cli(*command, "--partial", input=encoded(edited)).stdout
        assert said.startswith("Partial proof") and why in said


def test_a_file_that_was_cut_or_rewritten_is_proved_as_it_is_now(synced, proved, history, key):
    synced(Codex(1).turn("one", "1").turn("two", "2").turn("three", "3"))
    for trace in (Codex(1).turn("one", "1").turn("two", "2"), Codex(1).turn("one", "other")):
        synced(trace).accept(all=True)
        assert outcome(proved(trace), key)[3] == trace.data().decode().splitlines()
