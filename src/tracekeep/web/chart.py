"""Usage as the columns of a chart."""

from datetime import date, timedelta
from typing import NamedTuple

from msgspec import Struct

from tracekeep.api import PERIODS, UsageRow
from tracekeep.when import period_start

_COLUMNS = 60
_DAY = timedelta(1)


class Column(Struct):
    first: date
    last: date
    calls: int = 0
    input: int = 0
    output: int = 0
    cost_usd: float | None = None
    unpriced_calls: int = 0
    lower_bound_calls: int = 0

    def add(self, row: UsageRow) -> None:
        self.calls += row.calls
        self.input += row.input
        self.output += row.output
        self.unpriced_calls += row.unpriced_calls
        self.lower_bound_calls += row.lower_bound_calls
        if row.cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0) + row.cost_usd


class Chart(NamedTuple):
    by: str
    # The latest periods, idle ones too.
    columns: list[Column]
    # Whether they reach back to the first day.
    complete: bool


def chart_of(rows: list[UsageRow], by: str | None) -> Chart:
    """Summed from days, which saves a query. With no unit, the finest in which everything fits."""
    days = {date.fromisoformat(r.key): r for r in rows if r.key and "1970" <= r.key < "9999"}
    if not days:
        return Chart(by or "day", [], True)
    for unit in [by] if by else PERIODS:
        columns = _latest_columns(unit, min(days), max(days))
        if complete := min(columns) <= min(days):
            break
    for day, row in days.items():
        if column := columns.get(period_start(unit, day)):
            column.add(row)
    return Chart(unit, list(reversed(columns.values())), complete)


def _latest_columns(unit: str, earliest: date, latest: date) -> dict[date, Column]:
    """By their first day, the latest first."""
    length = timedelta({"day": 1, "week": 7, "month": 31}[unit])
    last = period_start(unit, period_start(unit, latest) + length) - _DAY
    columns: dict[date, Column] = {}
    while last >= earliest and len(columns) < _COLUMNS:
        first = period_start(unit, last)
        columns[first], last = Column(first, last), first - _DAY
    return columns
