"""`tracekeep serve`."""

import os
from contextlib import suppress

import click

from tracekeep.cli.anchor import scheduled_anchors
from tracekeep.cli.options import chosen_folder, data_option
from tracekeep.cli.output import notice


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8410,
    show_default=True,
    help="The port; 0 takes any free one.",
)
@click.option(
    "--rate-limit",
    type=click.IntRange(min=1),
    default=10_000,
    show_default=True,
    metavar="N",
    help="Requests a second for each owner.",
)
@data_option
def serve_command(host: str, port: int, rate_limit: int) -> None:
    """Serve the ledger over HTTP.

    Clients need an API key from `tracekeep ledger owner add`. If TRACEKEEP_ADMIN_TOKEN is set,
    those who know it can add owners over HTTP too. Scheduled anchors are lodged meanwhile.
    """
    from tracekeep.ledger import Log
    from tracekeep.server.app import ADMIN_TOKEN_VARIABLE, create_app
    from tracekeep.server.run import listen, serve

    log = Log.open(chosen_folder())
    listener, url = listen(host, port)
    with log.store.writing() as transaction:  # Fail now, not at the first record, if it is lost.
        key = log.signer(transaction).verifier
    app = create_app(log, admin_token=os.environ.get(ADMIN_TOKEN_VARIABLE), rate_limit=rate_limit)
    click.echo(f"Serving on {url}\nThe log's key is {key}")
    if host not in ("localhost", "::1") and not host.startswith("127."):
        notice("Other machines can reach this, and it has no TLS: put a reverse proxy in front.")
    with suppress(KeyboardInterrupt), scheduled_anchors():
        serve(app, listener)
