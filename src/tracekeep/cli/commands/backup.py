"""`backup`, `import` and `restore`."""

from typing import Any

import click

from tracekeep import api
from tracekeep.cli import phrases
from tracekeep.cli.history import history
from tracekeep.cli.options import data_option, json_option, number_option
from tracekeep.cli.output import echo, fail_if_any, notice, print_json, print_result
from tracekeep.cli.phrases import count
from tracekeep.cli.progress import progress_bar

_MOST_LISTED = 20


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


def _print_backup(report: "api.BackupReport") -> None:
    files = ", ".join(f"{name} ({phrases.size(size)})" for name, size in report.files.items())
    echo(f"Backed up {files} to {report.folder}.")
    if report.holds_key:
        click.echo("It holds the ledger's signing key: whoever has it can sign as this ledger.")
    elif report.key_file:
        echo(f"It does not hold the ledger's signing key, which is {report.key_file}.")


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


def _print_import(report: "api.ImportReport") -> None:
    sources, records = count(report.sources, "new Source"), count(report.records, "new Record")
    echo(f"Imported {sources} and {records}, from the archive of {report.origin}.")
    if report.mended:
        click.echo(f"Mended {count(report.mended, 'damaged Record')}.")
    if report.kept_out:
        click.echo(f"Kept out {count(report.kept_out, 'forgotten line')}.")
    if report.forgotten:
        from tracekeep.cli.commands.forget import described

        title = "What it has forgotten goes here too, unless you or another origin hold it."
        echo("\n".join([title, *described(report.forgotten)]))
    if report.ledger:
        click.echo(
            "The ledger came too, as it was at the backup, with anything erased in it since.\n"
            "Do not append to the one that it was copied from any more."
        )
    elif report.ledger is not None:
        click.echo("Its ledger was left out: that is taken only to restore a folder that has none.")


@click.command("restore")
@click.argument("sessions", nargs=-1, metavar="[SESSION]...")
@click.option(
    "--to",
    type=click.Path(file_okay=False),
    metavar="DIR",
    help="Required. Stands for the home folder, such as ~.",
)
@click.option("--all", is_flag=True, help="Restore every file in the archive.")
@number_option(
    "--generation", "N", "Of files that were rewritten, this version; 1 is the first.", least=1
)
@click.option("--partial", is_flag=True, help="Write a damaged file without the lines it has lost.")
@json_option
@data_option
def restore_command(
    sessions: tuple[str, ...], to: str | None, as_json: bool, **choice: Any
) -> None:
    """Write Sessions' files back, byte for byte.

    Side files and subagents come too. A file that is there and differs is never overwritten.
    """
    if choice["all"] == bool(sessions):
        raise click.UsageError("name the Sessions to restore, or give --all")
    if to is None:
        raise click.UsageError(
            "say where with --to DIR. `--to ~` puts the files where their runtime finds them."
        )
    report = history().restore(*sessions, to=to, **choice)
    if as_json:
        print_json(report)
    else:
        for file in report.written if len(report.written) <= _MOST_LISTED else []:
            echo(file.path)
        there = f"; {len(report.already_there):,} already there" if report.already_there else ""
        click.echo(f"Restored {count(len(report.written), 'file')}{there}.")
    if report.repaired:
        notice("The archive has damage. `tracekeep audit` says whether any is left.")
    cause = "forget or damage" if choice["partial"] else "forget"
    for file in (*report.written, *report.already_there):
        if file.holes:
            lines = ", ".join(map(str, file.holes[:_MOST_LISTED]))
            holes, more = count(len(file.holes), "hole"), "…" if file.holes[_MOST_LISTED:] else ""
            notice(f"{file.path} has {holes} left by {cause}: line {lines}{more}")
        if file.generations > 1 and choice["generation"] is None:
            notice(f"{file.path} was rewritten; --generation picks one of its {file.generations}.")
    for note in report.incomplete:
        notice(f"{note.path}: {note.problem}.")
    for failure in report.failed:
        notice(f"Not restored: {failure.path}: {failure.problem}")
    if report.failed:
        raise SystemExit(1)
