"""`search`."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import click

from tracekeep import wording
from tracekeep.api import Hit, SearchFilters, SearchResult, excluded_terms
from tracekeep.cli import phrases
from tracekeep.cli.fresh import fresh_history, say_nothing_matches
from tracekeep.cli.history import filter_options, limit_option
from tracekeep.cli.options import data_option, json_option, number_option
from tracekeep.cli.output import escape_controls, notice, print_json
from tracekeep.cli.table import cut, print_table, terminal_width
from tracekeep.figures import last_parts

_CUT_BY = {
    "limit": "There are more hits; --limit or --offset shows them.",
    "common": "That is very common, so only recent matches were ranked. Narrow the search, or "
    "list all with --limit 0.",
    "time_limit": "Stopped at the time limit, before older Sessions were read. Narrow the search, "
    "or raise --timeout.",
}


class _Search(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            advice = f"To search for that text, put -- before it: search -- {error.option_name}"
            raise click.UsageError(
                escape_controls(f"{error.format_message()}\n{advice}"), ctx
            ) from error


@click.command("search", cls=_Search)
@click.argument("words", nargs=-1, metavar="QUERY")
@click.option("--exact", is_flag=True, help="Only Items that have all the words, as written.")
@click.option("--substring", is_flag=True, help="Find these very characters, in any case.")
@click.option("--regex", is_flag=True, help="Find a regular expression.")
@filter_options(SearchFilters)
@limit_option(20, "hits")
@number_option("--offset", "N", "Skip N hits.", default=0)
@number_option(
    "--timeout",
    "SECONDS",
    "For --substring and --regex; 0 for none. Default: 10.",
    whole=False,
    default=10,
)
@json_option
@data_option
def search_command(words: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Find what comes closest to a question, or to a few words.

    Covers titles, conversation, commands and tool output. Punctuation is taken literally. "Double
    quotes" make a phrase, a final * a prefix, and OR and NOT between two terms are operators.
    With no words, --failed and --tool list calls, the latest first.

    \b
      tracekeep search why was the deploy so slow
      tracekeep search lock timeout --project . --since 7d
      tracekeep search '"connection refused"' --failed
      tracekeep search --substring -- --force
    """
    if not words and (options["failed"] or options["tool"]):
        _list_calls(options, as_json)
        return
    if not words:
        raise click.UsageError(_without_a_query(options))
    query, scans = " ".join(words), options["substring"] + options["regex"]
    if scans + options["exact"] > 1:
        raise click.UsageError("choose --exact, --substring or --regex")
    kept = fresh_history(may_sync=not as_json)
    found = kept.search(query, **options)
    if not scans and (excluded := excluded_terms(query, exact=options["exact"])):
        terms = ", ".join(excluded)
        notice(f"Left out what has: {terms}. To find the word NOT, write it in lower case.")
    if as_json:
        print_json(found)
        return
    if found.note:
        notice(found.note)
    if found.weak:
        notice(wording.WEAK_HITS)
    if found.hits:
        _print_hits(found)
    if found.incomplete_reason:
        notice(_CUT_BY[found.incomplete_reason])
    elif not found.hits and options["offset"]:
        notice("Nothing more matches; try a smaller --offset.")
    elif not found.hits:
        advice = "" if scans else _advice(query, exact=options["exact"])
        say_nothing_matches("Nothing matches.", kept, options, advice)


def _list_calls(options: dict[str, Any], as_json: bool) -> None:
    for name in ("role", "model", "exact", "substring", "regex"):
        if options.pop(name):
            raise click.UsageError(f"--{name} needs a QUERY: the words to find")
    del options["timeout"]
    kept = fresh_history(may_sync=not as_json)
    found = kept.tool_calls(**options)
    if as_json:
        print_json(found)
    elif not found.calls:
        say_nothing_matches("No call matches.", kept, options)
    else:
        rows = [
            [wording.local_time(c.occurred_at), c.session.short_id, c.ref, c.tool_name, c.text]
            for c in found.calls
        ]
        print_table(["When", "Session", "Item", "Tool", "Call"], rows)
        if not found.complete:
            notice(f"Showing {len(rows):,} of {found.total:,}; --limit 0 lists all.")


def _advice(query: str, *, exact: bool) -> str:
    if query.count('"') > 1 and not exact:
        return "What is in quotes must match exactly. Without them, close matches count too."
    return "--substring also looks inside words."


def _without_a_query(options: dict[str, Any]) -> str:
    if options["file"] is not None:
        calls = phrases.command(f"sql file-history -p {phrases.quoted('file=' + options['file'])}")
        return escape_controls(f"give a QUERY. For every call on that file: {calls}")
    return "give a QUERY: the words to find"


def _print_hits(found: SearchResult) -> None:
    lines, width = [], terminal_width()
    groups = groupby(found.hits, lambda hit: (hit.runtime, hit.session))
    for session, (_, hits) in zip(found.sessions, groups, strict=True):
        about = [session.runtime, last_parts(session.working_directory)]
        title = escape_controls("  ".join(filter(None, [*about, wording.about(session)])))
        title = cut(title, max(width - len(session.short_id) - 2, 10)) if width else title
        lines.append(f"{click.style(escape_controls(session.short_id), fg='cyan')}  {title}")
        for hit in hits:
            repeats = f"and {hit.repeats:,} more like it" if hit.repeats else ""
            facts = [hit.ref, wording.local_time(hit.occurred_at), *wording.hit_facts(hit), repeats]
            lines.append(
                click.style(escape_controls("  " + "  ".join(filter(None, facts))), dim=True)
            )
            lines += (f"    {line}" for line in _snippet_lines(hit, width))
        lines.append("")
    show = phrases.command(f"show {found.hits[0].ref}")
    click.echo("\n".join([*lines, click.style(escape_controls(f"In context: {show}"), dim=True)]))


def _snippet_lines(hit: Hit, width: int | None) -> Iterator[str]:
    """Broken between words, and with the matches in colour."""
    lines = [hit.snippet]
    if width:
        from textwrap import wrap

        # Every character stays, so that the matches' places hold.
        lines = wrap(hit.snippet, max(width - 5, 20), expand_tabs=False, drop_whitespace=False)
    offset = 0
    for line in lines:
        pieces, done = [], 0
        for start, end in hit.marks:
            start, end = max(start - offset, 0), min(end - offset, len(line))
            if start < end:
                match = click.style(escape_controls(line[start:end]), bold=True, fg="yellow")
                pieces += [escape_controls(line[done:start]), match]
                done = end
        yield "".join([*pieces, escape_controls(line[done:])]).strip()
        offset += len(line)
