"""`tracekeep prove`."""

import sys
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource
from msgspec.structs import asdict

import tracekeep.ledger
from tracekeep.cli.history import history
from tracekeep.cli.ledger_options import (
    checkpoint_option,
    chosen_ledger,
    disclosure_options,
    ledger_options,
    notice_withheld,
    print_written,
)
from tracekeep.cli.options import item_option, json_option, number_option
from tracekeep.cli.output import echo, escape_controls, print_json
from tracekeep.cli.phrases import count
from tracekeep.errors import InvalidInputError, NoIndexError, NotFoundError
from tracekeep.model.item_refs import id_in_ref

if TYPE_CHECKING:
    from tracekeep.api import Session


def _moment(text: str) -> int | datetime:
    try:
        # Eight digits are a date; a time in milliseconds has had more since its second day.
        return int(text) if text.isdecimal() and len(text) != 8 else datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is neither an ISO 8601 time nor Unix milliseconds") from None


@click.command("prove")
@click.argument("subject", metavar="[SESSION|RECORD_ID]", required=False)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True),
    required=True,
    help="The file to write, or - for standard output.",
)
@number_option("--loop", "N", "Of a Session, only this Loop.")
@item_option("--item", "Of a Session, only this Item. Its short id also does as SUBJECT.")
@click.option("--upstream", is_flag=True, help="Also prove all that the record is built on.")
@click.option("--agent", metavar="AGENT", help="Prove this agent's Trace, or a part of it.")
@click.option("--cycle", "session_id", metavar="SESSION_ID", help="Only this cycle.")
@click.option("--since", type=_moment, metavar="TIME", help="Only what was logged from then on.")
@click.option("--until", type=_moment, metavar="TIME", help="Only what was logged before then.")
@checkpoint_option("An earlier checkpoint that the verifier holds, to link the proof to.")
@disclosure_options
@click.option(
    "--later-leaves/--no-later-leaves",
    default=True,
    help="Enclose the leaves after a cycle, which show that it is complete.",
)
@click.option("--exhaustive", is_flag=True, help="Enclose every anchor in scope.")
@json_option
@ledger_options
def prove_command(
    subject: str | None, output: str, checkpoints: tuple[str, ...], as_json: bool, **scope: Any
) -> None:
    """Write a proof that anyone can verify offline.

    Prove a Session's raw Records, or one record of the ledger, or with --agent a cycle, a time
    range or a whole Trace. A TIME is ISO 8601, in UTC unless it has an offset, or Unix
    milliseconds. Whatever holds a likely secret is withheld.
    """
    if as_json and output == "-":
        raise click.UsageError("--json needs a file for the proof")
    part = {name: scope.pop(name) for name in ("loop", "item")}
    if subject and (item_id := id_in_ref(subject)):
        named, _ = history().item(item_id)
        subject, part["item"] = f"{named.runtime}:{named.native_id}", item_id
    session = _session_named(subject) if subject else None
    if session is not None and not session.is_cycle:
        part["reveal_secrets"] = scope.pop("reveal_secrets")
        _refuse(scope, "the ledger's records")
        _prove_session(f"{session.runtime}:{session.native_id}", output, checkpoints, as_json, part)
        return
    if session is not None:
        subject, (scope["agent"], scope["session_id"]) = None, session.native_id.split("/", 1)
    _refuse(part, "a coding agent's Session")
    _prove_records(subject, output, checkpoints, as_json, scope)


def _session_named(name: str) -> "Session | None":
    """The Session that the name means, unless it means a record of the ledger."""
    try:
        chosen_ledger().record(name)
    except tracekeep.ledger.ErasedError:
        pass  # Its leaf can still be proved.
    except (NotFoundError, InvalidInputError) as no_record:
        if click.get_current_context().meta.get("ledger.url"):
            raise NotFoundError(
                f"on the server, {no_record}. If it is a Session's id, leave out --url: "
                "a Session is proved from the data folder."
            ) from None
        try:
            return history().session(name)
        except (NotFoundError, NoIndexError):
            raise NotFoundError(f"no Session's id begins with {name!r}, and {no_record}") from None
    return None


def _refuse(options: dict[str, Any], meant_for: str) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        given = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
        if given and option.name in options:
            raise click.UsageError(f"{option.opts[0]} is for proofs of {meant_for}")


def _prove_session(
    name: str, output: str, checkpoints: tuple[str, ...], as_json: bool, part: dict[str, Any]
) -> None:
    if part["loop"] is not None and part["item"] is not None:
        raise click.UsageError("give --loop or --item, not both")
    summary = history().prove(
        name, sys.stdout.buffer if output == "-" else output, checkpoint=checkpoints, **part
    )
    if as_json:
        print_json({"file": output, **asdict(summary)})
        return
    message = f"Wrote {count(summary.records, 'Record')} of {summary.scope}."
    if summary.withheld:
        message += (
            f" Withheld {count(summary.withheld, 'Record')} with secrets; see --reveal-secrets."
        )
        message += " `verify` needs --partial."
    echo(f"{message} It verifies with the key {summary.key}", err=True)


def _prove_records(
    record_id: str | None,
    output: str,
    checkpoints: tuple[str, ...],
    as_json: bool,
    scope: dict[str, Any],
) -> None:

    ledger, secrets = chosen_ledger(), list[str]()
    try:
        lines = ledger.proof(record_id, checkpoint=checkpoints, on_secrets=secrets.extend, **scope)
    except InvalidInputError as error:
        raise click.UsageError(escape_controls(str(error))) from error
    if output == "-":
        sys.stdout.buffer.writelines(lines)
    else:
        tracekeep.ledger.save_proof(lines, output)
        if as_json:
            print_json({"file": output, "key": ledger.key(), "withheld_for_secrets": secrets})
        else:
            print_written(output, ledger.key())
    notice_withheld(secrets, scope)
