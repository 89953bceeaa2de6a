"""`batch`."""

import click

from tracekeep.cli import phrases
from tracekeep.cli.commands.export import content_note, no_mask_option, no_text_option
from tracekeep.cli.options import data_option, given_folder, json_option, number_option
from tracekeep.cli.output import notice, print_json
from tracekeep.cli.phrases import count
from tracekeep.cli.progress import progress_bar

_MOST_LISTED = 10


@click.command("batch")
@click.argument("input")
@click.argument("output")
@click.option(
    "--address",
    metavar="HOST:PORT",
    help="A Ray cluster, or auto. Default: $RAY_ADDRESS, else this machine.",
)
@number_option("--cpus", "N", "How many of this machine's cores to use. Default: all.", least=1)
@number_option("--part-size", "MB", "How much input makes one task. Default: 16 to 256.", least=1)
@no_mask_option
@no_text_option
@json_option
@data_option
def batch_command(
    input: str,
    output: str,
    address: str | None,
    cpus: int | None,
    part_size: int | None,
    no_mask: bool,
    no_text: bool,
    as_json: bool,
) -> None:
    """Index a fleet's traces into Parquet, on Ray.

    INPUT and OUTPUT are folders, or URIs such as s3://bucket/traces. Nothing is archived, and of
    the data folder only prices.toml is read. Run it again to finish a run, or to follow changes in
    INPUT.
    """
    from tracekeep.batch import index_traces

    if address and cpus:
        raise click.UsageError("--cpus is for this machine, and --address for a cluster")
    with progress_bar() as progress:
        report = index_traces(
            input,
            output,
            address=address,
            cpus=cpus,
            part_bytes=part_size and part_size << 20,
            masked=not no_mask,
            text=not no_text,
            data=given_folder(),
            progress=progress,
        )
    if as_json:
        print_json(report)
    else:
        reused = f", of which {report.reused:,} were done already" if report.reused else ""
        looked = f"{count(report.files, 'file')} ({phrases.size(report.bytes)})"
        click.echo(f"Looked at {looked} in {report.seconds:.1f} s{reused}.")
        sessions, items = report.rows["sessions"], report.rows["items"]
        held = f"The output has {count(items, 'Item')} in {count(sessions, 'Session')}."
        click.echo(f"{held} {content_note(no_mask, no_text)}")
        for verb, problems, total in (
            ("Skipped", report.skipped, report.skipped_count),
            ("Failed", report.failed, report.failed_count),
        ):
            for each in problems[:_MOST_LISTED]:
                notice(f"{verb}: {each.path}: {each.problem}")
            if total > _MOST_LISTED:
                notice(f"{verb}: {count(total - _MOST_LISTED, 'more file')}. --json lists more.")
    if report.failed_count:
        raise SystemExit(1)
