"""`tracekeep verify`."""

import sys
from itertools import groupby
from typing import TYPE_CHECKING

import click

from tracekeep.cli.ledger_options import (
    checkpoint_option,
    chosen_trust,
    counted,
    key_option,
    trust_options,
    utc_text,
)
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import inert, print_json

if TYPE_CHECKING:
    from tracekeep.ledger import Report


@click.command("verify")
@click.argument("file", type=click.Path(exists=True, allow_dash=True))
@key_option(required=True)
@checkpoint_option("An earlier checkpoint; the log must only have grown since. May be repeated.")
@click.option(
    "--agent-key",
    "agent_keys",
    multiple=True,
    metavar="KEY",
    help="The agent's verifier key; it must have signed every record. May be repeated.",
)
@trust_options
@json_option
@data_option
def verify_command(
    file: str,
    keys: tuple[str, ...],
    checkpoints: tuple[str, ...],
    agent_keys: tuple[str, ...],
    as_json: bool,
) -> None:
    """Check a proof or a public folder, offline and with no data folder."""
    from tracekeep.ledger import VerificationError, verify

    proof = sys.stdin.buffer if file == "-" else file
    try:
        report = verify(
            proof, keys, checkpoint=checkpoints, agent_key=agent_keys, trust=chosen_trust()
        )
    except VerificationError as error:
        report = error.report
    if as_json:
        print_json(report)
    elif report.ok:
        _print_success(report)
    else:
        unverifiable = all(fault.kind == "unverifiable" for fault in report.faults)
        click.secho("Cannot be verified" if unverifiable else "FAILED", fg="red", bold=True)
        for fault in report.faults:
            click.echo(f"  {_one_line(str(fault))}")
    if not report.ok:
        raise click.exceptions.Exit(1)


def _print_success(report: "Report") -> None:
    click.secho(_one_line(f"Verified: {report.scope}"), fg="green", bold=True)
    records = f"{report.records:,} ({report.erased:,} erased, {report.withheld:,} withheld)"
    content = (
        f"{report.content:,} enclosed, {report.content_erased:,} erased, "
        f"{report.content_withheld:,} withheld"
    )
    rows = {
        "Agent": f"{report.agent_id} ({report.agent_name})",
        "Checkpoint": f"{counted(report.tree_size, 'record')}, signed by {report.key}",
        "Records": records,
        "Content": content,
        "Complete": f"{'yes' if report.complete else 'not provably'}: {report.completeness}",
        "Level": report.level,
        "Only history": report.only_history_at
        and f"no other was witnessed by {utc_text(report.only_history_at)}",
        "Only grew": " and ".join(f"since size {size:,}" for size in report.grew_from),
        "Agent signed": counted(report.agent_signed, "record") if report.agent_signed else "",
    }
    for name, value in rows.items():
        if value:
            click.echo(f"  {name:<13}{_one_line(value)}")
    _print_anchors(report)
    click.secho("Not checked", bold=True)
    for item in report.not_checked:
        click.echo(f"  {_one_line(item)}")


def _print_anchors(report: "Report") -> None:
    if report.anchors:
        click.secho("Anchors", bold=True)
    for level, group in groupby(report.anchors, lambda anchor: anchor.level):
        anchors = list(group)
        for anchor in anchors if len(anchors) <= 4 else (anchors[0], anchors[-1]):
            held = f"first {counted(anchor.size, 'record')} by {utc_text(anchor.time)}"
            click.echo(f"  {level:<13}{held}: {_one_line(anchor.by)}")
        if len(anchors) > 4:
            click.echo(f"  {level:<13}{len(anchors) - 2:,} more between these; --json has them")


def _one_line(text: str) -> str:
    """A proof's own words must not be able to add lines to the verdict on it."""
    return inert(text).replace("\n", "\\n")
