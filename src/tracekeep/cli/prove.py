"""`tracekeep prove`."""

import sys
from datetime import datetime
from typing import Any

import click

from tracekeep.cli.ledger_options import checkpoint_option, chosen_ledger, ledger_options
from tracekeep.cli.options import json_option
from tracekeep.cli.output import inert, print_json
from tracekeep.errors import InvalidInputError


def _moment(text: str) -> int | datetime:
    try:
        # Eight digits are a date; a time in milliseconds has had more since its second day.
        return int(text) if text.isdecimal() and len(text) != 8 else datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is neither an ISO 8601 time nor Unix milliseconds") from None


@click.command("prove")
@click.argument("record_id", required=False)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True),
    required=True,
    help="The file to write, or - for standard output.",
)
@click.option("--upstream", is_flag=True, help="Also prove all that the record is built on.")
@click.option("--agent", metavar="AGENT", help="Prove this agent's Trace, or a part of it.")
@click.option("--cycle", "session_id", metavar="SESSION_ID", help="Only this cycle.")
@click.option("--since", type=_moment, metavar="TIME", help="Only what was logged from then on.")
@click.option("--until", type=_moment, metavar="TIME", help="Only what was logged before then.")
@checkpoint_option("An earlier checkpoint that the verifier holds, to link the proof to.")
@click.option("--withhold", multiple=True, metavar="RECORD_ID", help="Leave this body out.")
@click.option("--content/--no-content", default=True, help="Enclose the payloads that are cited.")
@click.option("--exhaustive", is_flag=True, help="Make even an old cycle provably complete.")
@json_option
@ledger_options
def prove_command(
    record_id: str | None, output: str, checkpoints: tuple[str, ...], as_json: bool, **scope: Any
) -> None:
    """Write a proof that anyone can verify offline.

    Prove one record, or with --agent a cycle, a time range or a whole Trace. A TIME is ISO 8601,
    in UTC unless it has an offset, or Unix milliseconds.
    """
    from tracekeep.ledger import save_proof

    if as_json and output == "-":
        raise click.UsageError("--json needs a file for the proof")
    ledger = chosen_ledger()
    try:
        lines = ledger.proof(record_id, checkpoint=checkpoints, **scope)
    except InvalidInputError as error:
        raise click.UsageError(inert(str(error))) from error
    if output == "-":
        sys.stdout.buffer.writelines(lines)
        return
    save_proof(lines, output)
    if as_json:
        print_json({"file": output, "key": ledger.key()})
    else:
        click.echo(inert(f"Wrote {output}. It verifies with the key {ledger.key()}"), err=True)
