"""What a model call cost at list prices.

Importing genai-prices and asking it about each call would take longer than the rest of a sync. So
each model's rates are read from it once, and kept in the index until another version is
installed. Only a model, terms or a date that the index has not seen import the library.
"""

from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from tracekeep.model.facts import Billing, Usage
from tracekeep.pricing.rates import UNPRICED, Cost, Rates

_FOREVER_MS = 2**62
# A call with no time is priced as of the latest change of price.
FAR_FUTURE = 4_000_000_000_000


class _Schedule(Struct, array_like=True):
    """A model's rates for the `period`th span of `period_ms`, within which they cannot change."""

    terms: int
    period_ms: int
    period: int
    rates: Rates


class StoredRates(NamedTuple):
    """A row of `_prices`."""

    model: str
    encoded: bytes


_decode_schedule = msgspec.msgpack.Decoder(_Schedule).decode


def price_version() -> str:
    from importlib.metadata import version  # Slow to import, and only a sync needs it.

    return version("genai-prices")


def listed_name(model: str) -> str | None:
    """What the price list calls the model, if it has it."""
    from tracekeep.pricing.names import find

    listed = find(model, None)
    return None if listed is None else listed.model.id


@lru_cache(256)
def _terms(provider: str | None, speed: str | None, service_tier: str | None) -> int:
    """A hash, so that these words leave the index with the last call that has them."""
    return xxh3_64_intdigest(ascii((provider, speed, service_tier)).encode())


class Prices:
    def __init__(self, known: list[StoredRates]) -> None:
        self._period_ms: dict[tuple[str, int], int] = {}
        self._rates: dict[tuple[str, int, int], Rates] = {}
        self._new: list[StoredRates] = []
        for model, encoded in known:
            self._add(model, _decode_schedule(encoded))

    def cost(self, at: int | None, model: str | None, usage: Usage, billing: Billing) -> Cost:
        if billing.charged_usd is not None:
            return Cost(billing.charged_usd)
        if model is None:
            return UNPRICED
        moment = FAR_FUTURE if at is None else at
        terms = _terms(billing.provider, billing.speed, billing.service_tier)
        period = moment // self._period_ms.get((model, terms), _FOREVER_MS)
        rates = self._rates.get((model, terms, period))
        if rates is None:
            from tracekeep.pricing.price_list import look_up

            rates, period_ms = look_up(model, billing, moment)
            period_ms = period_ms or _FOREVER_MS
            schedule = _Schedule(terms, period_ms, moment // period_ms, rates)
            self._new.append(StoredRates(model, msgspec.msgpack.encode(schedule)))
            self._add(model, schedule)
        return (rates.in_region(billing.region) if billing.region else rates).cost(usage, billing)

    def take_new_rates(self) -> list[StoredRates]:
        """The rates that were looked up since the last call, for the index to keep."""
        new, self._new = self._new, []
        return new

    def _add(self, model: str, schedule: _Schedule) -> None:
        self._period_ms[model, schedule.terms] = schedule.period_ms
        self._rates[model, schedule.terms, schedule.period] = schedule.rates
