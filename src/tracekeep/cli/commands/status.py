"""`status`."""

import click

from tracekeep import wording
from tracekeep.api import FileNote, LastBackup, Status
from tracekeep.cli import phrases
from tracekeep.cli.commands.semantic import describe_semantic
from tracekeep.cli.history import history
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import echo, print_json, print_table
from tracekeep.cli.phrases import count, short_path
from tracekeep.folder import LEDGER_FILE

_MOST_LISTED = 10


@click.command("status")
@click.option("--all", "everything", is_flag=True, help="List every file that has a note.")
@json_option
@data_option
def status_command(everything: bool, as_json: bool) -> None:
    """Show what is kept, and what was not understood."""
    status = history().status()
    if as_json:
        print_json(status)
        return
    stores = ", ".join(f"{name} {phrases.size(size)}" for name, size in status.stores.items())
    echo(f"Data folder: {short_path(status.data_folder)}\nStores: {stores or 'none'}")
    if status.ledger_database:
        frozen = "; ledger.db is a frozen copy" if LEDGER_FILE in status.stores else ""
        echo(f"Ledger: on PostgreSQL, at {status.ledger_database}{frozen}")
    echo(f"Origin: {status.origin}\nLast backup: {_last_backup(status.last_backup)}")
    for folder in status.folders:
        echo(f"Also following: {short_path(folder)}")
    click.echo()
    _print_counts(status)
    _print_odd_records(status)
    most = None if everything else _MOST_LISTED
    _print_files("Damaged", status.damaged, most)
    _print_files("Failed", status.failed, most)
    _print_files("Skipped, and not archived", status.skipped, most)
    _print_files("Left out, though it may be history", status.left_out, most)
    _print_files("Archived, but yielding no Items", status.without_items, most)
    _print_files("Archived, but unfinished", status.unfinished, most)
    click.echo()
    if status.erased_records:
        echo(f"Erased by `forget`: {count(status.erased_records, 'Record')}.")
    if status.behind:
        advice = phrases.sync_advice(status.syncing)
        echo(f"The index is behind by {count(status.behind, 'Source')}. {advice}")
    if status.semantic:
        echo(describe_semantic(status.semantic))
    echo("A watcher is capturing." if status.watching else phrases.not_watching())


def _last_backup(last: LastBackup | None) -> str:
    if last is None:
        return f"none. Make one with `{phrases.command('backup DIR')}`."
    made = f"{wording.local_time(last.at)}, to {short_path(last.folder)}"
    return made if last.whole else f"{made}. It met damage."


def _print_counts(status: Status) -> None:
    if not status.runtimes:
        echo(f"Nothing is indexed. Run `{phrases.command('sync')}`.")
        return
    rows = [["Runtime", "Sources", "Missing", "Size", "Records", "Sessions", "Loops", "Items"]]
    for each in status.runtimes:
        files = f"{each.sources:,}", f"{each.missing:,}", phrases.size(each.bytes)
        counts = (f"{number:,}" for number in (each.records, each.sessions, each.loops, each.items))
        rows.append([each.runtime, *files, *counts])
    print_table(rows[0], rows[1:], right=range(1, 8))


def _print_odd_records(status: Status) -> None:
    rows = []
    for odd in status.odd_records:
        first = f"#{odd.record_id}", f"{short_path(odd.path)}:{odd.line}"
        rows.append([odd.runtime, odd.status, odd.kind, f"{odd.count:,}", *first])
    if rows:
        click.echo("\nRecords that are archived, but were damaged or not fully understood:")
        headers = ["Runtime", "Status", "Kind", "Count", "First", "At"]
        print_table(headers, rows, right=(3, 4), paths=(5,))


def _print_files(title: str, notes: list[FileNote], most: int | None) -> None:
    if notes:
        click.echo(f"\n{title}: {count(len(notes), 'file')}")
        for note in notes[:most]:
            echo(f"  {short_path(note.path)}: {phrases.for_this_folder(note.problem)}")
        if most is not None and len(notes) > most:
            click.echo(f"  … and {len(notes) - most:,} more; --all lists them.")
