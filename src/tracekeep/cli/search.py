"""`search`."""

from typing import Any

import click

from tracekeep.cli import phrases
from tracekeep.cli.history import filter_options, history, limit_option
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import inert, notice, print_json


@click.command("search")
@click.argument("words", nargs=-1, required=True, metavar="QUERY")
@filter_options
@limit_option(20, "hits")
@json_option
@data_option
def search_command(words: tuple[str, ...], as_json: bool, **filters: Any) -> None:
    """Find words in conversation, commands and tool output.

    All words must match. Punctuation is taken literally; "double quotes" make a phrase, and a
    final * a prefix.
    """
    query = " ".join(words)
    found = history().search(query, **filters)
    if as_json:
        print_json(found)
        return
    for hit in found.hits:
        facts = [
            hit.runtime,
            phrases.project_name(hit.working_directory),
            phrases.local_time(hit.occurred_at),
            hit.role,
            f"#{hit.record_ids[0]}",
        ]
        about = click.style(inert("  ".join(filter(None, facts))), dim=True)
        click.echo(f"{click.style(inert(hit.short_id), fg='cyan')}  {about}")
        click.echo(f"  {inert(hit.snippet)}")
    if not found.hits:
        notice("Nothing matches.")
    elif not found.complete:
        notice("There are more hits; --limit shows them.")
