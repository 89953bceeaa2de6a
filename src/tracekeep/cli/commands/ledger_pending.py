"""`tracekeep ledger pending`."""

import click

from tracekeep.cli.ledger_options import chosen_ledger, ledger_options, utc_text
from tracekeep.cli.options import json_option, number_option
from tracekeep.cli.output import notice, print_json, print_table


@click.command("pending")
@click.argument("agent", required=False)
@number_option("--limit", "NUMBER", "Of each kind. 0 lists all.", default=50, show_default=True)
@json_option
@ledger_options
def pending_command(agent: str | None, limit: int, as_json: bool) -> None:
    """List spooled steps, unfinished cycles and pending Actings.

    It first sends the steps that ended processes have left in the spool. If the ledger is out of
    reach, it lists only the spool, and the exit status is 1.
    """
    pending = chosen_ledger().pending(agent)
    sections = {
        "Spooled steps": pending.spooled,
        "Steps that the ledger refused": pending.refused,
        "Unfinished cycles, with their last steps": pending.cycles,
        "Pending Actings": pending.actings,
    }
    if as_json:
        print_json(pending)
    elif not (any(sections.values()) or pending.traces or pending.unreachable):
        notice("Nothing is pending.")
    for title, found in () if as_json else sections.items():
        if found:
            click.secho(f"{title}: {len(found):,}", bold=True)
            rows = [
                (
                    one.agent,
                    one.session_id,
                    one.record_id,
                    utc_text(one.time),
                    one.what,
                    one.summary if found is pending.actings else one.reason,
                )
                for one in found[: limit or None]
            ]
            last = "summary" if found is pending.actings else "why"
            print_table(("agent", "cycle", "record", "time", "step", last), rows)
            if len(rows) < len(found):
                notice("There are more; `--limit 0` lists all.")
    if pending.traces and not as_json:
        click.secho(f"Traces that wait for more spans: {len(pending.traces):,}", bold=True)
        waiting = [(one.trace_id, one.spans, utc_text(one.time)) for one in pending.traces]
        print_table(("trace", "spans", "latest"), waiting[: limit or None])
    if pending.spooled_span_files:
        notice(f"Files of spans that are still spooled: {pending.spooled_span_files:,}.")
    for path in pending.other_spools:
        notice(f"{path} holds steps for another ledger, owner or API key.")
    if pending.other_spools:
        notice(f"The files for this one begin with {pending.spool}.")
    if pending.unreachable:
        notice(f"Cycles and Actings are not listed: {pending.unreachable}")
        raise click.exceptions.Exit(1)
