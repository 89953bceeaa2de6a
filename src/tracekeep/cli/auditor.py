"""The `tracekeep-verify` command: those of tracekeep's commands that need only a proof."""

from copy import copy
from typing import Any

import click

from tracekeep.cli.commands.ledger_why import why_command
from tracekeep.cli.commands.score import score_command
from tracekeep.cli.commands.verify import verify_command
from tracekeep.cli.main import Program, expand_paths
from tracekeep.errors import MissingExtraError

_OF_A_LEDGER = {"--url", "--owner", "--ledger"}
_FOR_ANCHORS = 'Timestamps and chains need more packages: pip install "tracekeep-verify[anchors]"'
_FOR_SESSIONS = (
    "This needs the whole of tracekeep, as a Session's proof does: pip install tracekeep"
)


class _Auditor(Program):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        return super().resolve_command(ctx, args if args[0] in self.commands else ["verify", *args])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.ClickException as error:
            if isinstance(error.__cause__, MissingExtraError):
                raise click.ClickException(_FOR_ANCHORS) from error
            raise
        except ModuleNotFoundError as error:
            is_ours = (error.name or "").partition(".")[0] == __name__.partition(".")[0]
            raise click.ClickException(_FOR_SESSIONS if is_ours else _FOR_ANCHORS) from error


def _from_a_proof(command: click.Command) -> click.Command:
    """The command with `--proof` required, and without the options that choose a ledger."""
    narrowed = copy(command)
    narrowed.params = [copy(one) for one in command.params if one.opts[0] not in _OF_A_LEDGER]
    for parameter in narrowed.params:
        parameter.required |= parameter.name == "proof"
    return narrowed


@click.group(
    "tracekeep-verify",
    cls=_Auditor,
    commands=[verify_command, _from_a_proof(score_command), _from_a_proof(why_command)],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="tracekeep-verify")
def main() -> None:
    """Check and score a ledger's proofs. With no command, it runs `verify`."""


expand_paths(main)
