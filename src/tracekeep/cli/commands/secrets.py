"""`secrets`."""

from __future__ import annotations

import sys
from functools import partial
from typing import TYPE_CHECKING

import click

from tracekeep.cli import phrases
from tracekeep.cli.fresh import fresh_history
from tracekeep.cli.history import filter_option, limit_option
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import echo, escape_controls, fail_if_any, print_json, print_table
from tracekeep.cli.phrases import count
from tracekeep.cli.progress import progress_bar
from tracekeep.errors import NotFoundError

if TYPE_CHECKING:
    from tracekeep.api import Secret, SecretsReport

_RECORDS_SHOWN = 3


@click.command("secrets")
@click.argument("secret_id", required=False, metavar="[ID]")
@click.option("--reveal", is_flag=True, help="Print that secret itself, for `forget --secret`.")
@filter_option("origin")
@limit_option(50, "secrets in the table")
@json_option
@data_option
def secrets_command(
    secret_id: str | None, reveal: bool, origin: str | None, limit: int, as_json: bool
) -> None:
    """List likely credentials in the archive, with their Records.

    With an ID from the list, say everywhere that one is. Nothing is checked against any service.
    """
    if reveal and secret_id is None:
        raise click.UsageError("--reveal needs the ID of one secret")
    kept = fresh_history(may_sync=not as_json)
    with progress_bar(in_bytes=False) as progress:
        report = kept.secrets(reveal=reveal, origin=origin, progress=partial(progress, "scanning"))
    if secret_id is not None:
        report.secrets = [each for each in report.secrets if each.id == secret_id.lower()]
        if not report.secrets:
            raise NotFoundError("no secret has that id. `tracekeep secrets` lists them.")
    if as_json:
        print_json(report)
    elif reveal:
        value = report.secrets[0].value or ""
        click.echo(escape_controls(value) if sys.stdout.isatty() else value.encode())
    elif secret_id is not None:
        _print_places(report.secrets[0])
    else:
        _print_list(report, limit)
    fail_if_any(report.failed)


def _print_list(report: SecretsReport, limit: int) -> None:
    scanned = f"in {count(report.records, 'Record')} ({phrases.size(report.bytes)})"
    if not report.secrets:
        click.echo(f"No likely credential {scanned}. Detection is best effort.")
        return
    shown = report.secrets[: limit or None]
    headers = ("Id", "Kind", "Begins", "Sessions", "Records", "Text before it")
    print_table(headers, list(map(_row, shown)), right=(3,), paths=(5,))
    more = "; --limit 0 lists all" if len(shown) < len(report.secrets) else ""
    click.echo(f"\n{count(len(report.secrets), 'likely credential')} {scanned}{more}.")
    _print_advice("ID")


def _row(secret: Secret) -> list[object]:
    sessions = len({place.session for place in secret.occurrences})
    begins, before = secret.hint and f"{secret.hint}…", secret.context.rpartition("[masked:")[0]
    return [secret.id, secret.rule, begins, sessions, _records(secret), before]


def _records(secret: Secret) -> str:
    ids = [f"#{place.record_id}" for place in secret.occurrences if place.record_id]
    more = [f"+{len(ids) - _RECORDS_SHOWN:,}"] if len(ids) > _RECORDS_SHOWN else []
    return " ".join(ids[:_RECORDS_SHOWN] + more) or "in no Record"


def _print_places(secret: Secret) -> None:
    echo(f"{secret.context} ({count(secret.length, 'character')})\n")
    print_table(
        ("Record", "Runtime", "Session", "File"),
        [
            (each.record_id, each.runtime, each.session, phrases.short_path(each.locator))
            for each in secret.occurrences
        ],
        paths=(3,),
    )
    click.echo()
    _print_advice(secret.id)


def _print_advice(secret_id: str) -> None:
    reveal, forget = map(
        phrases.command, (f"secrets {secret_id} --reveal", "forget --secret --yes")
    )
    click.echo(
        f"Revoke a real one first. To erase every Record that holds it:\n  {reveal} | {forget}"
    )
