"""`backup` and `import`."""

import click

from tracekeep.api import BackupReport, ImportReport
from tracekeep.cli import phrases
from tracekeep.cli.commands.forget import described
from tracekeep.cli.history import history
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import escape_controls, fail_if_any, print_result
from tracekeep.cli.phrases import count
from tracekeep.cli.progress import progress_bar


@click.command("backup")
@click.argument("target", metavar="DIR", type=click.Path(file_okay=False))
@click.option(
    "--key/--no-key",
    "include_key",
    default=None,
    help="Copy the ledger's signing key. Default: if it and the ledger are in the data folder.",
)
@json_option
@data_option
def backup_command(target: str, include_key: bool | None, as_json: bool) -> None:
    """Copy what cannot be derived again into a folder.

    The copy is consistent even while others write, and is checked. It replaces an earlier backup
    of this archive, and nothing else. What damage has cost the archive stays in the backup.
    """
    report = history().backup(target, include_key=include_key)
    print_result(report, as_json, _print_backup)
    fail_if_any(report.failed)


def _print_backup(report: BackupReport) -> None:
    files = ", ".join(f"{name} ({phrases.size(size)})" for name, size in report.files.items())
    click.echo(escape_controls(f"Backed up {files} to {report.folder}."))
    if report.holds_key:
        click.echo("It holds the ledger's signing key: whoever has it can sign as this ledger.")
    elif report.key_file:
        click.echo(
            escape_controls(
                f"It does not hold the ledger's signing key, which is {report.key_file}."
            )
        )


@click.command("import")
@click.argument("path", metavar="PATH", type=click.Path())
@click.option(
    "--origin", metavar="NAME", help="Whose history it is. Default: as before, or else its host."
)
@click.option("--merge", is_flag=True, help="Take the history alone, never the ledger or its key.")
@json_option
@data_option
def import_command(path: str, origin: str | None, merge: bool, as_json: bool) -> None:
    """Take in a backup or another machine's archive.

    PATH is a backup, a data folder or its evidence.db. Nothing is doubled, what was forgotten here
    stays forgotten, and what is damaged here is mended. What another origin has since forgotten
    is erased here, unless others hold it too.

    Into an empty data folder, a backup is restored with its ledger and signing key. For someone
    else's history give --origin or --merge.
    """
    with progress_bar() as progress:
        report = history().import_archive(path, origin=origin, merge=merge, progress=progress)
    print_result(report, as_json, _print_import)
    fail_if_any(report.failed)


def _print_import(report: ImportReport) -> None:
    sources, records = count(report.sources, "new Source"), count(report.records, "new Record")
    click.echo(
        escape_controls(f"Imported {sources} and {records}, from the archive of {report.origin}.")
    )
    if report.mended:
        click.echo(f"Mended {count(report.mended, 'damaged Record')}.")
    if report.kept_out:
        click.echo(f"Kept out {count(report.kept_out, 'forgotten line')}.")
    if report.forgotten:
        title = "What it has forgotten goes here too, unless you or another origin hold it."
        click.echo(escape_controls("\n".join([title, *described(report.forgotten)])))
    if report.ledger:
        click.echo(
            "The ledger came too, as it was at the backup, with anything erased in it since.\n"
            "Do not append to the one that it was copied from any more."
        )
    elif report.ledger is not None:
        click.echo("Its ledger was left out: that is taken only to restore a folder that has none.")
