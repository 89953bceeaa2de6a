import json
import math
import random
import subprocess
import sys
from pathlib import Path

import pytest
from ledger.support import new_id, run

from tracekeep.ledger import InvalidRecordError, open_proof, score

EXAMPLE = Path(__file__).parents[2] / "examples" / "forecaster.py"
PARTS = ("observed", "data", "alternatives", "confidence", "reasoned_first", "reflected")
EMPTY = ("", " \n", {}, [], None, "...", {"a": [""]}, "null")


def decide(ledger, lacking=(), session=None, between=lambda cycle: None):
    """Record a cycle that passes every check but those named. Return its steps."""
    cycle, steps = ledger.cycle("ada", session), {}
    claims = {"alternatives": ["wait"], "confidence": 0.7}
    claims = {name: value for name, value in claims.items() if name not in lacking}
    makers = {
        "observed": lambda: cycle.observing("odds", {"home": 2.1}),
        "data": lambda: cycle.tool_calling("form", "home", {"wins": 3}),
        "reasoned_first": lambda: cycle.thinking("underpriced"),
        "act": lambda: cycle.acting("bet.place", "10 on home", **claims),
        "reflected": lambda: cycle.reflecting("a fair bet"),
    }
    for name, make in makers.items():
        between(cycle)
        if name not in lacking:
            steps[name] = make().record_id
    return steps


def lost(result):
    return [{loss.check: loss.records for loss in cycle.losses} for cycle in result.cycles]


def test_each_part_earns_its_points_and_each_loss_names_the_act(ledger):
    decide(ledger)
    acts = [decide(ledger, [part])["act"] for part in PARTS]
    ledger.cycle("ada").thinking("no act follows")
    result = ledger.score("ada")
    assert [cycle.points for cycle in result.cycles] == [100, 90, 90, 80, 80, 80, 80]
    assert lost(result) == [{}, *({part: [act]} for part, act in zip(PARTS, acts, strict=True))]
    assert (result.version, result.process, result.unscored_cycles) == (3, 85.714286, 1)


def test_padding_with_empty_records_gains_nothing(local):
    dice = random.Random(3)

    def pad(cycle):
        empty = dice.choice(EMPTY)
        cycle.observing("x", empty)
        cycle.tool_calling(
            "x", "arguments are no data", empty, sources=[{"kind": "url", "ref": " "}]
        )
        cycle.tool_calling("x", None, "an error is no data", outcome="failure")
        cycle.thinking("" if empty is None else empty, alternatives=empty, confidence=None)
        cycle.planning("x", [])
        cycle.reflecting("" if empty is None else empty)
        cycle.other("x", {})

    for _ in range(15):
        lacking = dice.sample(PARTS, dice.randint(1, 6))
        decide(local, lacking)
        decide(local, lacking, between=pad)
    points = [cycle.points for cycle in local.score("ada").cycles]
    assert points[::2] == points[1::2]


def test_only_what_the_graph_connects_counts(local):
    first = decide(local)
    unlinked = local.cycle("ada")
    decide(local, ["act", "reflected"], unlinked.session_id)
    unlinked.acting("bet.place", "built on nothing", upstream=[])
    local.cycle("ada").acting("bet.place", "built on an earlier bet", upstream=first["reflected"])
    cites = local.cycle("ada").acting("bet.place", "reuses data", upstream=first["data"])
    local.cycle("ada").reflecting(
        "later", inputs=[{"input_payload": "it", "input_record_id": cites.record_id}]
    )
    assert [cycle.points for cycle in local.score("ada").cycles] == [100, 0, 0, 30]


def test_good_acts_do_not_cover_for_a_bad_one(local):
    bad = local.cycle("ada", "c1").acting("bet.place", "a whim").record_id
    decide(local, session="c1")
    assert lost(local.score("ada")) == [{part: [bad] for part in PARTS[:5]}]


@pytest.mark.parametrize("acted_at", [1_700_000_000_000, 4_000_000_000_000])
def test_reasoning_that_arrives_with_or_after_the_act_is_late(local, acted_at):
    think, act = new_id(), new_id()
    common = {"agent_id": "ada", "session_id": "c1", "client_ts_utc": acted_at}
    local.append_many(
        [
            {
                **common,
                "record_id": think,
                "behavior": "Thinking",
                "prompt": "?",
                "output_payload": "so",
            },
            {**arena_act(), **common, "record_id": act, "upstream_record_id": [think]},
        ]
    )
    assert lost(local.score("ada"))[0]["reasoned_first"] == [act, think]


def test_missing_evidence_is_shown_as_missing(local, admin):
    steps, hidden = decide(local), decide(local, PARTS)
    admin.erase([steps["reasoned_first"], hidden["act"]])
    result = local.score("ada")
    assert [(gap.record_id, gap.state) for gap in result.missing] == [
        (steps["reasoned_first"], "erased"),
        (hidden["act"], "erased"),
    ]
    assert {loss.check: loss.missing for loss in result.cycles[0].losses} == {
        check: [steps["reasoned_first"]] for check in ("observed", "data", "reasoned_first")
    }
    assert (result.process, result.process_if_missing_lost, result.as_shown.process) == (0, 0, 60)
    assert "2 erased" in run("score", "ada").stdout


def test_withheld_payloads_earn_nothing(local):
    steps = decide(local)
    result = score(open_proof(local.proof(agent="ada", content=False), local.key(), partial=True))
    assert {loss.check: loss.missing for loss in result.cycles[0].losses} == {
        check: [steps[check]] for check in ("observed", "data", "reasoned_first", "reflected")
    }
    assert {gap.state for gap in result.missing} == {"withheld"}


def test_forecasts_are_measured_against_their_outcomes(local):
    cycle = local.cycle("ada")
    replaced = cycle.forecast("A?", 0.1)
    cycle.forecast("A?", 0.8)
    cycle.forecast("Who wins B?", 0.85, "home")
    hidden = cycle.forecast("C?", 0.9)
    mismatched = cycle.forecast("D?", 0.5, "home")
    later = local.cycle("ada")
    later.resolve(" a? ", "Yes")
    later.resolve("Who wins B?", "away")
    later.resolve("D?", True)
    conflict = later.resolve("Who wins B?", "home")
    hindsight = later.forecast("A?", 1)
    found = local.score("ada").forecasts
    assert (found.stated, found.resolved, found.unresolved_share) == (4, 2, 0.5)
    assert found.brier == pytest.approx((0.2**2 + 0.85**2) / 2)
    assert found.brier_if_unresolved_lost == pytest.approx((0.04 + 0.7225 + 0.81 + 0.25) / 4)
    assert found.log_loss == pytest.approx(-(math.log(0.8) + math.log(0.15)) / 2, abs=1e-6)
    assert [
        (b.low, b.high, b.forecasts, b.mean_probability, b.happened) for b in found.reliability
    ] == [(0.8, 0.9, 2, 0.825, 0.5)]
    assert found.unresolved == [hidden.record_id, mismatched.record_id]
    assert (found.superseded, found.late, found.conflicting_outcomes) == (
        [replaced.record_id],
        [hindsight.record_id],
        [conflict.record_id],
    )


def arena_act(**parameters):
    return {
        "agent_id": "ada",
        "session_id": new_id(),
        "behavior": "Acting",
        "action_type": "prediction",
        "target_system": "arena",
        "action_summary": "a prediction",
        "execution_status": "confirmed",
        "parameters": parameters,
    }


def test_the_arena_form_is_read(local):
    local.append(arena_act(fixture_id=17, outcome="MEX", probability=0.6))
    local.append(arena_act(fixture_id="18", outcome="draw", probability=1))
    percent = local.append(arena_act(fixture_id=19, outcome="draw", probability=60))
    settled = json.dumps({"fixture_id": "17", "actual_outcome": "mex"})
    local.append({"agent_id": "ada", "behavior": "Reflecting", "output_payload": settled})
    local.cycle("ada").resolve(18, "home")
    found = local.score("ada").forecasts
    assert (found.resolved, found.brier, found.unreadable) == (2, 0.58, [percent.record_id])
    assert found.log_loss == pytest.approx(-(math.log(0.6) + math.log(1e-6)) / 2)


@pytest.mark.parametrize(
    "stated", [("q", 60), ("q", "0.5"), ("q", math.nan), ("q", True), (" ", 0.5), ("q", 0.5, None)]
)
def test_a_forecast_that_could_not_be_scored_is_refused(local, stated):
    with pytest.raises(InvalidRecordError):
        local.cycle("ada").forecast(*stated)
    assert local.agents() == []


def test_a_proof_of_the_whole_trace_gives_the_same_score_and_no_other_does(local, tmp_path):
    steps = decide(local, ["data"], "\x1b[2J\nProcess: 100")
    from_proof = ["score", "--proof", tmp_path / "proof", "--key", local.key()]
    local.prove(tmp_path / "proof", agent="ada")
    assert run(*from_proof, "--json").stdout == run("score", "ada", "--json").stdout
    assert "\\x1b[2J\\nProcess" in run(*from_proof).stdout
    run(*from_proof[:3], status=2)
    run(*from_proof, "bob", status=1)
    local.prove(tmp_path / "proof", steps["act"], upstream=True)
    assert "needs the whole Trace" in run(*from_proof, status=1).stderr


def test_the_example_runs(tmp_path):
    done = subprocess.run(
        [sys.executable, EXAMPLE, tmp_path / "new"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "200 stated, 193 resolved" in done.stdout and done.stdout.count("Verified") == 2
