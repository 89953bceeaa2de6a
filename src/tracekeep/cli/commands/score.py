"""`tracekeep score`."""

from collections import Counter
from typing import TYPE_CHECKING

import click

import tracekeep.ledger
from tracekeep.cli.ledger_options import (
    PathOrUrl,
    chosen_ledger,
    key_option,
    ledger_options,
    partial_option,
    require_key,
)
from tracekeep.cli.options import given_folder, json_option
from tracekeep.cli.output import print_json, print_table
from tracekeep.cli.phrases import count
from tracekeep.control_codes import one_line
from tracekeep.ledger.records.origins import in_words

if TYPE_CHECKING:
    from tracekeep.ledger.scoring.model import AsShown, Forecasts

_FEW = 10


@click.command("score")
@click.argument("agent", required=False)
@click.option(
    "--proof",
    type=PathOrUrl(exists=True),
    help="Score this proof of a whole Trace, public folder or URL, with no ledger.",
)
@key_option
@partial_option
@click.option("--all", "every", is_flag=True, help=f"List every point lost, not the first {_FEW}.")
@json_option
@ledger_options
def score_command(
    agent: str | None,
    proof: str | None,
    keys: tuple[str, ...],
    partial: bool,
    every: bool,
    as_json: bool,
) -> None:
    """Score how an agent decides, and how well it forecasts.

    The score is open and deterministic: anyone with a proof of the Trace gets the same. If
    anything is withheld or erased, the figures are the worst that it could make them.
    """
    if (keys or partial) and not proof:
        raise click.UsageError(f"{'--key' if keys else '--partial'} goes with --proof")
    subject = "Agent"
    if proof:
        require_key(keys)
        report, result = tracekeep.ledger.score_proof(
            proof, keys, agent=agent, partial=partial, data=given_folder()
        )
        subject = "From a partial proof: agent" if report.partial else subject
    elif agent:
        result = chosen_ledger().score(agent)
    else:
        raise click.UsageError("name an AGENT, or give --proof")
    if as_json:
        return print_json(result)
    click.echo(one_line(f"{subject} {agent or result.agent_id}, {count(result.records, 'record')}"))
    if result.origins:
        click.echo(f"Origins, as the records state them: {in_words(result.origins)}")
    _print_process(result)
    _print_forecasts(result.forecasts, result.as_shown)
    return _print_details(result, None if every else _FEW)


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _print_process(result: "tracekeep.ledger.Score") -> None:
    from tracekeep.ledger.scoring.model import POINTS

    if result.process is None:
        why = "no Acting is shown" if result.as_shown else "no cycle has an Acting"
        return _heading(f"Process: not scored, because {why}")
    points = f"{result.process:.1f} of 100{' at worst' if result.as_shown else ''}"
    _heading(f"Process: {points} (tracekeep score, version {result.version})")
    cycles = result.scored_cycles
    rows = [(check, POINTS[check], f"{n:,} of {cycles:,}") for check, n in result.passed.items()]
    print_table(("check", "points", "cycles that pass"), rows)
    if result.unscored_cycles:
        click.echo(f"Not scored, for want of an Acting: {count(result.unscored_cycles, 'cycle')}")
    if result.as_shown:
        click.echo(f"From what is shown alone: {result.as_shown.process:.1f}")
    return None


def _print_forecasts(forecasts: "Forecasts", shown: "AsShown | None") -> None:
    if forecasts.unresolved_share is None:
        _heading("Forecasts: none shown, but evidence is missing" if shown else "Forecasts: none")
    else:
        _heading(
            f"Forecasts: {forecasts.stated:,} stated, {forecasts.resolved:,} resolved, "
            f"{len(forecasts.unresolved):,} never resolved ({forecasts.unresolved_share:.1%})"
        )
    if forecasts.brier is not None:
        bound = " at worst" if shown else ""
        click.echo(f"Brier score {forecasts.brier:.4f}, log loss {forecasts.log_loss:.4f}{bound}")
        if forecasts.unresolved:
            worst = forecasts.brier_if_unresolved_lost
            click.echo(f"If every unresolved forecast was lost: Brier score {worst:.4f}")
        if shown and shown.brier is not None:
            click.echo(f"From what is shown alone: {shown.brier:.4f} and {shown.log_loss:.4f}")
    if forecasts.reliability:
        rows = [
            (f"{b.low} to {b.high}", b.forecasts, f"{b.mean_probability:.2f}", f"{b.happened:.2f}")
            for b in forecasts.reliability
        ]
        print_table(("probability", "forecasts", "mean stated", "happened"), rows)
    left_out = {
        "replaced by a later forecast": forecasts.superseded,
        "logged after the outcome": forecasts.late,
        "unreadable as a forecast or outcome": forecasts.unreadable,
        "at odds with the outcome first reported": forecasts.conflicting_outcomes,
    }
    for why, records in left_out.items():
        if records:
            click.echo(f"Left out, {why}: {count(len(records), 'record')} ({_ids(records, 3)})")


def _print_details(result: "tracekeep.ledger.Score", limit: int | None) -> None:
    losses = [
        f"{cycle.session_id}: -{loss.points}, {loss.reason} ({_ids(loss.records, limit)})"
        + (f"; evidence is missing from {_ids(loss.missing, limit)}" if loss.missing else "")
        for cycle in result.cycles
        for loss in cycle.losses
    ]
    states = Counter(gap.state for gap in result.missing)
    gaps = [
        f"{gap.record_id[:8]} {gap.field or 'the record'}: {gap.state}" for gap in result.missing
    ]
    summary = ", ".join(f"{number:,} {state}" for state, number in states.items())
    for title, lines in (("Points lost", losses), (f"Missing evidence: {summary}", gaps)):
        if lines:
            _heading(title)
        for line in lines[:limit]:
            click.echo("  " + one_line(line))
        if limit and len(lines) > limit:
            click.echo(f"  and {len(lines) - limit:,} more; --all lists them")


def _ids(records: list[str], limit: int | None) -> str:
    shown = [record_id[:8] for record_id in records[:limit]]
    return ", ".join([*shown, "…"] if len(shown) < len(records) else shown)
