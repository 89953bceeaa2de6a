"""`sessions`."""

from typing import Any

import click

from tracekeep import wording
from tracekeep.api import ListFilters, Session
from tracekeep.cli import phrases
from tracekeep.cli.fresh import fresh_history, say_nothing_matches
from tracekeep.cli.history import filter_options, limit_option
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import notice, print_json
from tracekeep.cli.table import cut, is_narrow, print_table
from tracekeep.figures import last_parts


@click.command("sessions")
@filter_options(ListFilters)
@limit_option(50, "Sessions")
@json_option
@data_option
def sessions_command(as_json: bool, **filters: Any) -> None:
    """List Sessions, the latest first.

    A Session is one conversation with an agent, and a Loop one run of the agent in it.
    """
    kept = fresh_history(may_sync=not as_json)
    found = kept.sessions(**filters)
    if as_json:
        print_json(found)
        return
    if found.sessions and all(each.is_cycle for each in found.sessions):
        _print_cycles(found.sessions)
    elif found.sessions:
        _print_sessions(found.sessions)
    elif not found.cycles:
        say_nothing_matches("No Session matches.", kept, filters)
    if not found.complete:
        notice(f"Showing {len(found.sessions):,} of {found.total:,}; --limit 0 lists all.")
    if found.cycles:
        cycles = phrases.count(found.cycles, "decision cycle")
        notice(f"The ledger has {cycles}; --runtime ledger lists them.")


def _print_cycles(cycles: list[Session]) -> None:
    """A cycle has no project, and only its whole id names it."""
    rows = [[each.short_id, wording.local_time(each.last_active_at), each.items] for each in cycles]
    print_table(["Cycle", "Last active", "Items"], rows, right=(2,))


def _print_sessions(sessions: list[Session]) -> None:
    rows, narrow = [], is_narrow()
    for each in sessions:
        at, project = wording.local_time(each.last_active_at), last_parts(each.project)
        # What a Session is about tells it from the others, so that gets the room.
        facts = [at[:10], cut(project, 14)] if narrow else [at, project, str(each.loops)]
        facts += [each.file_use] if each.file_use else []
        rows.append([each.short_id, each.runtime, *facts, wording.about(each)])
    names = ["Active", "Project"] if narrow else ["Last active", "Project", "Loops"]
    names += ["File"] if sessions[0].file_use else []
    print_table(["Session", "Runtime", *names, "About"], rows, right=() if narrow else (4,))
