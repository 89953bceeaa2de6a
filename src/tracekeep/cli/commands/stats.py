"""`stats`."""

from collections.abc import Sequence
from typing import Any

import click

from tracekeep import wording
from tracekeep.api import ORDERS, Filters, Stats, Tally
from tracekeep.cli import phrases
from tracekeep.cli.fresh import fresh_history, say_nothing_matches
from tracekeep.cli.hazards import print_risk, print_waste
from tracekeep.cli.history import filter_options, limit_option
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import print_json, print_table
from tracekeep.figures import cost, count, duration


@click.command("stats")
@click.option(
    "--sort",
    type=click.Choice(list(ORDERS), case_sensitive=False),
    default="count",
    help="What puts a tool, program or file first. Default: count.",
)
@filter_options(Filters)
@limit_option(10, "rows in each table")
@json_option
@data_option
def stats_command(as_json: bool, **options: Any) -> None:
    """Count tools, programs, edits, interruptions, waste and risk.

    `--sort failures` shows what fails most, and `--sort time` what takes longest.
    """
    kept = fresh_history(may_sync=not as_json)
    stats = kept.stats(**options)
    if as_json:
        print_json(stats)
        return
    if not stats.loops and not stats.tool_calls:
        say_nothing_matches("Nothing matches.", kept, options)
        return
    refused = f" ({stats.refused:,} refused)" if stats.refused else ""
    cycles = f" and {count(stats.cycles, 'decision cycle')}" if stats.cycles else ""
    click.echo(
        f"{count(stats.loops, 'Loop')} in {count(stats.sessions, 'Session')}{cycles}: "
        f"{stats.completed:,} completed, {stats.interrupted:,} interrupted, "
        f"{stats.failed:,} failed{_without_outcome(stats)}\n"
        f"{count(stats.tool_calls, 'tool call')}{refused}, "
        f"{count(stats.steering, 'steering message')}, {count(stats.compactions, 'compaction')}"
    )
    _print_tallies("Tool", stats.tools)
    _print_tallies("Program", stats.programs)
    rows = [[f"{f.count:,}", f.failed, phrases.short_path(f.name)] for f in stats.files]
    _print(["Edits", "Failed", "File"], rows, right=(0, 1), paths=(2,))
    _print_loops(stats)
    print_waste(stats.waste)
    print_risk(stats.risk)


def _without_outcome(stats: Stats) -> str:
    if not (rest := stats.answered + stats.unanswered):
        return ""
    return f", {rest:,} with no stated outcome ({stats.answered:,} of them answered)"


def _print_tallies(title: str, tallies: list[Tally]) -> None:
    rows = []
    for each in tallies:
        failed = "" if each.failed is None else f"{each.failed:,}"
        rate = "" if each.failure_rate is None else f"{each.failure_rate:.1%}"
        times = duration(each.mean_ms), duration(each.total_ms)
        rows.append([each.name or "(no name)", f"{each.count:,}", failed, rate, *times])
    _print([title, "Calls", "Failed", "Rate", "Mean time", "All time"], rows, right=range(1, 6))


def _print_loops(stats: Stats) -> None:
    rows = []
    for each in stats.costliest_loops:
        spent = cost(each.cost_usd, each.unpriced_calls + each.lower_bound_calls)
        began = wording.local_time(each.started_at)
        rows.append([spent, f"{each.calls:,}", each.loop, each.short_id, began, each.request])
    _print(["Cost", "Calls", "Loop", "Session", "Began", "Request"], rows, right=range(3))


def _print(headers: list[str], rows: Sequence[Sequence[object]], **layout: Any) -> None:
    if rows:
        click.echo()
        print_table(headers, rows, **layout)
