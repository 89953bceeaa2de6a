"""`forget`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from tracekeep import wording
from tracekeep.cli.history import checked, history
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import echo, fail_if_any, print_json
from tracekeep.cli.phrases import count, short_path
from tracekeep.when import moment, refuse_bare_minutes

if TYPE_CHECKING:
    from tracekeep.api import ForgetReport, RecordRef, Session

_MOST_LISTED = 50
_UNDECIDED = "These stay, since they have no time or folder to filter by; name them by id"


def _check_age(when: str) -> None:
    refuse_bare_minutes(when)
    moment(when)


@click.command("forget")
@click.argument("sessions", nargs=-1, metavar="[SESSION]...")
@click.option(
    "--project", metavar="PATH", help="The Sessions of a folder, by its path or whole name."
)
@click.option(
    "--older-than",
    metavar="WHEN",
    callback=checked(_check_age),
    help="The Sessions last active before an age (90d) or a date.",
)
@click.option(
    "--origin", metavar="NAME", help="The Sessions that came from this machine or person."
)
@click.option("--subagents", is_flag=True, help="Those Sessions' subagents too.")
@click.option(
    "--record",
    "records",
    multiple=True,
    metavar="ID",
    help="One Record, by its number or its ledger id. May be repeated.",
)
@click.option("--content", multiple=True, metavar="SHA256", help="One payload in the ledger.")
@click.option("--secret", is_flag=True, help="Every Record that holds the text on standard input.")
@click.option("--dry-run", is_flag=True, help="Only list what would go.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@json_option
@data_option
def forget_command(
    sessions: tuple[str, ...],
    secret: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    **selection: Any,
) -> None:
    """Erase Sessions, Records or a secret for good.

    It lists what would go, and asks first. No later sync brings them back. The runtimes' own files
    are not touched. If a Session that was chosen by --project, --older-than or --origin goes on,
    its new work is kept.
    """
    filtered = any(selection[name] is not None for name in ("project", "older_than", "origin"))
    if not (sessions or filtered or selection["records"] or selection["content"] or secret):
        raise click.UsageError(
            "give a SESSION, --project, --older-than, --origin, --record, --content or --secret"
        )
    selection["secret"] = _read_secret() if secret else None
    kept = history()
    report = kept.forget(*sessions, **selection, dry_run=dry_run or not yes)
    # A secret that matches nothing is still to be kept out from now on.
    if not (dry_run or yes) and (secret or not report.is_empty):
        _print(report, err=True)
        question = "Keep it out from now on?" if report.is_empty else "Erase this for good?"
        _confirm(question, stdin_used=secret)
        # No Session but those that were shown, whatever has been synced since.
        shown = [session.session_id for session in (*report.sessions, *report.remaining_sessions)]
        report = kept.forget(*sessions, **selection, among=shown)
    if as_json:
        print_json(report)
    else:
        _print(report)
        if secret and not (report.dry_run or report.failed):
            click.echo(
                "Checked: the secret is in no file of the data folder, and is kept out of it."
            )
    fail_if_any(report.failed)


def _read_secret() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Secret", hide_input=True, err=True))
    return sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape").strip()


def _confirm(question: str, stdin_used: bool) -> None:
    if stdin_used and not sys.stdin.isatty():
        raise click.ClickException("nothing was erased: with a piped secret, confirm with --yes")
    try:
        agreed = click.confirm(question, err=True)
    except click.Abort:
        agreed = False
    if not agreed:
        raise click.ClickException("nothing was erased; --yes confirms without asking")


def _print(report: ForgetReport, err: bool = False) -> None:
    nothing = ["Nothing matches."] if report.is_empty else []
    echo("\n".join(nothing + described(report)), err=err)


def described(report: ForgetReport) -> list[str]:
    verb = "Would forget" if report.dry_run else "Forgot"
    lines = _listed(f"{verb} {count(len(report.sessions), 'Session')}", _sessions(report.sessions))
    lines += _listed(f"{verb} {count(len(report.records), 'Record')}", _records(report.records))
    lines += _listed(f"{verb} these files", list(map(short_path, report.files)))
    lines += _listed(f"{verb} the secret in these paths", list(map(short_path, report.paths)))
    lines += _listed(f"{verb} the metadata of", report.metadata)
    lines += _listed(
        f"{verb} the text of damaged Records, which only the index has, in",
        _sessions(report.damaged_sessions),
    )
    lines += _listed(f"{verb} these records of the ledger, logging that", report.ledger_records)
    lines += _listed(f"{verb} this content of the ledger, logging that", report.ledger_content)
    if report.unfinished_lines:
        lines.append(f"{verb} {count(report.unfinished_lines, 'half-written line')}.")
    if report.model_calls:
        calls = count(report.model_calls, "model call")
        lines.append(f"Usage and cost lose up to {calls}, which those Records reported.")
    remaining = {
        "A copy remains in the runtime's own file": list(map(short_path, report.remaining_files)),
        "A fork or parent still has history in common": _sessions(report.remaining_forks),
        "Subagents remain, unless given --subagents": _sessions(report.remaining_subagents),
        "Other Records still hold the same text": _records(report.remaining_records),
        "Search still finds its words, with other punctuation, in": _records(
            report.similar_records
        ),
        "Content stays that other records cite": report.remaining_ledger_content,
        "Its first words stay in these records": report.remaining_ledger_records,
        "These stay, since another origin has them": _sessions(report.remaining_sessions),
        _UNDECIDED: _sessions(report.undecided_sessions),
    }
    return lines + [line for each in remaining.items() for line in _listed(*each)]


def _listed(title: str, entries: Sequence[str]) -> list[str]:
    lines = [f"  {entry}" for entry in entries[:_MOST_LISTED]]
    if len(entries) > _MOST_LISTED:
        lines.append(f"  … and {len(entries) - _MOST_LISTED:,} more; --json lists all")
    return [f"{title}:", *lines] if lines else []


def _sessions(sessions: list[Session]) -> list[str]:
    return [
        f"{each.native_id}  {each.runtime}  {wording.local_time(each.last_active_at)}  "
        f"{short_path(each.working_directory or '')}"
        for each in sessions
    ]


def _records(records: list[RecordRef]) -> list[str]:
    return [f"{each.record_id}  {short_path(each.path)}" for each in records]
