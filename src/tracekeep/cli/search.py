"""`search`."""

from itertools import groupby
from typing import Any

import click

from tracekeep.cli import phrases
from tracekeep.cli.fresh import fresh_history
from tracekeep.cli.history import (
    checked,
    file_option,
    filter_options,
    limit_option,
    model_option,
    session_option,
)
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import inert, notice, print_json
from tracekeep.query.candidates import roles_named
from tracekeep.query.search import Hit, SearchResult
from tracekeep.query.terms import parse

_CUT_BY = {
    "limit": "There are more hits; --limit or --offset shows them.",
    "common": "That is very common, so only recent matches were ranked. Narrow the search, or "
    "list all with --limit 0.",
    "time_limit": "Stopped at the time limit, before older Sessions were read. Narrow the search, "
    "or raise --timeout.",
}


@click.command("search")
@click.argument("words", nargs=-1, required=True, metavar="QUERY")
@click.option("--substring", is_flag=True, help="Find these very characters, in any case.")
@click.option("--regex", is_flag=True, help="Find a regular expression.")
@filter_options
@session_option
@file_option
@click.option("--role", multiple=True, metavar="ROLE", callback=checked(roles_named),
              help="conversation, human, shell, output or any role. May be repeated.")  # fmt: skip
@click.option("--tool", metavar="NAME", help="Calls to this tool, and their output.")
@model_option
@click.option("--failed", is_flag=True, help="Calls that failed, and their output.")
@limit_option(20, "hits")
@click.option("--offset", type=click.IntRange(0), default=0, metavar="N", help="Skip N hits.")
@click.option("--timeout", type=click.FloatRange(0), default=10, metavar="SECONDS",
              help="For --substring and --regex; 0 for none. Default: 10.")  # fmt: skip
@json_option
@data_option
def search_command(words: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Find words in conversation, commands and tool output.

    All words must match. Punctuation is taken literally; "double quotes" make a phrase, a final *
    a prefix, and OR and NOT between two terms are operators.
    """
    query, scans = " ".join(words), options["substring"] + options["regex"]
    if scans > 1:
        raise click.UsageError("choose --substring or --regex")
    found = fresh_history(may_sync=not as_json).search(query, **options)
    if not scans and (excluded := parse(query).excluded):
        terms = ", ".join(term.text for term in excluded)
        notice(f"Left out what has: {terms}. To find the word NOT, write it in lower case.")
    if as_json:
        print_json(found)
        return
    if found.hits:
        _print_hits(found)
    if found.incomplete_reason:
        notice(_CUT_BY[found.incomplete_reason])
    elif not found.hits and click.get_current_context().params["offset"]:
        notice("Nothing more matches; try a smaller --offset.")
    elif not found.hits:
        notice("Nothing matches." + " --substring also looks inside words." * (not scans))


def _print_hits(found: SearchResult) -> None:
    lines = []
    groups = groupby(found.hits, lambda hit: (hit.runtime, hit.session))
    for session, (_, hits) in zip(found.sessions, groups, strict=True):
        about = [session.runtime, phrases.project_name(session.working_directory)]
        title = "  ".join(filter(None, [*about, phrases.about(session)]))
        lines.append(f"{click.style(inert(session.short_id), fg='cyan')}  {inert(title)}")
        for hit in hits:
            facts = [
                phrases.local_time(hit.occurred_at), hit.role, hit.tool_name,
                hit.failed and "failed", not hit.active and "rewound",
                hit.repeats and f"and {hit.repeats:,} more like it",
                f"#{hit.record_ids[0]}", f"--around {hit.item_id}",
            ]  # fmt: skip
            lines.append(click.style(inert("  " + "  ".join(f for f in facts if f)), dim=True))
            lines.append(f"    {_highlighted(hit)}")
        lines.append("")
    best = found.hits[0]
    show = phrases.command(f"show {phrases.quoted(best.short_id)} --around {best.item_id}")
    click.echo("\n".join([*lines, click.style(inert(f"In context: {show}"), dim=True)]))


def _highlighted(hit: Hit) -> str:
    pieces, done = [], 0
    for start, end in hit.marks:
        match = click.style(inert(hit.snippet[start:end]), bold=True, fg="yellow")
        pieces += [inert(hit.snippet[done:start]), match]
        done = end
    return "".join([*pieces, inert(hit.snippet[done:])])
