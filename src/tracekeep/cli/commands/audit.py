"""`audit`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from tracekeep.cli import phrases
from tracekeep.cli.history import history
from tracekeep.cli.ledger_options import checkpoint_option, key_option
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import echo, print_result
from tracekeep.cli.phrases import count
from tracekeep.control_codes import one_line

if TYPE_CHECKING:
    from tracekeep.api import AuditReport, Finding

_MOST_NOTES = 20


@click.command("audit")
@click.option(
    "--accept",
    "names",
    multiple=True,
    metavar="ID",
    help="Accept a failure, by its id or its file. This is logged.",
)
@click.option("--accept-all", is_flag=True, help="Accept every failure.")
@key_option
@checkpoint_option("A checkpoint that you kept elsewhere; the log must only have grown since.")
@json_option
@data_option
def audit_command(
    names: tuple[str, ...],
    accept_all: bool,
    keys: tuple[str, ...],
    checkpoints: tuple[str, ...],
    as_json: bool,
) -> None:
    """Check that sealed history is unchanged.

    It checks the ledger, the archive and the runtimes' own files. A failure is reported, after
    later syncs too, until it is accepted.
    """
    if names and accept_all:
        raise click.UsageError("give --accept or --accept-all, not both")
    kept = history()
    if names or accept_all:
        accepted = kept.accept(*names, all=accept_all)
        click.echo(f"Logged your acceptance of {count(len(accepted), 'failure')}.", err=as_json)
    report = kept.audit(key=keys, checkpoint=checkpoints)
    print_result(report, as_json, _print)
    if not report.ok:
        raise SystemExit(1)


def _print(report: AuditReport) -> None:
    checked = (
        f"{count(report.records, 'Record')} under {count(report.seals, 'seal')}, "
        f"{count(report.files, 'live file')} and {count(report.traces, 'Trace')}"
    )
    click.secho(
        f"{'Passed' if report.ok else 'FAILED'}: checked {checked}.",
        fg="green" if report.ok else "red",
        bold=True,
    )
    for finding in report.failures:
        click.echo(f"  {_line(finding)} [{finding.id}]")
    if report.failures:
        echo(
            "The archive keeps what a file held before."
            f" If a change is known, run `{phrases.command('audit --accept ID')}`."
        )
    for title, findings in (("Accepted", report.accepted), ("Not failures", report.notes)):
        if findings:
            click.secho(title, bold=True)
            click.echo("\n".join(f"  {_line(finding)}" for finding in findings[:_MOST_NOTES]))
            if len(findings) > _MOST_NOTES:
                click.echo(f"  … and {len(findings) - _MOST_NOTES:,} more; --json lists all.")
    if report.forgotten_records or report.forgotten_sources:
        click.echo(
            f"Forgotten, as the ledger logs: {count(report.forgotten_records, 'Record')}"
            f" and {count(report.forgotten_sources, 'Source')}."
        )
    if report.unsealed_records:
        click.echo(f"Waiting for a sync to seal them: {count(report.unsealed_records, 'Record')}.")
    click.secho("Not checked", bold=True)
    click.echo("\n".join(f"  {note}" for note in report.not_checked))


def _line(finding: Finding) -> str:
    place = finding.path + (f", line {finding.line}" if finding.line else "")
    return one_line(f"{place}: {phrases.for_this_folder(finding.message)}")
