"""`export`."""

import io
import sys
from typing import Any

import click

from tracekeep.cli.fresh import fresh_history
from tracekeep.cli.history import filter_options
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import inert, print_json
from tracekeep.cli.phrases import count
from tracekeep.export import FORMATS, choose_format


@click.command("export")
@click.argument("sessions", nargs=-1, metavar="[SESSION]...")
@click.option("-f", "--format", type=click.Choice(list(FORMATS), case_sensitive=False),
              help="Default: as the file's suffix says, else markdown.")  # fmt: skip
@click.option("-o", "--output", metavar="PATH", default="-",
              help="A file, or a folder (DIR/) for a file each. Default: stdout.")  # fmt: skip
@click.option("--all", is_flag=True, help="Every Session.")
@filter_options
@click.option("--no-subagents", is_flag=True, help="Leave out the Sessions that they launched.")
@click.option("--no-mask", is_flag=True, help="Leave likely credentials in.")
@json_option
@data_option
def export_command(
    sessions: tuple[str, ...],
    format: str | None,
    output: str,
    no_subagents: bool,
    no_mask: bool,
    as_json: bool,
    **selection: Any,
) -> None:
    """Write Sessions as Markdown, HTML, JSONL, ATIF or OTLP.

    Likely credentials are masked. That is best effort: read what you share.
    """
    if bool(sessions) == any(value not in (None, False) for value in selection.values()):
        raise click.UsageError("give either a SESSION, or --all or a filter such as --since")
    options = {"format": format, "subagents": not no_subagents, "masked": not no_mask, **selection}
    kept = fresh_history(may_sync=not as_json)
    if output != "-":
        report = kept.export(*sessions, to=output, **options)
        if as_json:
            print_json(report)
            return
        where = (
            report.files[0]
            if len(report.files) == 1
            else f"{len(report.files):,} files in {output}"
        )
        masking = "not masked" if no_mask else "masked"
        written = f"Wrote {count(report.sessions, 'Session')} to {where}"
        click.echo(inert(f"{written}. Likely credentials are {masking}."))
    elif as_json:
        raise click.UsageError("--json prints a report, so the export itself needs --output")
    elif not sys.stdout.isatty():
        kept.export(*sessions, to=sys.stdout.buffer, **options)
    elif choose_format(format).binary:
        raise click.UsageError(f"{format} is binary: give --output")
    else:
        held = io.BytesIO()
        kept.export(*sessions, to=held, **options)
        click.echo(inert(held.getvalue().decode()), nl=False)
