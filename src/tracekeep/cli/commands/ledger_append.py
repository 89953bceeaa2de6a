"""`tracekeep ledger append`."""

from collections import Counter
from functools import partial
from io import BufferedIOBase
from itertools import chain
from typing import Any

import click

from tracekeep.cli.ledger_options import chosen_ledger, ledger_options
from tracekeep.cli.options import json_option
from tracekeep.cli.output import notice, print_json
from tracekeep.cli.phrases import count
from tracekeep.errors import InvalidInputError, TracekeepError

_CHUNK_BYTES = 1024 * 1024


@click.command("append")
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
    """
    from tracekeep.ledger import read_batches

    ledger = chosen_ledger(agent_key)
    batches = read_batches(iter(partial(file.read1, _CHUNK_BYTES), b""))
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
