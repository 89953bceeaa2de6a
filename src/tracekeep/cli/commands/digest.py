"""`digest`."""

from typing import Any

import click

from tracekeep import digest_text
from tracekeep.api import Digest, Filters
from tracekeep.cli.fresh import fresh_history, say_nothing_matches
from tracekeep.cli.history import filter_options, history, limit_option
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import escape_controls, notice, print_json
from tracekeep.digest_text import DAY, DETAIL, PROJECT, SESSION, TITLE

_INDENTS = {TITLE: "", PROJECT: "\n", DAY: "\n  ", SESSION: "    ", DETAIL: "      "}


@click.command("digest")
@click.option("--markdown", is_flag=True, help="Print Markdown to paste, with secrets masked.")
@filter_options(Filters)
@limit_option(0, "entries, the latest")
@json_option
@data_option
def digest_command(markdown: bool, as_json: bool, **options: Any) -> None:
    """Say what got done, by project and day.

    It covers the last seven days, unless you give a time such as `--since monday`.
    """
    if markdown and as_json:
        raise click.UsageError("choose one of --markdown and --json")
    kept = fresh_history(may_sync=not as_json)
    digest = (history(masked=True) if markdown else kept).digest(**options)
    if as_json:
        print_json(digest)
        return
    if not digest.projects:
        say_nothing_matches("Nothing was done then.", kept, {**options, "since": digest.since})
    elif markdown:
        click.echo(digest_text.markdown(digest))
    else:
        _print(digest)
    if not digest.complete:
        notice("Earlier entries are only in the totals; --limit 0 lists all.")


def _print(digest: Digest) -> None:
    for depth, text in digest_text.lines(digest):
        line = _INDENTS[depth] + escape_controls(" ".join(text.split()))
        is_open = depth == DETAIL and text.startswith(("Unfinished", "To do"))
        click.secho(line, bold=depth <= DAY, fg="yellow" if is_open else None)
