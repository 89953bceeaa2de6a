"""`watch`."""

import signal
from contextlib import suppress
from datetime import datetime

import click

from tracekeep.api import SyncReport
from tracekeep.api.embedder import keep_embedding
from tracekeep.cli.commands.anchor import scheduled_anchors
from tracekeep.cli.commands.sync import changes, remove_folders, remove_option
from tracekeep.cli.history import history
from tracekeep.cli.options import data_option
from tracekeep.cli.output import echo, notice, print_failures


@click.command("watch")
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path())
@click.option("--install", is_flag=True, help="Run it as a systemd or launchd user service.")
@click.option("--uninstall", is_flag=True, help="Stop and remove that service.")
@click.option("--dry-run", is_flag=True, help="With --install: only print the service's file.")
@remove_option
@data_option
def watch_command(
    paths: tuple[str, ...], install: bool, uninstall: bool, dry_run: bool, remove: bool
) -> None:
    """Keep syncing as agents write.

    It follows the runtimes' standard folders, the remembered ones and any PATH, and lodges
    scheduled anchors.
    """
    if install + uninstall + remove > 1:
        raise click.UsageError("choose one of --install, --uninstall and --remove")
    if dry_run and not install:
        raise click.UsageError("--dry-run needs --install")
    if remove:
        remove_folders(paths)
    elif install or uninstall:
        _manage_service(paths, install, dry_run)
    else:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        click.echo("Watching for agent history. Ctrl-C stops.")
        kept = history()
        with suppress(KeyboardInterrupt), scheduled_anchors(), keep_embedding(kept.folder):
            kept.watch(*paths, on_sync=_print_changes)


def _print_changes(report: SyncReport) -> None:
    with suppress(OSError):  # A log that is full, or that nobody reads, must not end the capture.
        if done := changes(report):
            click.echo(f"{datetime.now():%H:%M:%S} {done}.")
        print_failures(report.failed)


def _manage_service(paths: tuple[str, ...], install: bool, dry_run: bool) -> None:
    from tracekeep.sync import service

    kept = history()
    described = service.describe_service(kept.folder)
    if dry_run:
        notice(f"Would write {described.path}:")
        echo(described.definition, nl=False)
    elif install:
        if paths:
            _print_changes(kept.sync(*paths))
        service.install(described)
        echo(f"Installed and started {described.path}.")
    else:
        service.uninstall(described)
        echo(f"Stopped and removed {described.path}.")
