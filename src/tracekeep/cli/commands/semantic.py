"""`semantic`."""

import time
from contextlib import suppress

import click

from tracekeep.api import History, SemanticStatus
from tracekeep.cli import phrases
from tracekeep.cli.history import history
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import echo, notice, print_json
from tracekeep.cli.progress import progress_bar
from tracekeep.errors import NoIndexError


@click.group("semantic")
def semantic_command() -> None:
    """Search by meaning too, with a model on this machine.

    While it is on, `search` also finds what was said in other words. `sync`, `watch`, `serve` and
    `mcp` have new history embedded in the background. No text leaves this machine.
    """


@semantic_command.command("on")
@click.option(
    "--model",
    metavar="MODEL",
    help="english, multilingual, a folder, or OWNER/NAME on the Hugging Face hub. "
    "Default: the one in use, or else english.",
)
@click.option("--background", is_flag=True, help="Do not wait for the history to be embedded.")
@json_option
@data_option
def on_command(model: str | None, background: bool, as_json: bool) -> None:
    """Download a model if need be, and embed the history."""
    from tracekeep.api.embedder import start_embedding

    kept = history()
    status = kept.semantic_on(model)
    if status.problem:
        notice(status.problem)
        status.problem = None
    if background:
        status.working |= start_embedding(kept.folder) is not None
    else:
        with suppress(NoIndexError):  # The first sync has it embedded.
            status = _embed(kept)
    _print(status, as_json)


@semantic_command.command("update")
@json_option
@data_option
def update_command(as_json: bool) -> None:
    """Embed what is new, and wait for that."""
    _print(_embed(history()), as_json)


@semantic_command.command("status")
@json_option
@data_option
def status_command(as_json: bool) -> None:
    """Show the model, and how much is embedded."""
    _print(history().semantic_status(), as_json)


@semantic_command.command("off")
@json_option
@data_option
def off_command(as_json: bool) -> None:
    """Search by words alone, and delete the vectors."""
    kept = history()
    kept.semantic_off()
    _print(kept.semantic_status(), as_json)


def _embed(kept: History) -> SemanticStatus:
    with progress_bar(in_bytes=False) as progress:
        while (status := kept.semantic_status(check_model=False)).working:
            progress("embedding", int(status.embedded * 1000), 1000)  # Another process is at it.
            time.sleep(0.3)
        return kept.embed(progress=progress)


def _print(status: SemanticStatus, as_json: bool) -> None:
    if as_json:
        print_json(status)
    else:
        echo(describe_semantic(status))


def describe_semantic(status: SemanticStatus) -> str:
    if not status.on:
        return f"Search by meaning is off. To switch it on: {phrases.command('semantic on')}"
    if status.problem:
        return f"Search by meaning does not work: {phrases.for_this_folder(status.problem)}"
    said = f"Search by meaning is on, with the model {status.model}."
    if status.working:
        return f"{said} It is embedding, and has done {int(status.embedded * 100)}%."
    if status.behind:
        update = phrases.command("semantic update")
        if status.embedded == 1:  # As after `forget`: the counts agree, but the texts may not.
            return f"{said} The history has changed since it was embedded. Run `{update}`."
        return f"{said} {int(status.embedded * 100)}% is embedded. For the rest, run `{update}`."
    if not status.embedded:
        return f"{said} There is no history to embed until `{phrases.command('sync')}` has run."
    return f"{said} All is embedded: {phrases.count(status.vectors, 'piece')} of text."
