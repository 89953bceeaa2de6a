"""Withholding or erasing evidence never improves a score."""

import pytest
from ledger.stripping import without
from ledger.support import encoded, proof_of, run
from ledger.test_score import decide
from support.mutation import rounds

from tracekeep.ledger import score_proof


def test_a_hidden_act_may_have_spoiled_the_best_cycle(local, admin, tmp_path):
    decide(local)
    decide(local, session="spoiled")
    baseless = local.cycle("ada", "spoiled").acting("bet.place", "on a whim", upstream=[])
    assert (local.score("ada").process, local.score("ada").as_shown) == (50, None)
    admin.erase([baseless.record_id])
    result = local.score("ada")
    assert (result.process, result.as_shown.process) == (50, 100)
    assert "Process: 50.0 of 100 at worst" in run("score", "ada").stdout
    local.export("ada", tmp_path / "public")
    assert "<h2>Process: 50 of 100 at worst" in (tmp_path / "public/index.html").read_text()


def test_a_gap_costs_one_question_and_none_that_was_settled_before_it(local, admin):
    cycle = local.cycle("ada")
    for question, probability in (("A?", 1), ("B?", 0.9), ("C?", 0.5)):
        gap = cycle.thinking(question) if question == "B?" else None
        cycle.forecast(question, probability)
        cycle.resolve(question, True)
        if gap:
            admin.erase([gap.record_id])
    result = local.score("ada")
    assert result.forecasts.brier == pytest.approx((0 + 1 + 0.25) / 3, abs=1e-6)
    assert result.as_shown.brier == pytest.approx((0 + 0.01 + 0.25) / 3, abs=1e-6)


def test_a_missing_payload_that_can_hold_no_outcome_costs_no_forecast(local, admin):
    cycle = local.cycle("ada")
    call = cycle.tool_calling("history", "all", "a long table")
    cycle.forecast("A?", 0.9)
    cycle.resolve("A?", True)
    admin.erase(content=[local.record(call.record_id)["output_payload"]["sha256"]])
    assert local.score("ada").forecasts.brier == 0.01


def live(ledger, agent, dice):
    cycles = [ledger.cycle(agent, name) for name in "abc"]
    for number in range(24):
        cycle, question = dice.choice(cycles), dice.choice("PQRS")
        more = dice.choice([{}, {}, {"upstream": []}, {"client_ts_utc": 1}, {"confidence": 0.5}])
        match dice.randrange(6):
            case 0:
                cycle.thinking(f"thought {number}", alternatives=["none"], **more)
            case 1:
                cycle.observing("seen", number, **more)
            case 2:
                cycle.reflecting(
                    {"question": question, "actual_outcome": dice.choice("xy")}, **more
                )
            case 3:
                cycle.resolve(question, dice.choice("xy"), **more)
            case _:
                cycle.forecast(
                    question, dice.choice([0, 0.1, 0.5, 0.9, 1]), dice.choice("xy"), **more
                )


def test_no_choice_of_what_to_hide_gives_a_better_figure(local):
    compared = 0
    for number, dice in enumerate(rounds(12)):
        live(local, agent := f"agent {number}", dice)
        true, lines = local.score(agent), proof_of(local, agent=agent)
        for _ in range(40):
            hidden = dice.sample(range(1, len(lines) - 1), dice.choice([1, 1, 2, 4]))
            kept = []
            for at, line in enumerate(lines):
                if line["type"] == "entry":
                    kept.append(without(line, "body", "salt") if at in hidden else line)
                elif line["type"] != "content" or (at not in hidden and at - 1 not in hidden):
                    kept.append(line)
            found = score_proof(encoded(kept), local.key(), partial=True)[1]
            assert found.process is None or found.process <= true.process
            for name in ("brier", "brier_if_unresolved_lost", "log_loss"):
                bound, figure = getattr(found.forecasts, name), getattr(true.forecasts, name)
                if figure is not None and found.forecasts.stated:
                    compared += 1
                    assert bound >= figure
    assert compared > 1000


def test_fields_beside_withheld_content_earn_nothing(local):
    spilled = {"$content": local.put_content({"size": 1})}
    local.cycle("ada").acting(
        "a.b", "Acts", spilled | {"confidence": 0.9, "alternatives": ["wait"]}
    )
    hidden = score_proof(local.proof(agent="ada", content=False), local.key(), partial=True)[1]
    assert hidden.process <= local.score("ada").process
