"""A turn that came as a span costs the same in its record and in `usage`."""

import json

import pytest
from builders.otlp import Trace, as_json
from ledger.spans import steps_of
from ledger.support import run

SONNET = {"gen_ai.request.model": "claude-sonnet-4-5", "gen_ai.usage.cache_write.input_tokens": 100}


def total(data):
    run("--data", data, "sync")
    return json.loads(run("--data", data, "usage", "--json").stdout)["total"]


def terms(**stated):
    return {"tracekeep.price_terms": json.dumps(stated)}


@pytest.mark.parametrize(
    ("attributes", "recorded", "summed"),
    [
        ({}, 350e-6, 350e-6),
        ({"gen_ai.provider.name": "a wrapper"}, 350e-6, 350e-6),
        ({"gen_ai.usage.cost": 0.25}, 0.25, 350e-6),
        ({"gen_ai.provider.name": "ollama"}, 0, 0),
        ({"gen_ai.request.model": "house-model"}, None, None),
        ({"openai.response.service_tier": "unheard-of"}, None, 350e-6),
        (SONNET, 525e-6, 525e-6),
        (SONNET | terms(cache_write_1h=100), 750e-6, 750e-6),
        (terms(charged_usd=2), 2, 2),
        (terms(web_searches="many"), None, 350e-6),
    ],
)
def test_a_turn_has_its_cost(local, data, attributes, recorded, summed):
    trace = Trace()
    trace.chat(trace.agent("ada", None, 0, 3), 1, 2, "Yes", more=attributes)
    local.spans.append(as_json(trace.spans))
    _, thinking, _ = steps_of(local, "ada")
    assert thinking["model_invocation"].get("cost_usd") == pytest.approx(recorded)
    assert total(data)["cost_usd"] == pytest.approx(summed)
