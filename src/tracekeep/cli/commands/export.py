"""`export`."""

import io
import sys
from typing import Any

import click

from tracekeep.api import ExportReport, FileProblem, Filters
from tracekeep.cli.fresh import fresh_history
from tracekeep.cli.history import filter_options
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import echo, fail_if_any, print_json
from tracekeep.cli.phrases import count
from tracekeep.export import NAMES, PARQUET, choose_format

no_mask_option = click.option("--no-mask", is_flag=True, help="Leave likely credentials in.")
no_text_option = click.option(
    "--no-text", is_flag=True, help="In Parquet, leave out all that can carry content."
)


def content_note(no_mask: bool, no_text: bool) -> str:
    if no_text:
        return "All text is left out."
    return f"Likely credentials are {'not masked' if no_mask else 'masked'}."


@click.command("export")
@click.argument("sessions", nargs=-1, metavar="[SESSION]...")
@click.option(
    "-f",
    "--format",
    type=click.Choice(NAMES, case_sensitive=False),
    help="Default: as the file's suffix says, else markdown.",
)
@click.option(
    "-o",
    "--output",
    metavar="PATH",
    default="-",
    help="A file, or a folder (DIR/) for a file each. Default: stdout.",
)
@click.option("--all", is_flag=True, help="Every Session.")
@filter_options(Filters)
@click.option("--no-subagents", is_flag=True, help="Leave out the Sessions that they launched.")
@no_mask_option
@no_text_option
@json_option
@data_option
def export_command(
    sessions: tuple[str, ...],
    format: str | None,
    output: str,
    no_subagents: bool,
    no_mask: bool,
    no_text: bool,
    as_json: bool,
    **selection: Any,
) -> None:
    """Write Sessions as Markdown, HTML, JSONL, ATIF, OTLP or Parquet.

    Parquet is a folder for each relation, of all Sessions unless you choose some.

    Likely credentials are masked. That is best effort: read what you share.
    """
    filtered = any(value not in (None, False) for value in selection.values())
    if (sessions and filtered) or not (sessions or filtered or format == PARQUET):
        raise click.UsageError("give either a SESSION, or --all or a filter such as --since")
    if format == PARQUET and output == "-":
        raise click.UsageError("Parquet is a folder: give --output DIR")
    if no_text and format != PARQUET:
        raise click.UsageError(f"--no-text needs --format {PARQUET}")
    options = {"format": format, "subagents": not no_subagents, **selection}
    options |= {"masked": not no_mask, "text": not no_text}
    kept = fresh_history(may_sync=not as_json)
    if output != "-":
        report = kept.export(*sessions, to=output, **options)
        if as_json:
            print_json(report)
        else:
            echo(f"{_written(report, output)}. {content_note(no_mask, no_text)}")
    elif as_json:
        raise click.UsageError("--json prints a report, so the export itself needs --output")
    elif not sys.stdout.isatty():
        report = kept.export(*sessions, to=sys.stdout.buffer, **options)
    elif choose_format(format).binary:
        raise click.UsageError(f"{format} is binary: give --output")
    else:
        held = io.BytesIO()
        report = kept.export(*sessions, to=held, **options)
        echo(held.getvalue().decode(), nl=False)
    lacks = "the export lacks some of this Session. `tracekeep status` says why."
    fail_if_any([FileProblem(native_id, lacks) for native_id in report.incomplete])


def _written(report: ExportReport, output: str) -> str:
    # A URI as it was given may hold a key.
    folder = report.files[0].rsplit("/", 2)[0] if "://" in output else output
    several = f"{len(report.files):,} files in {folder}"
    where = report.files[0] if len(report.files) == 1 else several
    return f"Wrote {count(report.sessions, 'Session')} to {where}"
