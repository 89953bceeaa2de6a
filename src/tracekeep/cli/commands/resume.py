"""`resume`."""

import click

from tracekeep.cli.fresh import fresh_history
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import notice, print_json
from tracekeep.figures import count
from tracekeep.shell_lines import SHELLS, shell_line, users_shell


@click.command("resume")
@click.argument("session")
@click.option("--run", is_flag=True, help="Run the command, in that folder.")
@click.option(
    "--shell",
    type=click.Choice(SHELLS),
    help="Quote for this shell; sh also suits zsh and fish. Default: yours.",
)
@json_option
@data_option
def resume_command(session: str, run: bool, shell: str | None, as_json: bool) -> None:
    """Print the command that goes on with a Session.

    SESSION is its id, the start of it, `last`, or a hit's id. If the runtime has deleted its files,
    they are restored first. To go on in another runtime, see `show --brief`.
    """
    if run and as_json:
        raise click.UsageError("choose --run or --json")
    kept = fresh_history(may_sync=not as_json)
    plan = kept.resume(session)
    if as_json:
        print_json(plan)
        return
    if plan.restored:
        notice(f"Restored {count(len(plan.restored), 'file')}, such as {plan.restored[0]}")
    for note in plan.notes:
        notice(note)
    if run:
        name = f"{plan.session.runtime}:{plan.session.native_id}"
        raise SystemExit(kept.resume(name, run=True).exit_code)
    for problem in plan.problems:
        notice(problem)
    click.echo(shell_line(plan.folder, [*plan.first, plan.command], shell or users_shell()))
