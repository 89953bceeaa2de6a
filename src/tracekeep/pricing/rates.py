"""The arithmetic of a call's cost, whoever gave the rates."""

from typing import NamedTuple

from msgspec import Struct

from tracekeep.model.facts import Billing, Usage

_ORDINARY = frozenset(("", "auto", "default", "normal", "on_demand", "standard"))
# Anthropic, OpenAI and Google charge half for these, or more for cached input.
_DISCOUNTED = frozenset(("batch", "flex"))
# Anthropic's surcharge on all tokens of a request that must stay in a region. The list has none.
_REGION_FACTORS = {"us": 1.1}


class Cost(NamedTuple):
    # None if there is no known price.
    usd: float | None
    # Whether the provider may have billed more.
    lower_bound: bool = False


UNPRICED = Cost(None)


class Tier(Struct, array_like=True):
    """Dollars each, for requests with more input than `above`."""

    above: int
    request: float
    input: float
    cached: float
    cache_write: float
    cache_write_1h: float
    output: float
    reasoning: float
    web_search: float | None


class Rates(Struct, array_like=True):
    # Highest first. Empty if there is no known price.
    tiers: list[Tier]
    # What tokens cost, as a multiple of the tiers' rates.
    factor: float = 1
    lower_bound: bool = False

    def in_region(self, region: str) -> "Rates":
        factor = _REGION_FACTORS.get(region)
        return Rates(self.tiers, self.factor * (factor or 1), self.lower_bound or factor is None)

    def cost(self, usage: Usage, billing: Billing) -> Cost:
        if not self.tiers:
            return UNPRICED
        for tier in self.tiers:
            if usage.input > tier.above:
                break
        is_low = self.lower_bound
        if billing.is_total and tier.above:  # Some of the requests may have been long, or none.
            tier, is_low = self.tiers[-1], True
        read, written = usage.cached or 0, usage.cache_write or 0
        for_an_hour = min(usage.cache_write_1h or 0, written)
        reasoning = min(usage.reasoning or 0, usage.output)
        usd = tier.request + self.factor * (
            (usage.input - read - written) * tier.input
            + read * tier.cached
            + (written - for_an_hour) * tier.cache_write
            + for_an_hour * tier.cache_write_1h
            + (usage.output - reasoning) * tier.output
            + reasoning * tier.reasoning
        )
        if billing.web_searches:
            usd += billing.web_searches * (tier.web_search or 0)
            is_low |= tier.web_search is None
        return Cost(usd, is_low or (billing.lower_bound and bool(tier.input or tier.output)))


FREE = Rates([Tier(0, 0, 0, 0, 0, 0, 0, 0, 0)])


def special_terms(billing: Billing) -> set[str]:
    """The call's speed and service tier, unless they are the ordinary ones."""
    return {(word or "").lower() for word in (billing.speed, billing.service_tier)} - _ORDINARY


def at_least(tiers: list[Tier], unpriced_terms: set[str]) -> Rates:
    """The least that a call can cost on terms for which the tiers were not made."""
    return Rates(tiers, 0.5 if unpriced_terms & _DISCOUNTED else 1, bool(unpriced_terms))
