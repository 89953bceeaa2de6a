"""A proof fails unless all in its scope is shown, whatever is taken out of it or relabelled."""

import json
import shutil
from contextlib import suppress
from types import SimpleNamespace

import pytest
from ledger.stripping import each_edit, some_edits, without
from ledger.support import (
    YEAR,
    as_subtree,
    chain,
    clock_off_by,
    encoded,
    faults,
    proof_of,
    run,
    unsigned,
)
from support.mutation import rounds

from tracekeep import InvalidInputError
from tracekeep.ledger import VerificationError, links_of, open_proof, score_proof, verify


@pytest.fixture
def forecasts(local):
    """One forecast that won and one that lost. The losing outcome is at position 3."""
    cycle = local.cycle("ada", "c1")
    cycle.forecast("A?", 0.9)
    cycle.resolve("A?", True)
    cycle.forecast("B?", 0.64)
    return cycle.resolve("B?", False), proof_of(local, agent="ada")


@pytest.mark.parametrize("body_too", [False, True])
def test_a_losing_outcome_cannot_be_stripped(local, forecasts, tmp_path, body_too):
    lost, (*start, entry, _content, end) = forecasts
    path, key = tmp_path / "proof", ("--key", local.key())
    path.write_bytes(encoded([*start, without(entry, "body", "salt") if body_too else entry, end]))
    commands = (
        ["verify", path],
        ["score", "--proof", path],
        ["ledger", "why", lost.record_id, "--proof", path],
    )
    for command in commands:
        said = run(*command, *key, status=1).output
        assert f"incomplete at position 3, record {lost.record_id}" in said and "--partial" in said
        assert "partial proof" in run(*command, *key, "--partial").stdout.split("\n")[0].lower()
    for check in (verify, open_proof, score_proof):
        with pytest.raises(VerificationError, match="incomplete"):
            check(path, local.key())
    report, scored = score_proof(path, local.key(), partial=True)
    assert (report.ok, report.partial, report.complete) == (True, True, False)
    assert local.score("ada").forecasts.brier == 0.2098
    assert (scored.forecasts.brier, scored.as_shown.brier) == (0.505, 0.01)
    said = run(*commands[1], *key, "--partial").stdout
    assert said.index("Brier score 0.5050") < said.index("at worst\n") < said.index("0.0100")


def test_a_proof_that_was_cut_to_a_smaller_scope_says_so_on_its_first_line(local, tmp_path):
    cycle, path, key = local.cycle("ada"), tmp_path / "proof", ("--key", local.key())
    seen = cycle.other("seen").record_id
    cycle.forecast("B?", 0.64)
    header, first, act, end = unsigned(proof_of(local, agent="ada"))
    header["scope"] = {"kind": "record", "record_id": seen}
    path.write_bytes(encoded([header, first, as_subtree(act), end]))
    why = run("ledger", "why", seen, "--proof", path, *key).stdout
    for said in (why, run("verify", path, *key).stdout):
        assert said.split("\n")[0].endswith(f"record {seen} (the scope is not signed)")
    assert "Committed to\n  none in the proof" in why and "none recorded" not in why
    assert "needs the whole Trace" in run("score", "--proof", path, *key, status=1).output


def test_a_cycle_without_later_leaves_passes_only_as_release_0_1_wrote_it(local):
    chain(local, 3)
    chain(local, 2000, session="later")
    cycle = {"agent": "ada", "session_id": "c1", "later_leaves": False}
    assert faults(unsigned(proof_of(local, **cycle)), local.key()) == [("incomplete", None)]
    chain(local, 1, session="later")
    assert faults(proof_of(local, **cycle), local.key()) == [("incomplete", None)]
    report = verify(encoded(unsigned(proof_of(local, **cycle))), local.key())
    assert (report.scope, report.complete) == ("the first 3 steps of cycle c1", False)


def test_a_public_folder_cannot_be_given_another_name(local, forecasts, tmp_path):
    local.export("ada", folder := tmp_path / "public")
    header, *rest = unsigned(forecasts[1])
    (folder / "trace.proof").write_bytes(encoded([header | {"agent_name": "bob"}, *rest]))
    with pytest.raises(VerificationError, match="lost its signature"):
        verify(folder, local.key())


def test_a_score_does_not_deny_forecasts_that_may_have_been_erased(local, admin):
    admin.erase([local.cycle("ada").forecast("B?", 0.64).record_id])
    said = run("score", "ada").stdout
    assert "no Acting is shown" in said and "none shown, but evidence is missing" in said


def test_a_whole_proof_is_not_called_partial(local, forecasts):
    said = run("verify", "-", "--key", local.key(), "--partial", stdin=encoded(forecasts[1])).stdout
    assert said.startswith("Verified: the whole Trace\n")


def test_an_old_notice_does_not_excuse_content_that_was_stored_again(local, admin):
    cycle = local.cycle("ada")
    first = cycle.resolve("B?", False)
    admin.erase(content=[local.record(first.record_id)["trigger_payload"]["sha256"]])
    assert verify(local.proof(agent="ada"), local.key()).content_erased == 1
    cycle.resolve("B?", False)
    stripped = [line for line in proof_of(local, agent="ada") if line["type"] != "content"]
    assert faults(stripped, local.key()) == [("incomplete", 0)]


def test_an_erased_link_does_not_let_strangers_pass_as_upstream(local, admin):
    chain(local, 1)
    erased, target = chain(local, 2)
    admin.erase([erased])
    assert verify(local.proof(target, upstream=True), local.key()).erased == 1
    header, *rest = unsigned(proof_of(local, agent="ada"))
    header["scope"] = {"kind": "upstream", "record_id": target}
    assert faults([header, *rest], local.key()) == [("incomplete", 0)]


def test_a_long_list_of_gaps_is_cut_short(local):
    ids = chain(local, 150)
    report = verify(local.proof(agent="ada", withhold=ids), local.key(), partial=True)
    assert (report.withheld, len(report.missing), report.missing[-1].message) == (
        150,
        21,
        "and 130 more",
    )


@pytest.mark.parametrize("spaced", [False, True])
def test_no_line_may_repeat_a_key(local, forecasts, spaced):
    lines = (
        [json.dumps(one).encode() for one in forecasts[1]]
        if spaced
        else list(local.proof(agent="ada"))
    )
    for at, line in enumerate(lines):
        members = json.loads(line)
        repeats = [json.dumps({name: value})[1:-1].encode() for name, value in members.items()]
        repeats += [b'"t\\u0079pe":"later"', b'"type":"later"', b'"new":{"a":1,"a":2}']
        forged = [b"{%b,%b" % (repeat, line[1:]) for repeat in repeats]
        forged += [b"%b,%b}" % (line.rstrip()[:-1], repeat) for repeat in repeats]
        forged += [line.replace(b'"kind":', b'"kind":"record","kind":')] if at == 0 else []
        for one in forged:
            with pytest.raises(VerificationError) as caught:
                verify([*lines[:at], one, *lines[at + 1 :]], local.key(), partial=True)
            assert caught.value.report.faults[0].kind == "malformed"


@pytest.fixture(params=["steady clock", "clock reset"])
def story(request, local, admin):
    """Two cycles that interleave, content, two kinds of erasure, and a proof of each scope."""
    first, second, acks = local.cycle("ada", "mon"), local.cycle("ada", "tue"), []
    steps = [
        lambda: first.observing("Clouds", {"day": 1}),
        lambda: first.thinking("To be erased"),
        lambda: second.tool_calling("history", "same", "erased content"),
        lambda: first.forecast("Rain?", 0.7),
        lambda: second.forecast("Snow?", 0.9),
        lambda: first.resolve("Rain?", True),
        lambda: second.resolve("Snow?", False),
    ]
    for number, step in enumerate(steps):
        leap = 10 * YEAR if number == 2 and request.param == "clock reset" else 0
        with clock_off_by(number * 1000 + leap):
            acks.append(step())
    admin.erase([acks[1].record_id], [local.record(acks[2].record_id)["output_payload"]["sha256"]])
    times = [ack.server_ts_utc for ack in acks]
    proofs = [
        proof_of(local, acks[6].record_id),
        proof_of(local, acks[1].record_id),
        proof_of(local, acks[6].record_id, upstream=True),
        proof_of(local, acks[5].record_id, upstream=True),
        proof_of(local, agent="ada", session_id="mon"),
        proof_of(local, agent="ada", session_id="tue"),
        proof_of(local, agent="ada", since=times[1], until=times[5]),
        proof_of(local, agent="ada", since=times[4]),
        proof_of(local, agent="ada"),
    ]
    cycles = {ack.record_id: ack.session_id for ack in acks}
    true = open_proof(encoded(proofs[-1]), local.key())
    return SimpleNamespace(key=local.key(), proofs=proofs, true=true, cycles=cycles, times=times)


def meant(scope, story):
    """The records that a scope means, worked out from the whole Trace."""
    records = story.true.records
    if scope["kind"] == "cycle":
        return [one for one in records if story.cycles.get(one.record_id) == scope["session_id"]]
    if scope["kind"] in ("record", "upstream"):
        ids = {scope["record_id"].lower()}
        for one in reversed(records) if scope["kind"] == "upstream" else ():
            ids.update(links_of(json.loads(one.body or "{}")) if one.record_id in ids else ())
        return [one for one in records if one.record_id in ids]
    bounds = scope if scope["kind"] == "range" else {}
    since, until = bounds.get("since") or 0, bounds.get("until")
    return [one for one in records if since <= one.logged_at < (2**64 if until is None else until)]


def passes_with_the_truth(lines, story):
    """Tell whether it verifies. If so it shows all of its scope, and a signed scope is a real one."""
    try:
        opened = open_proof(encoded(lines), story.key)
    except VerificationError:
        return False
    assert opened.records == meant(lines[0]["scope"], story)
    bodies = b"".join(one.body or b"" for one in opened.records).decode()
    cited = {digest: data for digest, data in story.true.content.items() if digest in bodies}
    assert cited.items() <= opened.content.items() <= story.true.content.items()
    if opened.report.name_signed:
        (original,) = (one for one in story.proofs if one[0]["signature"] == lines[0]["signature"])
        assert opened.records == meant(original[0]["scope"], story)
        assert opened.report.agent_name == "ada"
    return True


def test_no_one_edit_of_any_proof_hides_anything(story):
    for proof in story.proofs:
        for lines in (proof, unsigned(proof)):
            assert passes_with_the_truth(lines, story)
            results = [passes_with_the_truth(edited, story) for edited in each_edit(lines)]
            assert results.count(False) > 10


def test_no_run_of_edits_and_no_other_scope_hides_anything(story):
    scopes = [proof[0]["scope"] for proof in story.proofs]
    scopes += [{"kind": "range", end: time} for end in ("since", "until") for time in story.times]
    scopes += [
        {"kind": kind, "record_id": one} for kind in ("record", "upstream") for one in story.cycles
    ]
    passed = relabelled = 0
    for dice in rounds(4000):
        header, *rest = proof = dice.choice(story.proofs)
        if dice.random() < 0.6:
            header = header | {"scope": dice.choice(scopes)}
        lines = unsigned([header, *rest]) if dice.random() < 0.7 else [header, *rest]
        if passes_with_the_truth(some_edits(dice, lines, story.proofs), story):
            passed += 1
            relabelled += header["scope"] != proof[0]["scope"]
    assert passed > 200 and relabelled > 20


def test_no_edit_of_a_public_folder_changes_what_it_says(story, local, tmp_path):
    local.export("ada", tmp_path / "true")
    folder, true = shutil.copytree(tmp_path / "true", tmp_path / "copy"), local.score("ada")
    for path in sorted(folder.iterdir()):
        data = path.read_bytes()
        lines = data.splitlines(keepends=True)
        if path.name == "trace.proof":
            edits = map(encoded, each_edit(list(map(json.loads, lines))))
        else:
            edits = (
                b"".join([*lines[:at], new, *lines[at + 1 :]])
                for at, line in enumerate(lines)
                for new in (b"", b"1" + line)
            )
        for edited in edits:
            path.write_bytes(edited)
            with suppress(VerificationError, InvalidInputError):
                assert score_proof(folder, story.key)[1] == true
                assert path.name == "trace.proof"
        path.write_bytes(data)
    assert verify(folder, story.key).erased == 1
