"""`tracekeep serve`."""

import gc
import os
from contextlib import ExitStack, suppress
from functools import cache

import click

from tracekeep.cli.commands.anchor import scheduled_anchors
from tracekeep.cli.ledger_options import admin_options, chosen_place
from tracekeep.cli.options import chosen_folder, number_option
from tracekeep.cli.output import notice


def _port(ctx: click.Context, option: click.Parameter, port: int) -> int:
    if port > 65535:
        raise click.BadParameter(f"give 65535 or less, not {port}.")
    return port


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@number_option(
    "--port",
    "NUMBER",
    "The port; 0 takes any free one.",
    callback=_port,
    default=8410,
    show_default=True,
)
@number_option(
    "--rate-limit",
    "N",
    "Requests a second for each owner.",
    least=1,
    default=10_000,
    show_default=True,
)
@number_option(
    "--public-rate-limit",
    "N",
    "Requests a second for each address that reads public agents.",
    least=1,
    default=10,
    show_default=True,
)
@click.option(
    "--allow-host",
    "allowed",
    multiple=True,
    metavar="NAME",
    help="Also answer to this host name, such as a reverse proxy's. May be repeated.",
)
@click.option("--open", "open_browser", is_flag=True, help="Open the pages in a browser.")
@click.option("--no-sync", is_flag=True, help="Show the index as it is, and capture nothing.")
@admin_options
def serve_command(
    host: str,
    port: int,
    rate_limit: int,
    public_rate_limit: int,
    allowed: tuple[str, ...],
    open_browser: bool,
    no_sync: bool,
) -> None:
    """Serve the web view, and the ledger over HTTP.

    The pages need the token in the printed link. Once one has been opened, history is synced in
    the background.

    The ledger's clients need an API key from `tracekeep ledger owner add`. If TRACEKEEP_ADMIN_TOKEN
    is set, those who know it can add owners over HTTP too. Scheduled anchors are lodged meanwhile.
    Anyone may read the agents that `tracekeep ledger public` names, under /public.

    With --ledger, any number of servers share one ledger. Each needs the same key file.
    """
    from urllib.parse import urlencode

    from tracekeep.api import History
    from tracekeep.api.refresher import Refresher
    from tracekeep.ledger import Log, is_attached
    from tracekeep.server.app import ADMIN_TOKEN_VARIABLE, create_app, with_pages
    from tracekeep.server.connections import listen, serve
    from tracekeep.web.access import TOKEN_VARIABLE, Access, Hosts
    from tracekeep.web.app import create_pages

    folder = chosen_folder()
    hosts, access = Hosts(host, allowed), Access(os.environ.get(TOKEN_VARIABLE))
    where, key_file = chosen_place()
    log = Log.open(where, key_file=key_file)
    listener, url = listen(host, port)
    with log.committing(()) as commit:  # Fail now, not at the first record, if the key is lost.
        key = log.signer(commit.transaction).verifier
    api = create_app(
        log,
        admin_token=os.environ.get(ADMIN_TOKEN_VARIABLE),
        rate_limit=rate_limit,
        public_rate_limit=public_rate_limit,
    )
    front = url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    link = f"{front}/?{urlencode({'token': access.token})}"
    click.echo(f"Serving on {url}\nThe log's key is {key}\nOpen the web view: {link}")
    if host not in ("localhost", "::1") and not host.startswith("127."):
        notice("Other machines can reach this, and it has no TLS: put a reverse proxy in front.")
    if where != folder and not is_attached(folder):
        notice("Search does not cover this ledger; `tracekeep ledger attach` makes it do so.")
    if open_browser:
        _open(f"{front}/?token={access.ticket()}")
    with suppress(KeyboardInterrupt), scheduled_anchors(where, key_file), ExitStack() as stack:
        # Begun by the first page, so that a server used only for its ledger captures nothing.
        refresher = cache(lambda: stack.enter_context(Refresher(History(folder))))
        pages = create_pages(
            folder, log, access, lambda: None if no_sync else refresher().note_call()
        )
        gc.set_threshold(100_000)  # A batch makes many objects, and hardly any cycles.
        serve(with_pages(api, pages, hosts), listener)


def _open(link: str) -> None:
    import threading
    import webbrowser

    def launch() -> None:
        if not webbrowser.open(link):
            notice("No browser was found. Open the link above in one.")

    # Some browsers do not return until they are closed.
    threading.Thread(target=launch, daemon=True).start()
