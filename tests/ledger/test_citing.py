"""A record cites another agent's, and `why` and proofs follow it."""

import random

import pytest
from ledger.support import encoded, faults, new_id, proof_of, run, thought

from tracekeep.ledger import InvalidRecordError, Ledger, explain, open_proof, verify


def tip_and_bet(ledger, seen="The odds moved"):
    scout = ledger.cycle("scout")
    odds = scout.observing(seen)
    tip = scout.thinking("Home is underpriced", confidence=0.7)
    scout.thinking("not cited")
    bet = ledger.cycle("punter").acting("bet.place", "10 on home", cites=tip)
    return odds.record_id, tip.record_id, bet.record_id


def enclosed(lines):
    return [line for line in lines if line["type"] == "cited"]


def test_why_and_a_proof_follow_a_citation(ledger):
    odds, tip, bet = tip_and_bet(ledger)
    answer = ledger.why(bet)
    assert (answer.records, answer.missing) == (3, [])
    assert answer.cited == {odds: "scout", tip: "scout"}
    assert [(one.record_id, one.value) for one in answer.confidence] == [(tip, 0.7)]
    opened = open_proof(ledger.proof(bet, upstream=True), ledger.key())
    assert [one.record_id for one in opened.records] == [bet, odds, tip]
    assert opened.report.complete and opened.report.records == 3
    assert list(opened.report.cited_agents.values()) == ["scout"]
    assert explain(bet, [opened]) == answer
    assert not enclosed(proof_of(ledger, bet)) and not enclosed(proof_of(ledger, agent="punter"))


def test_the_commands_name_the_cited_agent(local, data, tmp_path):
    _, tip, bet = tip_and_bet(local)
    assert f"{tip[:8]} Thinking by scout" in run("ledger", "why", bet, "--data", data).output
    local.prove(tmp_path / "proof", bet, upstream=True)
    assert "scout" in run("verify", tmp_path / "proof", "--key", local.key()).output


def test_a_citation_is_checked(ledger):
    _, tip, _ = tip_and_bet(ledger)
    cycle = ledger.cycle("punter")
    with pytest.raises(InvalidRecordError, match="which is not stored"):
        cycle.thinking("made up", cites=new_id())
    source = {"kind": "record", "ref": tip, "relation": "cites"}
    with pytest.raises(InvalidRecordError, match="not of the agent"):
        cycle.thinking("so", sources=[source | {"agent_id": ledger.agent("punter").agent_id}])
    elsewhere = cycle.thinking("so", sources=[{"kind": "record", "ref": new_id()}])
    assert verify(ledger.proof(elsewhere.record_id, upstream=True), ledger.key()).complete
    assert ledger.why(elsewhere.record_id).missing == []


def test_a_record_of_the_same_batch_can_be_cited(ledger):
    tip = new_id()
    sources = [{"kind": "record", "ref": tip, "relation": "cites"}]
    records = [thought("scout", record_id=tip), thought("punter", sources=sources)]
    for dry_run in (True, False):
        assert not any(one.is_duplicate for one in ledger.append_many(records, dry_run=dry_run))


def test_another_owners_record_is_neither_cited_nor_enclosed(server):
    with Ledger(server.url, api_key=server.new_key()) as theirs:
        _, tip, _ = tip_and_bet(theirs)
    with Ledger(server.url, api_key=server.new_key()) as mine, Ledger(server.data) as operator:
        with pytest.raises(InvalidRecordError, match="which is not stored"):
            mine.cycle("ada").thinking("so", cites=tip)
        named = mine.cycle("ada").thinking("so", sources=[{"kind": "record", "ref": tip}])
        for prover in (mine, operator):
            assert not enclosed(proof_of(prover, named.record_id, upstream=True))


def test_no_enclosed_line_can_be_dropped_changed_or_swapped(local):
    _, tip, bet = tip_and_bet(local)
    lines, key = proof_of(local, bet, upstream=True), local.key()
    own = [line for line in lines if line["type"] != "cited"]
    assert faults(own, key) == [("incomplete", None)]
    gaps = explain(bet, [open_proof(encoded(own), key, partial=True)]).missing
    assert [(gap.record_id, gap.state) for gap in gaps] == [(tip, "not in the proof")]
    for dropped in enclosed(lines):
        assert faults([line for line in lines if line is not dropped], key)
    assert faults([*own[:-2], *enclosed(lines), *own[-2:]], key)[0][0] == "reordered"
    newer = enclosed(lines)[0] | {"line": {"type": "newer"}}
    report = verify(encoded([*lines[:-2], newer, *lines[-2:]]), key)
    assert any("'newer'" in note for note in report.not_checked)
    other = local.cycle("punter").thinking("again", cites=tip).record_id
    swapped = enclosed(proof_of(local, other, upstream=True))
    assert faults([*own[:-1], *swapped, own[-1]], key)[0][0] == "inserted"
    header, entry = (line["line"] for line in enclosed(lines)[:2])
    signature = header.pop("signature")
    assert faults(lines, key) == [("unsigned", None)]
    header["signature"], entry["body"] = signature, entry["body"].replace("moved", "stood")
    assert faults(lines, key) == [("edited", None)]


def test_a_cited_record_is_withheld_and_erased_like_any_other(local, admin):
    token = "ghp_" + "".join(random.Random(1).choices("abcdefghXYZ0123456789", k=36))
    odds, _, bet = tip_and_bet(local, f"token {token}")
    told = []
    lines = proof_of(local, bet, upstream=True, on_secrets=told.extend)
    assert told == [odds] and token not in str(lines)
    assert faults(lines, local.key()) == [("incomplete", None)]
    admin.erase([odds])
    report = verify(local.proof(bet, upstream=True), local.key())
    assert (report.erased, report.complete) == (1, False)
    assert [(gap.record_id, gap.state) for gap in local.why(bet).missing] == [(odds, "erased")]


@pytest.mark.parametrize("seed", range(3))
def test_a_proof_holds_exactly_what_is_reached_and_each_record_once(local, seed):
    chance, reach, authors = random.Random(seed), {}, {}
    for _ in range(40):
        agent, earlier = chance.choice("abc"), chance.sample(list(reach), min(len(reach), 2))
        links = [key for key in earlier if authors[key] == agent and chance.random() < 0.5]
        cites = [key for key in earlier if key not in links]
        key = local.cycle(agent).thinking("so", upstream=links, cites=cites).record_id
        reach[key], authors[key] = {key}.union(*map(reach.get, earlier)), agent
    for key in list(reach)[-4:]:
        opened = open_proof(local.proof(key, upstream=True), local.key())
        assert sorted(one.record_id for one in opened.records) == sorted(reach[key])
        assert opened.report.complete and local.why(key).records == len(reach[key])


def test_a_proof_gives_the_origin_of_cited_records_too(local):
    tip = local.cycle("scout").thinking("Home is underpriced")
    bet = local.cycle("ada").acting("bet.place", "10 on home", cites=tip)
    report = verify(local.proof(bet.record_id, upstream=True), local.key())
    assert report.origins == {"self-reported": report.records} == {"self-reported": 2}
