"""`sync` and `rebuild`."""

import gc
import sys

import click

from tracekeep import lock
from tracekeep.api import SyncReport
from tracekeep.api.background import compile_rules_ahead
from tracekeep.api.embedder import start_embedding
from tracekeep.cli import phrases
from tracekeep.cli.history import history
from tracekeep.cli.options import data_option, json_option, number_option
from tracekeep.cli.output import echo, fail_if_any, folded, notice, print_json
from tracekeep.cli.phrases import count
from tracekeep.cli.progress import progress_bar
from tracekeep.folder import EVIDENCE_FILE, LEDGER_FILE

_MOST_LISTED = 5
_NEW_KEY = " It has a new key, which `tracekeep ledger key` prints for its verifiers."
_KEPT_OUT = {
    "secret": "{} with a forgotten secret",
    "record": "{} with a forgotten Record",
    "old": "{} with what its Session had when it was forgotten",
    "session": "all new lines, since its Session was forgotten for good",
}

remove_option = click.option(
    "--remove", is_flag=True, help="Stop following these folders. What was captured stays."
)
_jobs_option = number_option(
    "-j --jobs",
    "N",
    "Use up to N worker processes. Default: one for each core, within 1 GB of memory.",
    least=1,
)


def remove_folders(paths: tuple[str, ...], as_json: bool = False) -> None:
    if not paths:
        raise click.UsageError("--remove needs the folders to stop following")
    for path in paths:
        history().remove_folder(path)
        if not as_json:
            echo(f"No longer following {path}. What was captured from it stays.")
    if as_json:
        print_json({"removed": paths})


@click.command("sync")
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path())
@remove_option
@click.option(
    "--start-over", is_flag=True, help="Go on without an archive or a ledger that has gone."
)
@_jobs_option
@json_option
@data_option
def sync_command(
    paths: tuple[str, ...], remove: bool, start_over: bool, jobs: int | None, as_json: bool
) -> None:
    """Archive and index new agent history.

    With no PATH it looks in the runtimes' standard folders, and in the folders that were given
    to it before. A file's runtime is recognised by its content.
    """
    if remove:
        remove_folders(paths, as_json)
        return
    gc.set_threshold(100_000)  # Rows hold no cycles, and there are millions of them.
    kept = history()
    first = not (kept.folder / EVIDENCE_FILE).exists()
    if first:
        compile_rules_ahead()
    if start_over:
        for store in kept.start_over():
            notice(f"Began a new {store}.{_NEW_KEY if store == LEDGER_FILE else ''}")
    with progress_bar() as progress:
        report = kept.sync(*paths, progress=progress, jobs=jobs)
    start_embedding(kept.folder)
    if as_json:
        print_json(report)
    else:
        if not (report.files or report.sessions):
            click.echo("No trace files found. Looked in:")
            echo("\n".join(f"  {root}" for root in report.looked_in))
            echo(f"For traces elsewhere: {phrases.command('sync FOLDER')}")
        if report.files or changes(report):
            click.echo(folded(f"{changes(report) or 'Nothing new'}.", sys.stdout))
            click.echo(f"Looked at {count(report.files, 'file')} in {report.seconds:.1f} s.")
        _print_oddities(report)
        if first and not lock.is_held(kept.folder, lock.WATCHER):
            echo(f"\n{phrases.not_watching()}")
    fail_if_any(report.failed)


@click.command("rebuild")
@_jobs_option
@json_option
@data_option
def rebuild_command(jobs: int | None, as_json: bool) -> None:
    """Derive the index anew from the archive alone.

    The runtimes' files are not read, and queries are answered from the old index meanwhile.
    """
    with progress_bar() as progress:
        report = history().rebuild(progress=progress, jobs=jobs)
    if as_json:
        print_json(report)
    else:
        indexed = f"{count(report.sessions, 'Session')} and {count(report.items, 'Item')}"
        click.echo(f"Rebuilt the index: {indexed} in {report.seconds:.1f} s.")
        _print_oddities(report)
    fail_if_any(report.failed)


def changes(report: SyncReport) -> str:
    """What a sync did, in a sentence; nothing if it did nothing."""
    kinds = {"new": report.new, "grown": report.appended, "rewritten": report.rewritten}
    kinds |= {"moved or copied": report.copies, "gone but kept": report.missing}
    parts = ["repaired the damaged archive"] if report.repaired else []
    if report.mended:
        parts.append(f"mended {count(report.mended, 'damaged Record')}")
    if files := ", ".join(f"{number:,} {kind}" for kind, number in kinds.items() if number):
        parts.append(f"files: {files}")
    if report.records:
        parts.append(f"archived {count(report.records, 'Record')} ({phrases.size(report.bytes)})")
    if report.items or report.rebuilt:
        verb = "rebuilt the index with" if report.rebuilt else "indexed"
        parts.append(f"{verb} {count(report.items, 'Item')} in {count(report.sessions, 'Session')}")
    if report.kept_out:
        files = count(len({each.path for each in report.kept_out}), "file")
        parts.append(f"kept what was forgotten out of {files}")
    sentence = "; ".join(parts)
    return sentence[:1].upper() + sentence[1:]


def _print_oddities(report: SyncReport) -> None:
    if report.dropped_cycles:
        notice(
            f"The ledger is not the one that {count(report.dropped_cycles, 'decision cycle')} in "
            "the index came from. The index now has what this one holds."
        )
    for each in report.kept_out[:_MOST_LISTED]:
        what = _KEPT_OUT[each.reason].format(count(each.lines or 0, "line"))
        notice(f"Kept out of the archive, from {phrases.short_path(each.path)}: {what}.")
    if (unlisted := len(report.kept_out) - _MOST_LISTED) > 0:
        notice(f"… and {unlisted:,} more; --json lists all.")
    for session in report.forgotten_copies[:_MOST_LISTED]:
        notice(f"Session {session} is a fork, with its own copy of history that was forgotten.")
    for skipped in report.skipped[:_MOST_LISTED]:
        notice(f"Skipped {phrases.short_path(skipped.path)}: {skipped.problem}")
    status = f"`{phrases.command('status')}`"
    if (unlisted := len(report.skipped) - _MOST_LISTED) > 0:
        notice(f"{count(unlisted, 'more file')} skipped: see {status}.")
    grown = [each for each in report.left_out if each.grew]
    for left in grown[:_MOST_LISTED]:
        where = f"{phrases.short_path(left.path)} ({phrases.size(left.bytes)})"
        notice(f"Left out, though it may be history: {where}")
    if (unlisted := len(grown) - _MOST_LISTED) > 0:
        notice(f"{unlisted:,} more left out: see {status}.")
    kinds = {kind: number for kind, number in report.odd_records.items() if kind != "erased"}
    if odd := [count(number, f"{kind} Record") for kind, number in kinds.items()]:
        notice(f"Kept, but damaged or not fully understood: {', '.join(odd)}.\nSee {status}.")
