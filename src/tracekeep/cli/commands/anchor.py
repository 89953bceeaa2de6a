"""`tracekeep anchor`, and anchoring under `watch` and `serve`."""

import re
from contextlib import AbstractContextManager

import click

import tracekeep.ledger
from tracekeep.cli.ledger_options import admin_options, chosen_place, print_value, utc_text
from tracekeep.cli.options import chosen_folder, json_option, number_option
from tracekeep.cli.output import echo, escape_controls, notice, print_json, print_table
from tracekeep.cli.phrases import count
from tracekeep.errors import InvalidInputError
from tracekeep.folder import StrPath

_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_FILE = click.Path(exists=True, dir_okay=False)


def _interval(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,9}) ?([dhms])", text.strip().lower())
    if not found or not int(found[1]):
        raise ValueError(f"{text!r} is not a length of time such as 90s, 15m, 1h or 1d")
    return int(found[1]) * _SECONDS[found[2]]


def _interval_text(seconds: int) -> str:
    return next(f"{seconds // size}{unit}" for unit, size in _SECONDS.items() if not seconds % size)


def _anchors() -> "tracekeep.ledger.Anchors":

    where, key_file = chosen_place()
    return click.get_current_context().with_resource(
        tracekeep.ledger.Anchors(where, key_file=key_file)
    )


@click.group("anchor", invoke_without_command=True, subcommand_metavar="[COMMAND]")
@click.option("--tsa", metavar="URL", help="An RFC 3161 timestamp authority.")
@click.option("--tsa-cert", type=_FILE, help="Its root certificate, to check its answers at once.")
@click.option("--witness", metavar="URL", help="A C2SP witness.")
@click.option("--witness-key", metavar="KEY", help="Its verifier key, or a file that holds it.")
@click.option("--chain", metavar="URL", help="An EVM node's JSON-RPC endpoint.")
@click.option("--chain-key", type=_FILE, help="The private key of the account that pays for gas.")
@number_option(
    "--max-gwei",
    "NUMBER",
    "The highest gas price to pay.",
    whole=False,
    default=100,
    show_default=True,
)
@click.option(
    "--every",
    type=_interval,
    metavar="TIME",
    help="Have `watch` and `serve` anchor with the endpoints named here this often, such as 1h.",
)
@json_option
@admin_options
@click.pass_context
def anchor_command(
    ctx: click.Context,
    tsa: str | None,
    tsa_cert: str | None,
    witness: str | None,
    witness_key: str | None,
    chain: str | None,
    chain_key: str | None,
    max_gwei: float,
    every: int | None,
    as_json: bool,
) -> None:
    """Lodge checkpoints where the key holder cannot change them.

    One anchor covers all agents, and only hashes are sent. Endpoints are remembered: with none
    named, all those are used.
    """
    for url, key, name in (
        (tsa, tsa_cert, "tsa"),
        (witness, witness_key, "witness"),
        (chain, chain_key, "chain"),
    ):
        if key and not url:
            raise click.UsageError(f"a key or certificate was given without --{name}")
    endpoints = [
        tracekeep.ledger.Endpoint("timestamp", tsa or "", tsa_cert or "", every),
        tracekeep.ledger.Endpoint("witness", witness or "", witness_key or "", every),
        tracekeep.ledger.Endpoint("chain", chain or "", chain_key or "", every, max_gwei),
    ]
    endpoints = [endpoint for endpoint in endpoints if endpoint.url]
    if every and not endpoints:
        raise click.UsageError("--every goes with --tsa, --witness or --chain")
    if ctx.invoked_subcommand:
        if endpoints or as_json:
            raise click.UsageError(f"options go after `{ctx.invoked_subcommand}`")
        return
    anchors = _anchors()
    try:
        outcomes = anchors.anchor([anchors.add(endpoint) for endpoint in endpoints] or None)
    except InvalidInputError as error:
        raise click.UsageError(escape_controls(str(error))) from error
    if as_json:
        print_json({"anchors": outcomes})
    else:
        for outcome in outcomes:
            _print_outcome(outcome, quiet=False)
    if any(outcome.error for outcome in outcomes):
        raise click.exceptions.Exit(1)


@anchor_command.command("list")
@json_option
@admin_options
def list_command(as_json: bool) -> None:
    """List the endpoints, and how it stands with each."""
    outcomes = _anchors().status()
    if as_json:
        print_json({"anchors": outcomes})
    elif outcomes:
        rows = [
            (
                one.name,
                one.every and _interval_text(one.every),
                utc_text(one.anchored_at) if one.anchored_at else "never",
                one.error,
            )
            for one in outcomes
        ]
        print_table(("endpoint", "every", "last anchor", "error"), rows)
    else:
        notice("No endpoints yet. `tracekeep anchor --help` says how to name one.")


@anchor_command.command("remove")
@click.argument("name")
@click.option("--overrule", is_flag=True, help="It is wrong that this ledger is behind: sign on.")
@admin_options
def remove_command(name: str, overrule: bool) -> None:
    """Stop using an endpoint, given by name or URL. Its anchors stay."""
    _anchors().remove(name, overrule=overrule)


@anchor_command.command("check")
@click.argument("proofs", nargs=-1, metavar="[PROOF]...", type=click.Path(exists=True))
@json_option
@admin_options
def check_command(proofs: tuple[str, ...], as_json: bool) -> None:
    """Find out whether this ledger is behind its own anchors.

    Run it after restoring a backup. It asks witnesses and chains, and reads the anchors in any
    PROOF that the ledger made earlier.
    """
    unasked = _anchors().check(proofs)
    if as_json:
        print_json({"behind": False, "unasked": unasked})
    else:
        click.echo("No anchor that could be checked is ahead of this ledger.")
        for name, error in unasked.items():
            notice(f"Could not ask {name}: {error}")
    if unasked:
        raise click.exceptions.Exit(1)


@anchor_command.command("new-log")
@json_option
@admin_options
def new_log_command(as_json: bool) -> None:
    """Let a ledger that is behind go on under a new name and key.

    All records are kept. Prints the new verifier key, which verifiers and witnesses will need.
    """
    print_value("key", _anchors().new_log(), as_json)


def scheduled_anchors(
    where: StrPath | None = None, key_file: StrPath | None = None
) -> AbstractContextManager[None]:

    return tracekeep.ledger.anchoring(
        where or chosen_folder(),
        key_file=key_file,
        on_outcome=_print_outcome,
        on_error=lambda error: notice(f"Not anchored: {error}"),
    )


def _print_outcome(outcome: "tracekeep.ledger.Outcome", quiet: bool = True) -> None:
    if outcome.is_new and outcome.anchored_at is not None:
        held = f"{count(outcome.size, 'checkpoint')} as of {utc_text(outcome.anchored_at)}"
        echo(f"Anchored with {outcome.name}: {held}.")
    elif not (quiet or outcome.error):
        echo(f"Nothing new to anchor with {outcome.name}.")
    if outcome.error:
        notice(f"Failed: {outcome.name}: {outcome.error}")
