"""`changes`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from tracekeep import wording
from tracekeep.cli import phrases
from tracekeep.cli.fresh import fresh_history
from tracekeep.cli.options import data_option, item_option, json_option
from tracekeep.cli.output import echo, notice, print_json, print_result
from tracekeep.cli.table import print_table
from tracekeep.errors import NotFoundError
from tracekeep.figures import count

if TYPE_CHECKING:
    from tracekeep.api import Changes, FileHistory, FileVersion


@click.command("changes")
@click.argument("session", required=False)
@click.argument("file", required=False)
@click.option("--loop", "--loops", "loops", metavar="N", help="Only these Loops: 2, 2-5 or last.")
@click.option("--file", "path", metavar="PATH", help="List this file's versions in all Sessions.")
@item_option("--at", "With --file, print the file as this Item left it.")
@item_option("--before", "With --file, print the file as this Item found it.")
@json_option
@data_option
def changes_command(
    session: str | None,
    file: str | None,
    loops: str | None,
    path: str | None,
    at: int | None,
    before: int | None,
    as_json: bool,
) -> None:
    """Print a Session's net diff, or a file's versions.

    SESSION is its id, the start of it, `last`, or a hit's id. The patch includes its subagents'
    edits, and is for `git apply` in the project's folder. What is not exact is said on stderr.

    \b
    Examples:
      tracekeep changes last > work.patch
      tracekeep changes --file src/app.py
      tracekeep changes --file src/app.py --at i12.345
    """
    item = at or before
    if session is not None and (item or (file and path)):
        raise click.UsageError("give SESSION [FILE], or --file PATH with --at or --before")
    if (at and before) or (loops and session is None):
        raise click.UsageError("--loop needs a SESSION" if loops else "choose --at or --before")
    if session is not None:
        changes = fresh_history(may_sync=not as_json).changes(session, file or path, loops=loops)
        print_result(changes, as_json, _print_changes)
    elif path is None:
        raise click.UsageError("give a SESSION, or --file PATH")
    elif item is None:
        history = fresh_history(may_sync=not as_json).file_history(path)
        print_result(history, as_json, _print_history)
    else:
        version = fresh_history(may_sync=not as_json).file_version(path, item, before=bool(before))
        (print_json if as_json else _print_version)(version)


def _write(text: str) -> None:
    """A file or a pipe gets every byte as it is, and a terminal no control codes."""
    if sys.stdout.isatty():
        echo(text, nl=False)
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode(errors="replace"))


def _print_changes(changes: Changes) -> None:
    _write(changes.patch())
    if not changes.files:
        notice("No net change to a file is known there.")
    files = count(len(changes.files), "file")
    if guessed := sum(each.certainty == "text-only" for each in changes.files):
        notice(f"Exact except for line endings, which the trace hides, for {guessed:,} of {files}.")
    if doubtful := sum(not each.exact for each in changes.files) - guessed:
        notice(f"Not exact for {doubtful:,} of {files}.")
    if lacking := sum(bool(each.fragments) for each in changes.files):
        notice(f"`git apply` will pass over edits to {count(lacking, 'file')}.")
    if doubtful or lacking:
        notice("The comments at the top of the patch say why.")


def _print_history(history: FileHistory) -> None:
    rows = [
        (
            f"{'--before' if each.before else '--at'} {each.ref}",
            wording.local_time(each.occurred_at),
            each.short_id,
            each.source,
            each.lines,
            each.certainty,
            phrases.short_path(each.file),
        )
        for each in history.versions
    ]
    headers = ("Version", "Time", "Session", "From", "Lines", "Content", "File")
    print_table(headers, rows, right=(0, 4), paths=(6,))


def _print_version(version: FileVersion) -> None:
    place = f"{'before' if version.before else 'after'} {version.ref}"
    if version.text is None:
        state = "did not exist" if version.deleted else "is not known"
        raise NotFoundError(f"{version.file} {state} {place}. {version.note or ''}".strip())
    _write(version.text)
    notice(
        f"Exact, {place}." if version.exact else f"Not exact ({version.certainty}). {version.note}"
    )
