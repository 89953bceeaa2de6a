"""What a model call cost, by genai-prices.

Importing that library and asking it about each call would take longer than the rest of a sync. So
each model's rates are read from it once, and kept in the index until another version is
installed. Only a model or a date that the index has not seen imports the library.
"""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from msgspec import Struct

from tracekeep.model.facts import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_QUARTER_HOUR_MS = 900_000
_DAY_MS = 86_400_000
_FOREVER_MS = 2**62
# A call with no time is priced as of the latest change of price.
_FAR_FUTURE = 4_000_000_000_000


class _Tier(Struct, array_like=True):
    """Dollars a token, for requests with more input than `above`."""

    above: int
    request: float
    input: float
    cached: float
    cache_write: float
    cache_write_1h: float
    output: float


class _Rates(Struct, array_like=True):
    """A model's price for the `period`th span of `period_ms`, within which it cannot change."""

    period_ms: int
    period: int
    # Highest first. Empty if the model has no known price.
    tiers: list[_Tier]


class StoredRates(NamedTuple):
    """A row of `_prices`."""

    model: str
    encoded: bytes


_decode_rates = msgspec.msgpack.Decoder(_Rates).decode
# By the id of the library's price, which is held so that its id stays its own.
_worked_out: "dict[int, tuple[ModelPrice, list[_Tier]]]" = {}


def price_version() -> str:
    from importlib.metadata import version  # Slow to import, and only a sync needs it.

    return version("genai-prices")


class Prices:
    def __init__(self, known: list[StoredRates]) -> None:
        self._period_ms: dict[str, int] = {}
        self._tiers: dict[tuple[str, int], list[_Tier]] = {}
        self._new: list[StoredRates] = []
        for model, encoded in known:
            self._add(model, _decode_rates(encoded))

    def cost(self, at: int | None, model: str | None, usage: Usage) -> float | None:
        """Dollars; None if the model has no known price."""
        if model is None:
            return None
        moment = _FAR_FUTURE if at is None else at
        tiers = self._tiers.get((model, moment // self._period_ms.get(model, _FOREVER_MS)))
        if tiers is None:
            rates = _look_up(model, moment)
            self._new.append(StoredRates(model, msgspec.msgpack.encode(rates)))
            tiers = self._add(model, rates)
        if not tiers:
            return None
        for tier in tiers:
            if usage.input > tier.above:
                break
        read, written = usage.cached or 0, usage.cache_write or 0
        for_an_hour = min(usage.cache_write_1h or 0, written)
        return (
            tier.request
            + (usage.input - read - written) * tier.input
            + read * tier.cached
            + (written - for_an_hour) * tier.cache_write
            + for_an_hour * tier.cache_write_1h
            + usage.output * tier.output
        )

    def take_new_rates(self) -> list[StoredRates]:
        """The rates that were looked up since the last call, for the index to keep."""
        new, self._new = self._new, []
        return new

    def _add(self, model: str, rates: _Rates) -> list[_Tier]:
        self._period_ms[model], self._tiers[model, rates.period] = rates.period_ms, rates.tiers
        return rates.tiers


def _look_up(model: str, moment: int) -> _Rates:
    from genai_prices.types import StartDateConstraint

    if (info := _model_info(model)) is None:
        return _Rates(_FOREVER_MS, 0, [])
    period_ms = _FOREVER_MS
    if isinstance(info.prices, list):
        by_date = all(isinstance(p.constraint, StartDateConstraint | None) for p in info.prices)
        period_ms = _DAY_MS if by_date else _QUARTER_HOUR_MS
    price = info.get_prices(datetime.fromtimestamp(moment // 1000, UTC))
    if id(price) not in _worked_out:
        _worked_out[id(price)] = price, _tiers(price)
    return _Rates(period_ms, moment // period_ms, _worked_out[id(price)][1])


def listed_name(model: str) -> str | None:
    """What the price list calls the model, if it has it."""
    info = _model_info(model)
    return None if info is None else info.id


def _model_info(model: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    # Gateways and clouds put their own name first: `anthropic/claude-…`, `us.anthropic.claude-…`.
    for name in (model, model.rpartition("/")[2], model.rpartition("anthropic.")[2]):
        try:
            return get_snapshot().find_provider_model(name, None, None, None)[1]
        except LookupError:
            continue
    return None


def _tiers(price: "ModelPrice") -> list[_Tier]:
    """The rates of each tier, highest first: the library's own price for one more token."""
    from genai_prices import types

    def tier(above: int) -> _Tier:
        base = price.calc_price(types.Usage(input_tokens=above + 1))["total_price"]

        def more(*kinds: str) -> float:
            tokens = {f"{kind}_tokens": 1 for kind in kinds}
            bigger = types.Usage(input_tokens=above + (1 if "output" in kinds else 2), **tokens)
            return float(price.calc_price(bigger)["total_price"] - base)

        request = float(price.calc_price(types.Usage(input_tokens=0))["total_price"])
        cache = more("cache_read"), more("cache_write"), more("cache_write", "cache_write_1h")
        return _Tier(above, request, more(), *cache, more("output"))

    tiered = [rate for rate in vars(price).values() if isinstance(rate, types.TieredPrices)]
    starts = {0, *(each.start for rate in tiered for each in rate.tiers)}
    return [tier(above) for above in sorted(starts, reverse=True)]
