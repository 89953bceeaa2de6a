"""`usage`."""

from pathlib import Path
from typing import Any

import click

from tracekeep import figures, wording
from tracekeep.api import KEYS, UNKNOWN, ModelCall, ModelCalls, Usage, UsageFilters, UsageRow
from tracekeep.cli import fresh, phrases
from tracekeep.cli.fresh import say_nothing_matches
from tracekeep.cli.history import filter_options, limit_option
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import notice, print_json
from tracekeep.cli.table import is_narrow, print_table
from tracekeep.folder import PRICES_FILE

_COLUMNS = ["Input", "Cached", "Cache write", "Output", "Cost"]
_BAR_WIDTH = 10


@click.command("usage")
@click.option(
    "--by",
    type=click.Choice(list(KEYS), case_sensitive=False),
    default="day",
    metavar="KEY",
    help=f"Add up by {', '.join(KEYS)}. Default: day.",
)
@click.option(
    "--records",
    is_flag=False,
    flag_value="total",
    metavar="[ROW]",
    help="List the calls behind a row, or the total, with their Records.",
)
@filter_options(UsageFilters)
@limit_option(0, "rows")
@json_option
@data_option
def usage_command(by: str, records: str | None, as_json: bool, **filters: Any) -> None:
    """Add up tokens and what they cost.

    Costs are at list prices, or at your own from prices.toml in the data folder. One that ends in
    + is a lower bound. Days are local, and input includes what was cached.

    \b
      tracekeep usage --by project --since 30d
      tracekeep usage --records yesterday -n 10

    An entry of prices.toml gives dollars for a million tokens:

    \b
      [[price]]
      model = "house-model*"
      input = 3
      cached = 0.3
      output = 15
    """
    kept = fresh.fresh_history(may_sync=not as_json)
    found: Usage | ModelCalls
    if records is None:
        found = kept.usage(by, **filters)
    else:
        found = kept.model_calls(by, None if records.lower() == "total" else records, **filters)
    if as_json:
        print_json(found)
        return
    if not (found.rows if isinstance(found, Usage) else found.calls):
        say_nothing_matches("No model call matches.", kept, filters)
    elif isinstance(found, Usage):
        _print_usage(found)
        _say_what_is_lacking(found, kept.folder / PRICES_FILE)
    else:
        _print_calls(found)
    if not found.complete:
        notice("There are more rows; --limit 0 lists all.")


def _print_usage(usage: Usage) -> None:
    terminal = fresh.on_terminal()
    # With no price at all, the bars show tokens.
    sizes = [
        (row.cost_usd or 0) if usage.total.cost_usd else row.input + row.output
        for row in usage.rows
    ]
    most = max(sizes) or 1
    rows = [
        [_label(row, usage.by), *_figures(row), _bar(size / most) if terminal else ""]
        for row, size in zip(usage.rows, sizes, strict=True)
    ]
    headers = [usage.by.capitalize(), "Calls", *_COLUMNS, ""]
    lines = [headers, *rows, ["Total", *_figures(usage.total), ""]]
    about = {"session": "About", "project": "Folder"}.get(usage.by)
    if about:
        for line, note in zip(lines, [about, *map(_about, usage.rows), ""], strict=True):
            line.append(note)
            if is_narrow():  # Room for the note.
                del line[3:5]
    right, last = range(1, lines[0].index("Cost") + 1), len(lines[0]) - 1
    print_table(lines[0], lines[1:], right, paths=[last] if about == "Folder" else ())


def _say_what_is_lacking(usage: Usage, prices: Path) -> None:
    if usage.unpriced_models:
        names = ", ".join(name or "no model named" for name in usage.unpriced_models)
        calls = phrases.count(usage.total.unpriced_calls, "call")
        notice(f"The cost leaves out {calls} with no known price: {names}.")
        notice(f"You can give prices in {prices}; `{phrases.command('usage --help')}` shows how.")
    if low := usage.total.lower_bound_calls:
        notice(
            f"The cost of {phrases.count(low, 'call')} is a lower bound, since a count or a rate "
            "is not known. --records marks each with a +."
        )


def _about(row: UsageRow) -> str:
    return wording.about(row.session) if row.session else phrases.short_path(row.key or "")


def _label(row: UsageRow, by: str) -> str:
    if by == "project":
        return figures.last_parts(row.key) or row.key or UNKNOWN
    return row.session.short_id if row.session else row.key or UNKNOWN


def _figures(row: UsageRow) -> list[str]:
    cost = figures.cost(row.cost_usd, row.unpriced_calls + row.lower_bound_calls)
    return [f"{row.calls:,}", *_tokens(row), cost]


def _tokens(row: UsageRow | ModelCall) -> list[str]:
    counts = (row.input, row.cached, row.cache_write, row.output)
    spell = figures.rounded if fresh.on_terminal() else "{:,}".format
    return ["" if count is None else spell(count) for count in counts]


def _bar(share: float) -> str:
    whole, eighths = divmod(max(round(share * _BAR_WIDTH * 8), share > 0), 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()


def _print_calls(found: ModelCalls) -> None:
    lines: list[list[Any]] = [["Record", "Session", "Time", "Model", *_COLUMNS]]
    for call in found.calls:
        cost = "unpriced" if call.cost_usd is None else f"${call.cost_usd:,.4f}"
        cost += "+" if call.lower_bound else ""
        at = wording.local_time(call.occurred_at)
        lines.append([f"#{call.record_id}", call.short_id, at, call.model, *_tokens(call), cost])
    if is_narrow():
        lines = [line[:5] + line[7:] for line in lines]
    print_table(lines[0], lines[1:], right=range(4, len(lines[0])))
