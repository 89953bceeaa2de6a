"""Keeping the index's costs true to the price list and to the user's own prices."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import apsw
from msgspec.structs import astuple, replace

from tracekeep.errors import InvalidInputError
from tracekeep.index.pricing.own import OwnPrices, read_own_prices
from tracekeep.model.facts import Billing, ModelCall, Usage
from tracekeep.pricing.prices import Prices, StoredRates, price_version
from tracekeep.pricing.rates import Cost

_Row = tuple[Any, ...]

# A row of `_model_calls` holds a call's own fields, its usage, its billing and its cost.
_USAGE = ModelCall.__struct_fields__.index("usage")
_BILLING = _USAGE + len(Usage.__struct_fields__)
_COST = _BILLING + len(Billing.__struct_fields__)
CALL_COLUMNS = _COST + len(Cost._fields)
KEEP_RATES = "INSERT OR IGNORE INTO _prices VALUES (?, ?)"
_PAGE = "SELECT * FROM _model_calls WHERE call_id > ? ORDER BY call_id LIMIT 5000"
_OF_SESSION = "SELECT * FROM _model_calls WHERE session_id = ?"
_RECOUNT = """UPDATE _model_calls SET (input, output, cached, cache_write, cache_write_1h,
    reasoning, undercounted, cost_usd, lower_bound) = (?, ?, ?, ?, ?, ?, ?, ?, ?)
WHERE call_id = ?"""


def call_row(call: ModelCall, prices: Prices) -> _Row:
    cost = prices.cost(call.occurred_at, call.model, call.usage, call.billing)
    return *astuple(call)[:_USAGE], *astuple(call.usage), *astuple(call.billing), *cost


def _call(row: _Row) -> tuple[int | None, str | None, Usage, Billing]:
    at, model = row[_USAGE - 2 : _USAGE]
    return at, model, Usage(*row[_USAGE:_BILLING]), Billing(*row[_BILLING:_COST])


def usable_prices(folder: Path) -> OwnPrices:
    """A fault in the file must not stop a sync. Whoever asked for the sync reports it."""
    try:
        return read_own_prices(folder)
    except InvalidInputError:
        return OwnPrices([])


class StoredCosts:
    """The caller holds the transaction, and sums the changed calls again."""

    def __init__(self, db: apsw.Connection, folder: Path) -> None:
        self._db, self._own = db, usable_prices(folder)

    def at_own_prices(self, rows: list[_Row]) -> list[_Row]:
        """Rows that were made at list prices."""
        if not self._own.entries:
            return rows
        cost = self._own.cost
        return [(*row[:_COST], *cost(*_call(row), Cost(*row[_COST:]))) for row in rows]

    def recount(self, session_id: int, usage: Usage, may_be_more: bool) -> None:
        """Give the Session's one call these tokens, and their cost."""
        db = self._db
        for row in db.execute(_OF_SESSION, (session_id,)).fetchall():
            at, model, _, billing = _call(row)
            call = at, model, usage, replace(billing, lower_bound=may_be_more)
            prices = Prices(self._known_rates())
            cost = self._own.cost(*call, prices.cost(*call))
            db.execute(_RECOUNT, (*astuple(usage), may_be_more, *cost, row[0]))
            db.executemany(KEEP_RATES, prices.take_new_rates())

    def _known_rates(self) -> list[StoredRates]:
        return list(map(StoredRates._make, self._db.execute("SELECT model, schedule FROM _prices")))

    def update(self) -> list[StoredRates]:
        """Price all calls anew if any price has changed. Return the rates that the index keeps."""
        db, version, own = self._db, price_version(), self._own.digest()
        priced_by = db.execute("SELECT price_version, own_prices FROM _progress").get
        if priced_by[0] != version:
            db.execute("DELETE FROM _prices")
        known = self._known_rates()
        if priced_by == (version, own):
            return known
        prices = Prices(known)
        change = "UPDATE _model_calls SET cost_usd = ?, lower_bound = ? WHERE call_id = ?"
        rows = db.execute(_PAGE, (-1,)).fetchall()
        while rows:
            db.executemany(change, self._changes(rows, prices))
            rows = db.execute(_PAGE, (rows[-1][0],)).fetchall()
        new = prices.take_new_rates()
        db.executemany(KEEP_RATES, new)
        db.execute("UPDATE _progress SET price_version = ?, own_prices = ?", (version, own))
        return known + new

    def _changes(self, rows: list[_Row], prices: Prices) -> Iterator[_Row]:
        for row in rows:
            call = _call(row)
            cost = self._own.cost(*call, prices.cost(*call))
            if cost != row[_COST:CALL_COLUMNS]:
                yield *cost, row[0]
