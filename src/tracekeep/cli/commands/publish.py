"""`publish`."""

import click

from tracekeep.cli.history import history
from tracekeep.cli.ledger_options import chosen_ledger, ledger_options
from tracekeep.cli.options import json_option
from tracekeep.cli.output import echo, print_json
from tracekeep.cli.phrases import count


@click.command("publish")
@click.argument("session")
@click.option("--agent", metavar="NAME", help="Whose Trace gets it. Default: the runtime's name.")
@json_option
@ledger_options
def publish_command(session: str, agent: str | None, as_json: bool) -> None:
    """Put a Session's finished Loops into the ledger.

    Each becomes a decision cycle, with secrets masked. Publishing again adds only what is new.
    """
    report = history().publish(session, agent=agent, ledger=chosen_ledger())
    if as_json:
        print_json(report)
        return
    notes = {
        "already there": count(report.already_there, "record"),
        "published earlier in another form": count(report.changed_since, "record"),
        "left out as unfinished": count(report.unfinished_loops, "Loop"),
        "left out as inherited": count(report.inherited_loops, "Loop"),
    }
    records, cycles = count(report.new, "new record"), count(len(report.cycles), "cycle")
    done = f"Published {records} in {cycles} of {report.agent}"
    echo("; ".join([done, *(f"{n} {what}" for what, n in notes.items() if n[0] != "0")]) + ".")
