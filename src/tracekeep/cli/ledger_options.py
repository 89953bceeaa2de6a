"""What the ledger's commands share: above all, the options that choose a ledger."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import tracekeep.ledger
from tracekeep.cli.options import F, chosen_folder, data_option, together
from tracekeep.cli.output import echo, notice, print_json

URL_VARIABLE = "TRACEKEEP_LEDGER"
UNSIGNED_SCOPE = "(the scope is not signed)"


class PathOrUrl(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        from tracekeep.ledger.proofs.files import is_url

        return value if is_url(value) else super().convert(value, param, ctx)


def _remember(ctx: click.Context, option: click.Parameter, value: str | None) -> None:
    if value is not None:
        ctx.meta[f"ledger.{option.name}"] = value


def _option(name: str, about: str, **settings: Any) -> Callable[[F], F]:
    return click.option(name, expose_value=False, callback=_remember, help=about, **settings)


_LEDGER = f"Use the ledger at this postgresql:// URL. Default: ${URL_VARIABLE}."
# `chosen_place` reads these.
admin_options = together(_option("--ledger", _LEDGER, metavar="URL"), data_option)
# `chosen_ledger` reads these.
ledger_options = together(
    _option("--url", "Use a server, with the key in $TRACEKEEP_API_KEY.", metavar="URL"),
    _option("--owner", "Use only this owner's data.", metavar="NAME"),
    admin_options,
)
key_option = click.option(
    "--key",
    "keys",
    multiple=True,
    metavar="KEY",
    help="A verifier key that you trust, as `ledger key` prints it, or a file of them. "
    "May be repeated.",
)
partial_option = click.option(
    "--partial", is_flag=True, help="Accept a proof that does not show all that is in its scope."
)
# What a proof shows of the records in its scope.
disclosure_options = together(
    click.option("--withhold", multiple=True, metavar="RECORD_ID", help="Leave this body out."),
    click.option(
        "--content/--no-content", default=True, help="Enclose the payloads that are cited."
    ),
    click.option("--reveal-secrets", is_flag=True, help="Show what holds likely secrets too."),
)


def notice_withheld(secrets: list[str], options: dict[str, Any]) -> None:
    from tracekeep.ledger.proofs.withholding import secrets_notice

    if secrets:
        notice(secrets_notice(secrets))
    elif options["withhold"] or not (options["content"] and options.get("later_leaves", True)):
        notice("A proof that leaves something out verifies only with --partial.")


def print_written(path: str, key: str) -> None:
    echo(f"Wrote {path}. It verifies with the key {key}", err=True)


def require_key(keys: tuple[str, ...]) -> None:
    if not keys:
        raise click.UsageError(
            "give the log's verifier key with --key. Whoever made the proof prints it with "
            "`tracekeep ledger key`; get it from them in a way that you trust, not with the proof."
        )


def checkpoint_option(description: str) -> Callable[[F], F]:
    path = click.Path(exists=True, dir_okay=False)
    return click.option("--checkpoint", "checkpoints", type=path, multiple=True, help=description)


# `chosen_trust` reads these.
trust_options = together(
    _option(
        "--tsa-cert",
        "The root certificate of a timestamp authority that you trust. May be repeated.",
        type=click.Path(exists=True, dir_okay=False),
        multiple=True,
    ),
    _option(
        "--witness-key",
        "The key of a witness that you trust, or a file of them. May be repeated.",
        metavar="KEY",
        multiple=True,
    ),
    _option(
        "--chain-rpc",
        "An EVM node that you trust, to be asked for anchors on its chain. May be repeated.",
        metavar="URL",
        multiple=True,
    ),
    _option(
        "--level",
        "Fail unless anchors of this level or a higher one cover every record.",
        type=click.Choice(["signed", "timestamped", "witnessed", "on-chain"]),
        default="signed",
    ),
)


def chosen_trust() -> "tracekeep.ledger.Trust":

    meta = click.get_current_context().meta
    roots = {name: meta[f"ledger.{name}"] for name in ("tsa_cert", "witness_key", "chain_rpc")}
    return tracekeep.ledger.Trust(**roots, level=meta["ledger.level"])


def chosen_place() -> tuple[str | Path, Path | None]:
    """Return where the ledger is and, if that does not tell, its key file."""
    folder, meta = chosen_folder(), click.get_current_context().meta
    url = meta.get("ledger.ledger", os.environ.get(URL_VARIABLE) or None)
    if url is None:
        return folder, None

    if not tracekeep.ledger.is_postgres(url):
        hint = f"--ledger or ${URL_VARIABLE}"
        raise click.BadParameter("expected postgresql://USER@HOST/DATABASE", param_hint=hint)
    return url, tracekeep.ledger.key_file(folder, shared=True)


def chosen_ledger(agent_key: str | None = None) -> "tracekeep.ledger.Ledger":

    ctx = click.get_current_context()
    url, owner = ctx.meta.get("ledger.url"), ctx.meta.get("ledger.owner")
    if url is not None and "://" not in url:
        raise click.BadParameter("expected http://HOST:PORT or https://HOST", param_hint="--url")
    if url and "ledger.ledger" in ctx.meta:
        raise click.UsageError("give --url for a server or --ledger for a database, not both")
    where, key_file = (url, None) if url else chosen_place()
    return ctx.with_resource(
        tracekeep.ledger.Ledger(where, owner=owner, key_file=key_file, agent_key=agent_key)
    )


def chosen_admin() -> "tracekeep.ledger.LedgerAdmin":

    where, key_file = chosen_place()
    return click.get_current_context().with_resource(
        tracekeep.ledger.LedgerAdmin(where, key_file=key_file)
    )


def utc_text(millis: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(millis // 1000))


def print_value(name: str, value: str, as_json: bool) -> None:
    if as_json:
        print_json({name: value})
    else:
        echo(value)
