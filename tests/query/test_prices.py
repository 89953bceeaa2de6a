"""Costs at list prices."""

import json
import random
import re
from datetime import UTC, datetime, timedelta

import genai_prices
import pytest
from builders import Claude, Codex, Gemini, Pi
from genai_prices.data_snapshot import get_snapshot
from support.queries import column, rows

from tracekeep.model.facts import Billing, Usage
from tracekeep.pricing.prices import Prices

MAY = datetime(2026, 5, 1, tzinfo=UTC)
SMALL = Usage(100_000, 10_000)


def cost(model, usage=SMALL, **billing):
    usd, is_low = Prices([]).cost(int(MAY.timestamp() * 1000), model, usage, Billing(**billing))
    return usd and round(usd, 6), is_low


def test_costs_agree_with_the_librarys_own_calculation():
    chance, prices = random.Random(7), Prices([])
    sellers = ("anthropic", "openai", "google", "deepseek", "github-copilot", "x-ai", "aws")
    listed = [
        (provider, model)
        for provider in get_snapshot().providers
        for model in provider.models
        if provider.id in sellers and provider.find_model(model.id) is model
    ]
    for provider, model in chance.choices(chance.sample(listed, 80), k=600):
        at = MAY + timedelta(minutes=chance.randrange(500_000))
        variants = [
            each.when
            for each in model.price_variants or ()
            if each.constraint is None or each.constraint.active(at)
        ]
        context = chance.choice([{}, *variants])
        size = chance.choice([100, 60_000, 400_000])
        fresh, cached, short, long, answer, thought = (chance.randrange(size) for _ in range(6))
        usage = Usage(fresh + cached + short + long, answer + thought, cached, short + long, long)
        billing = Billing(
            provider.id,
            context.get("speed"),
            context.get("service_tier") or context.get("processing"),
            web_searches=chance.randrange(3),
        )
        theirs = genai_prices.Usage(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=cached,
            cache_write_tokens=short + long,
            cache_write_1h_tokens=long,
            web_searches=billing.web_searches,
        )
        expected = model.calc_price(
            theirs, provider, genai_request_timestamp=at, price_context=context
        )
        found = prices.cost(int(at.timestamp() * 1000), model.id, usage, billing)
        assert found.usd == pytest.approx(float(expected.total_price)), (model.id, at, billing)
        assert not found.lower_bound or billing.web_searches


@pytest.mark.parametrize(
    ("model", "billing", "expected"),
    [
        ("claude-opus-5", {"speed": "standard", "service_tier": "standard"}, (0.75, False)),
        ("claude-opus-5", {"speed": "fast"}, (1.5, False)),
        ("claude-opus-4-6", {"speed": "fast"}, (4.5, False)),
        ("claude-opus-4.6-fast", {"provider": "github-copilot"}, (4.5, False)),
        ("claude-opus-4.8-fast", {"provider": "github-copilot", "speed": "fast"}, (1.5, False)),
        ("claude-opus-5", {"service_tier": "batch"}, (0.375, False)),
        ("claude-opus-5", {"web_searches": 3}, (0.78, False)),
        ("gpt-5.5", {"provider": "openai-codex", "service_tier": "priority"}, (2, False)),
        ("gpt-5.6-sol", {"service_tier": "priority"}, (1.6, False)),
        ("gpt-5.5", {"service_tier": "flex"}, (0.4, False)),
        ("gpt-5.5", {"charged_usd": 0.1}, (0.1, False)),
        ("house-model", {"charged_usd": 0.1}, (0.1, False)),
        ("us.anthropic.claude-opus-4-7-v1:0", {}, (0.825, False)),
        ("claude-opus-5[1m]", {"provider": "house-proxy"}, (0.75, False)),
        ("claude-opus-5", {"region": "us", "speed": "fast", "web_searches": 1}, (1.66, False)),
        # The list has no rate for these.
        ("claude-opus-5", {"region": "moon"}, (0.75, True)),
        ("claude-sonnet-4-5", {"speed": "fast"}, (0.45, True)),
        ("claude-sonnet-4-5", {"service_tier": "flex"}, (0.225, True)),
        ("claude-sonnet-4-5", {"lower_bound": True}, (0.45, True)),
        # Nothing is billed.
        ("deepseek/deepseek-r1:free", {"provider": "openrouter"}, (0, False)),
        ("deepseek-r1:8b", {"provider": "ollama", "lower_bound": True}, (0, False)),
        ("gpt-oss-120b", {"provider": "LM Studio"}, (0, False)),
        ("ollama/deepseek-r1", {}, (0, False)),
        # These only look like a model that the list has.
        ("deepseek-r1:8b", {}, (None, False)),
        ("deepseek-r1-distill-qwen-32b", {}, (None, False)),
        ("claude-opus-4-10", {}, (None, False)),
        ("gpt-oss:120b-cloud", {"provider": "ollama"}, (None, False)),
        ("deepseek-reasoner", {"provider": "groq"}, (None, False)),
    ],
)
def test_every_dimension_is_priced(model, billing, expected):
    assert cost(model, **billing) == expected


def test_a_total_is_not_one_long_request():
    large = Usage(500_000, 10_000)
    assert cost("gpt-5.5", large) == (5.45, False)
    assert cost("gpt-5.5", large, is_total=True) == (2.8, True)
    assert cost("gpt-5.5", is_total=True) == (0.8, False)


@pytest.mark.parametrize("bad", ["many", -1, 0.5, True, 2**70])
@pytest.mark.parametrize(
    ("builder", "key"), [(Claude, "cache_read_input_tokens"), (Pi, "cacheRead"), (Gemini, "cached")]
)
def test_a_bad_count_leaves_the_line_and_a_lower_bound(builder, key, bad, history, home):
    path = builder(1).turn("Ask", "Done").turn("Again", "Well").write(home)
    spaced = "\n".join(json.dumps(json.loads(line)) for line in path.read_text().splitlines())
    path.write_text(spaced.replace(f'"{key}": 1000', f'"{key}": {json.dumps(bad)}', 1) + "\n")
    history.sync()
    assert column(history, "SELECT text FROM items") == ["Ask", "Done", "Again", "Well"]
    assert rows(history, "SELECT output, lower_bound FROM model_calls") == [(20, 1), (20, 0)]


@pytest.mark.parametrize("also_input", [False, True])
@pytest.mark.parametrize("builder", [Claude, Codex, Pi, Gemini])
def test_a_response_with_a_bad_output_count_is_a_lower_bound(builder, also_input, history, home):
    path = builder(1).turn("Ask", "Done").write(home)
    keys = "input|output" if also_input else "output"
    path.write_text(re.sub(rf'("(?:{keys})(?:_tokens)?": ?)\d+', r'\1"many"', path.read_text()))
    history.sync()
    total = history.usage().total
    thoughts = 5 if builder is Gemini else 0  # It counts those apart from the output.
    assert (total.calls, total.output, total.lower_bound_calls) == (1, thoughts, 1)
    assert also_input or total.cost_usd > 0


def test_a_partly_priced_loop_costs_the_same_wherever_it_is_shown(synced, cli):
    trace = Claude(1)
    trace.ask("Ask")
    trace.run("ls")
    trace.model = "house-model"
    trace.answer("Done")
    [loop] = synced(trace).stats().costliest_loops
    assert loop.unpriced_calls == 1
    figure = f"${loop.cost_usd:.4f}+"
    assert figure in cli("show", "last").stdout
    assert cli("export", "last", "--format=html").stdout.count(figure) == 2
    assert figure in cli("stats").stdout


def test_a_lower_bound_shows_wherever_a_cost_does(synced, cli):
    trace = Claude(1).turn("Ask", "Done")
    trace.lines[-1]["message"]["usage"]["cache_read_input_tokens"] = "many"
    history = synced(trace)
    assert history.usage().total.lower_bound_calls == 1
    session_id = history.session("last").session_id
    assert history.spent(session_id)[session_id].lower_bound is True
    result = cli("usage")
    assert "$0.0007+" in result.stdout
    assert "1 call is a lower bound" in result.stderr
    assert "$0.0007+" in cli("usage", "--records").stdout
    assert "$0.0007+" in cli("show", "last").stdout
    assert json.loads(cli("usage", "--records", "--json").stdout)["calls"][0]["lower_bound"] is True
