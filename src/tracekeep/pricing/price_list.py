"""Reading a model's rates from genai-prices, which is slow to import."""

import re
from datetime import UTC, datetime, time

from genai_prices import types

from tracekeep.model.facts import Billing
from tracekeep.pricing.names import Listed, find, is_free
from tracekeep.pricing.rates import FREE, Rates, Tier, at_least, special_terms

_QUARTER_HOUR_MS = 900_000
_DAY_MS = 86_400_000
# Multiples of the ordinary rates that makers have published, and that the list has no variant for.
_PUBLISHED = {
    ("claude-opus-4-6", "fast"): 6,
    ("claude-opus-4-7", "fast"): 6,
    ("gemini-3.7-flash", "priority"): 1.8,
    ("gemini-3.8-flash", "priority"): 1.8,
    # Before their ordinary prices changed.
    **{(f"gpt-5.6-{size}", "priority"): 2 for size in ("sol", "terra", "luna")},
}
_worked_out: dict[str, list[Tier]] = {}


def look_up(model: str, billing: Billing, moment: int) -> tuple[Rates, int | None]:
    """The rates, and the length of the periods within which they cannot change, if they ever do."""
    if is_free(model, billing.provider):
        return FREE, None
    if (listed := find(model, billing.provider)) is None:
        return Rates([]), None
    terms = special_terms(billing) | ({"fast"} if listed.is_fast else set())
    info = listed.model
    terms -= {re.split("[-:]", info.id)[-1]}  # An entry such as `x-fast` is for those terms.
    changes = [each.constraint for each in info.prices] if isinstance(info.prices, list) else []
    changes += [each.constraint for each in info.price_variants or () if terms]
    by_date = all(isinstance(each, types.StartDateConstraint | None) for each in changes)
    period_ms = None if not any(changes) else _DAY_MS if by_date else _QUARTER_HOUR_MS
    return _rates(listed, terms, datetime.fromtimestamp(moment // 1000, UTC)), period_ms


def _rates(listed: Listed, terms: set[str], at: datetime) -> Rates:
    info = listed.model
    ordinary = info.get_prices(at)
    if listed.provider == "openai" and "fast" in terms:  # Its two names for one tier.
        terms = terms - {"priority"}
    variants = [each for each in info.price_variants or () if set(each.when.values()) <= terms]
    if variants:
        context = {key: word for each in variants for key, word in each.when.items()}
        at = _first_listed(variants, at)
        if info.get_prices(at) == ordinary:
            return at_least(_tiers(info.get_prices(at, context)), terms - set(context.values()))
    if len(terms) == 1 and (factor := _PUBLISHED.get((info.id, min(terms)))):
        return Rates(_tiers(ordinary), factor)
    return at_least(_tiers(ordinary), terms)


def _first_listed(variants: list[types.PriceVariant], at: datetime) -> datetime:
    """That time, or the later one from which the list has the variant.

    The list dates a variant from the day on which it was first checked, not first offered.
    """
    starts = [
        datetime.combine(each.constraint.start_date, time(), UTC)
        if isinstance(each.constraint, types.StartDateConstraint)
        else at
        for each in variants
    ]
    return max(at, min(starts))


def _tiers(price: types.ModelPrice) -> list[Tier]:
    """The rates of each tier, highest first."""
    if (key := repr(price)) not in _worked_out:
        tiered = [rate for rate in vars(price).values() if isinstance(rate, types.TieredPrices)]
        starts = {0, *(each.start for rate in tiered for each in rate.tiers)}
        _worked_out[key] = [_tier(price, above) for above in sorted(starts, reverse=True)]
    return _worked_out[key]


def _tier(price: types.ModelPrice, above: int) -> Tier:
    """Each rate is the library's own price for one more."""
    base = price.calc_price(types.Usage(input_tokens=above + 1))["total_price"]

    def more(input_tokens: int, *units: str) -> float:
        bigger = types.Usage(input_tokens=above + 1 + input_tokens, **dict.fromkeys(units, 1))
        return float(price.calc_price(bigger)["total_price"] - base)

    return Tier(
        above,
        request=float(price.calc_price(types.Usage(input_tokens=0))["total_price"]),
        input=more(1),
        cached=more(1, "cache_read_tokens"),
        cache_write=more(1, "cache_write_tokens"),
        cache_write_1h=more(1, "cache_write_tokens", "cache_write_1h_tokens"),
        output=more(0, "output_tokens"),
        reasoning=more(0, "output_tokens", "output_reasoning_tokens"),
        web_search=more(0, "web_searches") or None,
    )
