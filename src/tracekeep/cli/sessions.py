"""`sessions`."""

from typing import Any

import click

from tracekeep.cli import phrases
from tracekeep.cli.fresh import fresh_history
from tracekeep.cli.history import file_option, filter_options, limit_option
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import notice, print_json, print_table


@click.command("sessions")
@filter_options
@file_option
@limit_option(50, "Sessions")
@json_option
@data_option
def sessions_command(as_json: bool, **filters: Any) -> None:
    """List Sessions, the latest first."""
    found = fresh_history(may_sync=not as_json).sessions(**filters)
    if as_json:
        print_json(found)
    elif not found.sessions:
        notice("No Session matches.")
    else:
        print_table(
            ["Session", "Runtime", "Last active", "Project", "Loops", "About"],
            [
                [each.short_id, each.runtime, phrases.local_time(each.last_active_at),
                 phrases.project_name(each.working_directory), each.loops, phrases.about(each)]
                for each in found.sessions
            ],
        )  # fmt: skip
        if not found.complete:
            notice(f"Showing {len(found.sessions):,} of {found.total:,}; --limit 0 lists all.")
