"""The user's own prices, in `prices.toml`."""

import json
from datetime import UTC, datetime

import pytest
from builders import Claude
from support.queries import column

from tracekeep import History
from tracekeep.index.pricing.own import read_own_prices
from tracekeep.model.facts import Billing, Usage
from tracekeep.pricing.prices import Prices
from tracekeep.pricing.rates import UNPRICED

COSTS = "SELECT round(cost_usd * 1e6) FROM model_calls ORDER BY occurred_at"
HOUSE = '[[price]]\nmodel = "House-*"\ninput = 2\ncached = 0.5\noutput = 10\n'
# In millionths of a dollar, for one of the builder's responses.
LISTED, OWN = 1005, 110 * 2 + 500 + 200


def house_trace(seed, day=1):
    trace = Claude(seed, start=datetime(2026, 5, day, 12, tzinfo=UTC)).turn("One", "1")
    trace.model = "house-model"
    return trace.turn("Two", "2")


def test_a_change_counts_at_the_next_command(synced, cli):
    history = synced(house_trace(1))
    file = history.folder / "prices.toml"
    assert str(file) in cli("usage").stderr
    file.write_text(HOUSE)
    assert history.freshness().behind
    total = json.loads(cli("usage", "--json").stdout)["total"]
    assert (round(total["cost_usd"] * 1e6), total["unpriced_calls"]) == (LISTED + OWN, 0)
    assert not history.freshness().behind
    assert column(synced(house_trace(2, day=2)), COSTS) == [LISTED, OWN] * 2
    history.rebuild()
    assert column(history, COSTS) == [LISTED, OWN] * 2
    file.unlink()
    assert history.sync().sessions == 0
    assert column(history, COSTS) == [LISTED, None] * 2
    assert history.usage().total.unpriced_calls == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_first_entry_that_fits_counts(encoding, synced):
    history = synced(house_trace(1), house_trace(2, day=10))
    text = f"""{HOUSE}since = 2026-05-05
        [[price]]
        model = "*"
        provider = "elsewhere"
        multiplier = 0
        [[price]]
        model = "*"
        multiplier = 2  # Café rates.
        until = "2026-05-05"
    """
    (history.folder / "prices.toml").write_text(text, encoding, newline="\r\n")
    assert column(synced(), COSTS) == [2 * LISTED, None, LISTED, OWN]


@pytest.mark.parametrize(
    ("model", "billing", "expected"),
    [
        ("house-1", Billing(provider="ollama"), (2, False)),
        ("house-1", Billing(speed="fast"), (2, True)),
        ("house-1", Billing(web_searches=1), (2, True)),
        ("house-1", Billing(charged_usd=7), (7, False)),
        ("house-1", Billing(provider="plan", charged_usd=7), (0, False)),
        ("x[1m]", Billing(speed="fast", web_searches=100), (10, False)),
    ],
)
def test_an_entry_meets_other_terms(model, billing, expected, tmp_path):
    (tmp_path / "prices.toml").write_text(
        '[[price]]\nmodel = "*"\nprovider = "plan"\nmultiplier = 0\n'
        '[[price]]\nmodel = "x[1m]"\nspeed = "fast"\ninput = 9\noutput = 1\nweb_search = 10\n'
        + HOUSE
    )
    call = None, model, Usage(1_000_000, 0), billing
    assert read_own_prices(tmp_path).cost(*call, Prices([]).cost(*call)) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HOUSE + "cache_write = $3\n", "line 6"),
        (
            HOUSE + HOUSE.replace("cached", "cashed"),
            "number 2: Object contains unknown field `cashed`",
        ),
        (HOUSE.replace("= 2", "= -2"), "`input`"),
        (HOUSE.replace("= 2", "= nan"), "`input`"),
        (HOUSE.replace("output = 10", ""), "`output` is missing"),
        (HOUSE + "multiplier = 2", "either `multiplier` or rates"),
        (HOUSE + 'since = "May"', "`since`"),
        (HOUSE.replace("[[price]]", "[price]"), "two pairs of brackets"),
        (HOUSE.replace("price", "prices"), "unknown key `prices`"),
    ],
)
def test_a_bad_file_is_named_and_stops_no_sync(text, cause, synced, home, cli):
    history = synced()
    (history.folder / "prices.toml").write_text(text)
    house_trace(1).write(home)
    [failure] = history.sync().failed
    assert cause in failure.problem
    assert column(history, COSTS) == [LISTED, None]
    assert cause in cli("usage", code=1).stderr
    assert cause in cli("sessions").stderr


def test_a_backup_carries_the_file(synced, tmp_path):
    history = synced(house_trace(1))
    (history.folder / "prices.toml").write_text(HOUSE)
    history.backup(tmp_path / "backup")
    with History(tmp_path / "new") as restored:
        restored.import_archive(tmp_path / "backup")
        assert column(restored, COSTS) == [LISTED, OWN]
    (history.folder / "prices.toml").unlink()
    history.backup(tmp_path / "backup")
    assert not (tmp_path / "backup" / "prices.toml").exists()


def test_calls_that_name_no_model_are_priced_as_usage_names_them(tmp_path):
    (tmp_path / "prices.toml").write_text('[[price]]\nmodel = "unknown"\ninput = 2\noutput = 1\n')
    cost = read_own_prices(tmp_path).cost(None, None, Usage(1_000_000, 0), Billing(), UNPRICED)
    assert cost.usd == pytest.approx(2)
