"""`sessions`."""

from typing import Any

import click

from tracekeep.cli import phrases
from tracekeep.cli.history import filter_options, history, limit_option
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import notice, print_json, print_table
from tracekeep.query.sessions import Session


@click.command("sessions")
@filter_options
@limit_option(50, "Sessions")
@json_option
@data_option
def sessions_command(as_json: bool, **filters: Any) -> None:
    """List Sessions, the latest first."""
    found = history().sessions(**filters)
    if as_json:
        print_json(found)
    elif not found.sessions:
        notice("No Session matches.")
    else:
        print_table(
            ["Session", "Runtime", "Last active", "Project", "Loops", "About"],
            [
                [each.short_id, each.runtime, phrases.local_time(each.last_active_at),
                 phrases.project_name(each.working_directory), each.loops, _about(each)]
                for each in found.sessions
            ],
        )  # fmt: skip
        if not found.complete:
            notice(f"Showing {len(found.sessions):,} of {found.total:,}; --limit 0 lists all.")


def _about(session: Session) -> str:
    kind = "subagent: " if session.delegated_from else "fork: " if session.forked_from else ""
    return kind + (session.name or session.opening or "")[:100]
