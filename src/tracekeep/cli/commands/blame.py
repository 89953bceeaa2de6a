"""`blame`."""

import os
import re
import sys
from itertools import groupby
from typing import TYPE_CHECKING

import click

from tracekeep import api, wording
from tracekeep.api import History
from tracekeep.cli.fresh import fresh_history
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import echo, notice, print_json, print_table
from tracekeep.control_codes import one_line
from tracekeep.figures import cost, count
from tracekeep.model.item_refs import item_ref

if TYPE_CHECKING:
    from tracekeep.api import Blame, LineRun

_LINES = re.compile(r"(.+):([0-9]{1,12})(?:([-,])([0-9]{1,12})?)?", re.DOTALL)
_WIDTH = 160


@click.command("blame")
@click.argument("target", metavar="[FILE[:FROM[-TO]]|REV..REV]", required=False)
@click.option("--commit", metavar="REV", help="A commit, or a range such as main..HEAD.")
@click.option(
    "-C",
    "--repository",
    type=click.Path(exists=True, file_okay=False),
    default=".",
    help="Start in this folder.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "json", "agent-trace"], case_sensitive=False),
    help="Default: markdown for a range, and else text.",
)
@click.option("--prove", is_flag=True, help="Write a proof of the Records behind the answer to -o.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="The file for the proof, or - for standard output.",
)
@click.option("--reveal-secrets", is_flag=True, help="Do not withhold or mask likely secrets.")
@json_option
@data_option
def blame_command(
    target: str | None,
    commit: str | None,
    repository: str,
    form: str | None,
    prove: bool,
    output: str | None,
    reveal_secrets: bool,
    as_json: bool,
) -> None:
    """Find the Session and request behind lines or commits.

    It matches archived edits with what git shows, and needs no hooks. Lines without evidence are
    unknown. A range is summed up as Markdown for a pull request, with secrets masked.
    """
    if (target is None) == (commit is None):
        raise click.UsageError("give either a file or --commit")
    if prove != (output is not None):
        raise click.UsageError("--prove and -o go together")
    if as_json and (form not in (None, "json", "agent-trace") or output == "-"):
        raise click.UsageError("--json cannot go with another format, or with -o -")
    file, first, last = _file_and_lines(repository, target or "")
    if target and re.search(r"(?<![/\\.])\.\.(?![/\\])", target) and not os.path.lexists(file):
        commit = target
    form = form or ("json" if as_json else "markdown" if ".." in (commit or "") else "text")
    kept = fresh_history(may_sync=form in ("text", "markdown"))
    is_shared = form in ("markdown", "agent-trace") or ".." in (commit or "")
    with History(kept.folder, masked=is_shared and not reveal_secrets) as asked:
        asked.warn_behind = False
        if commit is None:
            blame = asked.blame(file, first, last)
        else:
            blame = asked.blame_commit(commit, repository)
    if output != "-":
        _print(blame, form)
    if output is not None:
        _prove(kept, blame, output, reveal_secrets)


def _file_and_lines(folder: str, target: str) -> tuple[str, int | None, int | None]:
    """A file whose own name ends like a range of lines is that file."""
    path = target if folder == "." else os.path.join(folder, target)
    if os.path.lexists(path) or not (found := _LINES.fullmatch(path)):
        return path, None, None
    first, last = int(found[2]), int(found[4]) if found[4] else None if found[3] else int(found[2])
    if first < 1 or (last is not None and last < first):
        raise click.UsageError("lines count from 1, and TO cannot be before FROM")
    return found[1], first, last


def _print(blame: "Blame", form: str) -> None:
    if form == "json":
        print_json(blame)
    elif form == "agent-trace":
        print_json(api.as_agent_trace(blame))
    elif form == "markdown":
        echo(api.as_markdown(blame), nl=False)
    else:
        (_print_sessions if blame.commits else _print_runs)(blame)
        echo(f"\n{wording.traced_share(blame)}")
        for note in blame.notes:
            notice(note)


def _print_runs(blame: "Blame") -> None:
    width, before = 2 * len(str(blame.runs[-1].last if blame.runs else 0)) + 1, None
    for _, group in groupby(blame.runs, lambda run: run.item_id):
        run, *more = group
        last = more[-1].last if more else run.last
        span = str(last) if run.first == last else f"{run.first}-{last}"
        commit = "several " if more else run.commit[:8] if run.commit else "not yet "
        start = f"{click.style(span.ljust(width), bold=True)}  {commit}"
        click.echo(f"{start}  {one_line(_facts(run))}")
        for label, field in (
            ("asked", "request"),
            ("steered", "steering"),
            ("said", "explanation"),
        ):
            if (text := getattr(run, field)) and text != getattr(before, field, None):
                echo(f"{'':{width}}  {label + ':':8}  {wording.shortened(text, _WIDTH)}")
        before = run if run.session else before


def _facts(run: "LineRun") -> str:
    if run.session is None:
        return "unknown"
    facts = (
        f"{run.runtime} {run.short_id}{' (subagent)' if run.subagent else ''}",
        run.model,
        wording.local_time(run.occurred_at),
        item_ref(run.item_id or 0),
        f"{run.rule}, {run.strength}",
    )
    return "  ".join(fact for fact in facts if fact)


def _print_sessions(blame: "Blame") -> None:
    for commit in blame.commits:
        echo(f"{commit.commit[:10]} {one_line(commit.subject)}")
    rows = [
        [
            each.short_id,
            each.runtime,
            f"+{each.lines:,} -{each.lines_removed:,}",
            f"{each.rule}, {each.strength}",
            cost(each.cost_usd),
            each.requests[0] if each.requests else each.title or "",
        ]
        for each in blame.sessions
    ]
    click.echo()
    if rows:
        print_table(
            ["Session", "Runtime", "Lines", "Evidence", "Cost", "Request"], rows, right=(4,)
        )
    else:
        click.echo("The Session is unknown.")


def _prove(kept: History, blame: "Blame", output: str, reveal_secrets: bool) -> None:
    to = sys.stdout.buffer if output == "-" else output
    proofs = kept.prove_blame(blame, to, reveal_secrets=reveal_secrets)
    records = count(sum(each.records for each in proofs), "Record")
    message = f"Wrote {records} of {count(len(proofs), 'Session')}."
    if withheld := sum(each.withheld for each in proofs):
        message += f" Withheld {count(withheld, 'Record')} with secrets: `verify` needs --partial."
    echo(f"{message} It verifies with the key {proofs[0].key}", err=True)
