"""What a model call cost, by genai-prices.

Importing that library and asking it about each call would take longer than the rest of a sync. So
each model's rates are read from it once, and kept in the index until the library changes.
"""

import os
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import TYPE_CHECKING

import apsw
import msgspec
from msgspec import Struct

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_QUARTER_HOUR_MS = 900_000
_DAY_MS = 86_400_000


class _Tier(Struct, array_like=True):
    """Dollars a token, for requests with more input than `above`."""

    above: int
    request: float
    input: float
    cached: float
    cache_write: float
    cache_write_1h: float
    output: float


class _Schedule(Struct):
    known: bool
    # The length of the periods within which the price cannot change; 0 if it never does.
    period_ms: int = 0
    periods: dict[int, list[_Tier]] = {}


def price_table() -> str:
    """Changes whenever the library is installed again."""
    spec = find_spec("genai_prices")
    stat = os.stat(spec.origin or "") if spec else None
    return f"{stat.st_size} {stat.st_mtime_ns}" if stat else ""


class Prices:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        self._schedules = {
            model: msgspec.msgpack.decode(data, type=_Schedule)
            for model, data in db.execute("SELECT model, schedule FROM _prices")
        }
        self._changed: set[str] = set()
        self._tiers: dict[int, list[_Tier]] = {}

    def cost(
        self,
        at: int | None,
        model: str | None,
        input: int,
        output: int,
        cached: int | None,
        cache_write: int | None,
        cache_write_1h: int | None,
    ) -> float | None:
        """Dollars; None if the model has no known price."""
        if model is None:
            return None
        schedule = self._schedules.get(model) or self._learn(model)
        if not schedule.known:
            return None
        # A call with no time is priced as of the latest change of price.
        moment = 4_000_000_000_000 if at is None else at
        period = moment // schedule.period_ms if schedule.period_ms else 0
        for tier in schedule.periods.get(period) or self._learn_period(model, period, moment):
            if input > tier.above:
                break
        read, written = cached or 0, cache_write or 0
        for_an_hour = min(cache_write_1h or 0, written)
        return (
            tier.request
            + (input - read - written) * tier.input
            + read * tier.cached
            + (written - for_an_hour) * tier.cache_write
            + for_an_hour * tier.cache_write_1h
            + output * tier.output
        )

    def save(self) -> None:
        self._db.executemany(
            "INSERT OR REPLACE INTO _prices VALUES (?, ?)",
            [(model, msgspec.msgpack.encode(self._schedules[model])) for model in self._changed],
        )
        self._changed.clear()

    def _learn(self, model: str) -> _Schedule:
        info = _model_info(model)
        schedule = self._schedules[model] = _Schedule(info is not None)
        if info is not None and isinstance(info.prices, list):
            from genai_prices.types import StartDateConstraint

            by_date = all(
                isinstance(price.constraint, StartDateConstraint | None) for price in info.prices
            )
            schedule.period_ms = _DAY_MS if by_date else _QUARTER_HOUR_MS
        self._changed.add(model)
        return schedule

    def _learn_period(self, model: str, period: int, moment: int) -> list[_Tier]:
        info = _model_info(model)
        assert info is not None
        price = info.get_prices(datetime.fromtimestamp(moment // 1000, UTC))
        if id(price) not in self._tiers:
            self._tiers[id(price)] = _tiers(price)
        self._schedules[model].periods[period] = self._tiers[id(price)]
        self._changed.add(model)
        return self._tiers[id(price)]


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
    from genai_prices.types import TieredPrices, Usage

    tiered = [rate for rate in vars(price).values() if isinstance(rate, TieredPrices)]
    tiers = []
    for above in sorted({0, *(tier.start for rate in tiered for tier in rate.tiers)}, reverse=True):

        def more(size: int = above + 1, **tokens: int) -> float:
            bigger = Usage(input_tokens=size + ("output_tokens" not in tokens), **tokens)
            totals = [
                price.calc_price(each)["total_price"] for each in (bigger, Usage(input_tokens=size))
            ]
            return float(totals[0] - totals[1])

        tiers.append(
            _Tier(
                above,
                float(price.calc_price(Usage(input_tokens=0))["total_price"]),
                more(),
                more(cache_read_tokens=1),
                more(cache_write_tokens=1),
                more(cache_write_tokens=1, cache_write_1h_tokens=1),
                more(output_tokens=1),
            )
        )
    return tiers
