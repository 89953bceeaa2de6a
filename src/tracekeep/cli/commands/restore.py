"""`restore`."""

import click

from tracekeep.cli.history import history
from tracekeep.cli.options import data_option, json_option, number_option
from tracekeep.cli.output import escape_controls, notice, print_json
from tracekeep.cli.phrases import count, for_this_folder

_MOST_LISTED = 20


@click.command("restore")
@click.argument("sessions", nargs=-1, metavar="[SESSION]...")
@click.option(
    "--to",
    type=click.Path(file_okay=False),
    metavar="DIR",
    help="Required. Stands for the home folder, such as ~.",
)
@click.option("--all", "everything", is_flag=True, help="Restore every file in the archive.")
@number_option(
    "--generation", "N", "Of files that were rewritten, this version; 1 is the first.", least=1
)
@click.option("--partial", is_flag=True, help="Write a damaged file without the lines it has lost.")
@json_option
@data_option
def restore_command(
    sessions: tuple[str, ...],
    to: str | None,
    everything: bool,
    generation: int | None,
    partial: bool,
    as_json: bool,
) -> None:
    """Write Sessions' files back, byte for byte.

    Side files and subagents come too. A file that is there and differs is never overwritten.
    """
    if everything == bool(sessions):
        raise click.UsageError("name the Sessions to restore, or give --all")
    if to is None:
        raise click.UsageError(
            "say where with --to DIR. `--to ~` puts the files where their runtime finds them."
        )
    report = history().restore(
        *sessions, to=to, all=everything, generation=generation, partial=partial
    )
    if as_json:
        print_json(report)
    else:
        for file in report.written if len(report.written) <= _MOST_LISTED else []:
            click.echo(escape_controls(file.path))
        there = f"; {len(report.already_there):,} already there" if report.already_there else ""
        click.echo(f"Restored {count(len(report.written), 'file')}{there}.")
    if report.repaired:
        notice(
            for_this_folder("The archive has damage. `tracekeep audit` says whether any is left.")
        )
    cause = "forget or damage" if partial else "forget"
    for file in (*report.written, *report.already_there):
        if file.holes:
            lines = ", ".join(map(str, file.holes[:_MOST_LISTED]))
            holes, more = count(len(file.holes), "hole"), "…" if file.holes[_MOST_LISTED:] else ""
            notice(f"{file.path} has {holes} left by {cause}: line {lines}{more}")
        if file.generations > 1 and generation is None:
            notice(f"{file.path} was rewritten; --generation picks one of its {file.generations}.")
    for failure in report.failed:
        notice(f"Not restored: {failure.path}: {for_this_folder(failure.problem)}")
    if report.failed:
        raise SystemExit(1)
