"""`tracekeep ledger why`."""

from typing import Any

import click

import tracekeep.ledger
from tracekeep.cli.ledger_options import (
    UNSIGNED_SCOPE,
    PathOrUrl,
    chosen_ledger,
    key_option,
    ledger_options,
    partial_option,
)
from tracekeep.cli.options import given_folder, json_option
from tracekeep.cli.output import notice, print_result
from tracekeep.cli.phrases import count
from tracekeep.control_codes import one_line

_WIDTH = 200


@click.command("why")
@click.argument("record_id")
@click.option(
    "--proof",
    type=PathOrUrl(exists=True),
    help="Answer from this proof, public folder or URL, with no ledger.",
)
@key_option
@partial_option
@json_option
@ledger_options
def why_command(
    record_id: str, proof: str | None, keys: tuple[str, ...], partial: bool, as_json: bool
) -> None:
    """Say what a record was based on, and what came of it.

    Answers four questions from the graph of records: what data was consumed, what alternatives
    were considered, what confidence was claimed and what was committed to.
    """
    if (keys or partial) and not proof:
        raise click.UsageError(f"{'--key' if keys else '--partial'} goes with --proof")
    if proof:
        opened = tracekeep.ledger.open_proof(
            proof, keys or None, partial=partial, data=given_folder()
        )
        answer = tracekeep.ledger.explain(record_id, [opened])
    else:
        answer = chosen_ledger().why(record_id)
    if not answer.verified:
        notice("Not verified: without --key, the whole proof could be invented.")
    print_result(answer, as_json, _print)


def _print(answer: "tracekeep.ledger.Explanation") -> None:
    subject = "From a partial proof: record" if answer.partial else "Record"
    first = f"{subject} {answer.record_id}, built on {count(answer.records - 1, 'record')}"
    for scope in answer.unsigned_scopes:
        first += f", in a proof of {scope} {UNSIGNED_SCOPE}"
    click.echo(one_line(first))
    may_lack = answer.partial or answer.unsigned_scopes
    sections = {
        "Data consumed": answer.data,
        "Alternatives considered": answer.alternatives,
        "Confidence claimed": answer.confidence,
        "Committed to": answer.commitments,
    }
    for title, findings in sections.items():
        click.secho(f"\n{title}", bold=True)
        if not findings:
            click.echo("  none in the proof" if may_lack else "  none recorded")
        for finding in findings:
            source = f"  {finding.record_id[:8]} {finding.behavior}"
            if author := answer.cited.get(finding.record_id):
                source += f" by {one_line(author)}"
            if finding.field:
                click.echo(f"{source} {finding.field}: {_brief(finding.value)}")
            else:
                lines = (f"    {name}: {_brief(value)}" for name, value in finding.value.items())
                click.echo("\n".join([source, *lines]))
    if answer.missing:
        click.secho("\nMissing evidence", bold=True)
    for gap in answer.missing:
        click.echo(f"  {gap.record_id[:8]} {gap.field or 'the record'}: {gap.state}")


def _brief(value: Any) -> str:
    from tracekeep.ledger.records.content import encode_json

    text = value if isinstance(value, str) else encode_json(value).decode()
    text = text if len(text) <= _WIDTH else f"{text[:_WIDTH]}… (--json has all)"
    return one_line(text)
