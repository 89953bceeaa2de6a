"""`tracekeep ledger`: agents, records, keys and checkpoints."""

import sys
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable
from functools import partial
from io import BufferedIOBase
from itertools import chain
from typing import Any

import click

import tracekeep.ledger
from tracekeep.cli.commands.ledger_admin import (
    attach_command,
    erase_command,
    move_command,
    owner_command,
    rotate_key_command,
)
from tracekeep.cli.commands.ledger_pending import pending_command
from tracekeep.cli.commands.ledger_public import public_command
from tracekeep.cli.commands.ledger_why import why_command
from tracekeep.cli.ledger_options import (
    admin_options,
    chosen_ledger,
    disclosure_options,
    ledger_options,
    notice_withheld,
    print_value,
    print_written,
)
from tracekeep.cli.options import json_option, number_option
from tracekeep.cli.output import echo, escape_controls, notice, print_json, print_table
from tracekeep.cli.phrases import count
from tracekeep.errors import InvalidInputError, TracekeepError

_CHUNK_BYTES = 1024 * 1024


@click.group(
    "ledger",
    commands=[
        attach_command,
        erase_command,
        move_command,
        owner_command,
        public_command,
        pending_command,
        rotate_key_command,
        why_command,
    ],
)
@admin_options
def ledger_command() -> None:
    """Write and read agents' signed Traces."""


@ledger_command.command("agents")
@json_option
@ledger_options
def agents_command(as_json: bool) -> None:
    """List the agents."""
    agents = chosen_ledger().agents()
    if as_json:
        print_json({"agents": agents})
    elif agents:
        rows = [
            (one.name, one.agent_id, one.owner, one.records, "yes" if one.public_key else "no")
            for one in agents
        ]
        print_table(("name", "id", "owner", "records", "signs"), rows)
    else:
        notice("No agents yet. `tracekeep ledger append` adds one with its first record.")


@ledger_command.command("records")
@click.argument("agent")
@click.option("--cycle", metavar="SESSION_ID", help="List one cycle, oldest first.")
@number_option("--limit", "NUMBER", "0 lists all.", default=50, show_default=True)
@json_option
@ledger_options
def records_command(agent: str, cycle: str | None, limit: int, as_json: bool) -> None:
    """List an agent's records, newest first."""
    from itertools import islice

    ledger = chosen_ledger()
    found = iter(
        ledger.trace(agent) if cycle is None else ledger.session(agent, cycle, closings=True)
    )
    records = list(islice(found, limit or None))
    complete = next(found, None) is None
    if as_json:
        return print_json({"records": records, "complete": complete})
    rows = [
        (one["sequence"], one["record_id"], one.get("behavior", "(erased)"), one["session_id"])
        for one in records
    ]
    print_table(("position", "record", "behavior", "cycle"), rows)
    return None if complete else notice("There are more; `--limit 0` lists all.")


@ledger_command.command("export")
@click.argument("agent")
@click.argument("folder", type=click.Path(file_okay=False))
@disclosure_options
@json_option
@ledger_options
def export_command(agent: str, folder: str, as_json: bool, **shown: Any) -> None:
    """Write a Trace as a public folder for any web host.

    It holds the records with their checkpoint, anchors and score. Records that hold likely
    secrets are withheld. `verify` checks a copy of it.
    """
    ledger, secrets = chosen_ledger(), list[str]()
    files = ledger.export(agent, folder, on_secrets=secrets.extend, **shown)
    if as_json:
        print_json({"files": files, "key": ledger.key(), "withheld_for_secrets": secrets})
    else:
        print_written(folder, ledger.key())
    notice_withheld(secrets, shown)


@ledger_command.command("key")
@click.option("--all", "every", is_flag=True, help="Print retired keys too, oldest first.")
@json_option
@ledger_options
def key_command(every: bool, as_json: bool) -> None:
    """Print the log's verifier key, for others to pin."""
    keys = chosen_ledger().keys()
    if as_json:
        print_json({"key": keys[-1], "retired": keys[:-1]})
    else:
        echo("\n".join(keys if every else keys[-1:]))


@ledger_command.command("agent-key")
@click.argument("agent")
@click.argument("file", type=click.Path(dir_okay=False))
@click.option("--replace", is_flag=True, help="Replace a key that the agent registered before.")
@json_option
@ledger_options
def agent_key_command(agent: str, file: str, replace: bool, as_json: bool) -> None:
    """Register an agent's own signing key.

    FILE holds the private key, and is made if it is missing. From then on the agent's records
    must be signed with it. Prints the verifier key.
    """
    print_value("key", chosen_ledger().use_agent_key(agent, file, replace=replace), as_json)


@ledger_command.command("checkpoint")
@click.argument("agent")
@json_option
@ledger_options
def checkpoint_command(agent: str, as_json: bool) -> None:
    """Print an agent's latest signed checkpoint."""
    note = chosen_ledger().checkpoint(agent)
    if as_json:
        print_json({"checkpoint": note})
    else:  # As bytes: the signature covers the line ends, and the dash is not ASCII.
        click.echo(escape_controls(note).encode(), nl=False)


@ledger_command.command("leaves")
@click.argument("agent")
@json_option
@ledger_options
def leaves_command(agent: str, as_json: bool) -> None:
    """Print each leaf of an agent's tree in base64, one a line."""
    leaves = chosen_ledger().leaves(agent)
    if as_json:
        print_json({"leaves": list(leaves)})
    else:
        sys.stdout.buffer.writelines(b64encode(leaf) + b"\n" for leaf in leaves)


@ledger_command.command("append")
@click.argument("file", type=click.File("rb"), default="-")
@click.option("--dry-run", is_flag=True, help="Check the records and store nothing.")
@click.option(
    "--agent-key",
    type=click.Path(exists=True, dir_okay=False),
    help="Sign the records with the private key in this file.",
)
@json_option
@ledger_options
def append_command(
    file: BufferedIOBase, dry_run: bool, agent_key: str | None, as_json: bool
) -> None:
    """Append records from a JSON or JSONL file, or from stdin.

    Prints each record's id once it is durable. What a record omits is filled in, and its
    agent_id may be a name. A bad record fails alone, and the exit status is then 1.

    A file of OpenTelemetry's spans (OTLP, in JSON or binary, gzipped or not) becomes cycles.
    """
    ledger = chosen_ledger(agent_key)
    start = file.read1(_CHUNK_BYTES)
    chunks = chain([start], iter(partial(file.read1, _CHUNK_BYTES), b""))
    if tracekeep.ledger.is_otlp(start):
        return _append_spans(ledger, chunks, dry_run, as_json)
    batches = tracekeep.ledger.read_batches(chunks)
    if dry_run:  # It stores nothing for a later batch to cite, so the whole file is one batch.
        batches = iter([list(chain.from_iterable(batches))])
    tally = Counter(appended=0, duplicates=0, failed=0)
    results: list[Any] = []
    for batch in batches:
        answers = ledger.append_many([body for _, body in batch], dry_run=dry_run)
        stored = []
        for (place, _), answer in zip(batch, answers, strict=True):
            result: Any = answer
            if isinstance(answer, TracekeepError):
                tally["failed"] += 1
                notice(f"{place}: {answer}")
                field = getattr(answer, "field", None)
                result = {"place": place, "error": str(answer), "field": field}
            else:
                tally["duplicates" if answer.is_duplicate else "appended"] += 1
                stored.append(answer.record_id)
            if as_json:
                results.append(result)
        if stored and not (as_json or dry_run):
            click.echo("\n".join(stored))
    if not tally.total():
        raise InvalidInputError("the input holds no records")
    if as_json:
        print_json({**tally, "dry_run": dry_run, "results": results})
    else:
        click.echo(
            f"{'Would append' if dry_run else 'Appended'} {count(tally['appended'], 'record')}; "
            f"{tally['duplicates']:,} already stored, {tally['failed']:,} refused.",
            err=True,
        )
    if tally["failed"]:
        raise click.exceptions.Exit(1)
    return None


def _append_spans(
    ledger: "tracekeep.ledger.Ledger", chunks: Iterable[bytes], dry_run: bool, as_json: bool
) -> None:
    received = ledger.spans.append(chunks, dry_run=dry_run)
    for reason in received.reasons:
        notice(reason)
    if not (received.accepted or received.refused):
        raise InvalidInputError("the input holds no spans")
    if as_json:
        print_json(received)
    else:
        took = f"{'Would take' if dry_run else 'Took'} {count(received.accepted, 'span')}"
        click.echo(f"{took}; {received.refused:,} refused.", err=True)
    if received.refused:
        raise click.exceptions.Exit(1)
