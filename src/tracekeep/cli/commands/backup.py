"""`backup` and `import`."""

import click

from tracekeep.cli import phrases
from tracekeep.cli.history import history
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import inert, print_json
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

    The copy is consistent even while others write. It replaces an earlier backup of this
    archive, and nothing else.
    """
    report = history().backup(target, include_key=include_key)
    if as_json:
        print_json(report)
        return
    files = ", ".join(f"{name} ({phrases.size(size)})" for name, size in report.files.items())
    click.echo(inert(f"Backed up {files} to {report.folder}."))
    if report.holds_key:
        click.echo("It holds the ledger's signing key: whoever has it can sign as this ledger.")
    elif report.key_file:
        click.echo(inert(f"It does not hold the ledger's signing key, which is {report.key_file}."))


@click.command("import")
@click.argument("origin", metavar="PATH", type=click.Path())
@json_option
@data_option
def import_command(origin: str, as_json: bool) -> None:
    """Merge a backup or another machine's archive.

    PATH is a backup, a data folder or its evidence.db. Nothing is doubled, and what was
    forgotten here stays forgotten.
    """
    with progress_bar() as progress:
        report = history().import_archive(origin, progress=progress)
    if as_json:
        print_json(report)
    else:
        sources, records = count(report.sources, "new Source"), count(report.records, "new Record")
        click.echo(f"Imported {sources} and {records}.")
        if report.ledger is not None:
            click.echo(
                "The ledger came too. Do not append to the one that it was copied from any more."
                if report.ledger
                else "Its ledger was left out: only a backup's is taken, into an empty data folder."
            )
