"""Progress on a terminal. Elsewhere only a wait for another writer is mentioned."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from tracekeep.api import Progress
from tracekeep.cli import phrases
from tracekeep.cli.output import notice

_BAR_WIDTH = 24
_REDRAW_SECONDS = 0.1


@contextmanager
def progress_bar(*, in_bytes: bool = True) -> Iterator[Progress]:
    drawn_at, visible = time.monotonic(), False

    def show(phase: str, done: int, total: int) -> None:
        nonlocal drawn_at, visible
        if phase == "waiting":
            notice("Waiting for another tracekeep to finish writing…")
        elif phase == "checking" and sys.stderr.isatty():
            click.echo("Checking the archive…\r", nl=False, err=True)
            visible = True
        elif total and time.monotonic() - drawn_at > _REDRAW_SECONDS and sys.stderr.isatty():
            bar = ("━" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, "·")
            amount = f"{phrases.size(done)} of {phrases.size(total)}"
            amount = amount if in_bytes else f"{done / total:.0%}"
            line = f"{phase.capitalize():9} {click.style(bar, fg='cyan')} {amount}"
            click.echo(f"\r{line}\x1b[K", nl=False, err=True)
            drawn_at, visible = time.monotonic(), True

    try:
        yield show
    finally:
        if visible:
            click.echo("\r\x1b[K", nl=False, err=True)
