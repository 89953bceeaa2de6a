"""`tracekeep verify`."""

import os
import sys
from collections.abc import Iterable
from itertools import chain, groupby, repeat
from typing import TYPE_CHECKING, Any, NoReturn

import click
from msgspec.structs import asdict

import tracekeep.ledger
from tracekeep.cli.ledger_options import (
    UNSIGNED_SCOPE,
    PathOrUrl,
    checkpoint_option,
    chosen_trust,
    key_option,
    partial_option,
    require_key,
    trust_options,
    utc_text,
)
from tracekeep.cli.options import data_option, given_folder, json_option
from tracekeep.cli.output import print_json
from tracekeep.cli.phrases import count
from tracekeep.control_codes import one_line
from tracekeep.ledger.records.origins import in_words

if TYPE_CHECKING:
    from tracekeep.api import Transcript
    from tracekeep.ledger.proofs.files import ProofSource
    from tracekeep.proving.verify import SessionReport


@click.command("verify")
@click.argument("file", metavar="FILE|URL", type=PathOrUrl(exists=True, allow_dash=True))
@key_option
@checkpoint_option("An earlier checkpoint; the log must only have grown since. May be repeated.")
@click.option(
    "--agent-key",
    multiple=True,
    metavar="KEY",
    help="The agent's verifier key; it must have signed every record. May be repeated.",
)
@click.option(
    "--agent", metavar="ID", help="Fail unless it is of the agent with this id or signed name."
)
@partial_option
@click.option("--transcript", is_flag=True, help="Also print the Session that is proved.")
@trust_options
@json_option
@data_option
def verify_command(
    file: str, keys: tuple[str, ...], transcript: bool, as_json: bool, **checks: Any
) -> None:
    """Check a proof or a public folder offline, or a public Trace at a URL.

    It needs --key. It fails unless all in the proof's scope is shown, or was erased under a
    signed notice. A URL's checkpoint is remembered in the data folder, so that a later rewrite or
    rollback fails.
    """
    require_key(keys)
    checks["checkpoint"], checks["trust"] = checks.pop("checkpoints"), chosen_trust()
    proof, of_session = _opened(file)
    if transcript and not of_session:
        raise click.UsageError("--transcript is for a Session's proof; try `ledger why --proof`")
    try:
        if of_session:
            _verify_session(proof, keys, checks, transcript, as_json)
        else:
            (print_json if as_json else _print_success)(
                tracekeep.ledger.verify(proof, keys, data=given_folder(), **checks)
            )
    except tracekeep.ledger.VerificationError as error:
        _fail(error.report, as_json)


def _opened(file: str) -> "tuple[ProofSource, bool]":
    """The proof, and whether it is of a Session's raw Records. A pipe can be read only once."""
    from tracekeep.ledger.proofs.files import is_url, proof_lines
    from tracekeep.ledger.verifying.reader import is_blank, type_of
    from tracekeep.proving.sessions.lines import HEADER

    if is_url(file) or os.path.isdir(file):
        return file, False
    lines = proof_lines(sys.stdin.buffer if file == "-" else file)
    for blanks, line in enumerate(lines):
        if not is_blank(line):
            return chain(repeat(b"", blanks), [line], lines), type_of(line) == HEADER
    return [], False


def _verify_session(
    proof: "ProofSource", keys: tuple[str, ...], checks: dict[str, Any], read: bool, as_json: bool
) -> None:
    from tracekeep.proving.verify import verify_sessions

    checked = verify_sessions(proof, keys, read=read, **checks)
    if as_json:
        each = [asdict(one) | ({"transcript": shown} if read else {}) for one, shown in checked]
        partial = any(report.partial for report, _ in checked)
        print_json({"ok": True, "partial": partial, "proofs": each} if each[1:] else each[0])
        return
    for report, transcript in checked:
        _print_proven(report, transcript)


def _print_proven(report: "SessionReport", transcript: "Transcript | None") -> None:
    if transcript is not None:
        from tracekeep.cli.commands.show import transcript_lines

        if report.partial:
            click.secho("From a partial proof\n", fg="yellow", bold=True)
        click.echo("\n".join(transcript_lines(transcript, full=True)) + "\n")
    _print_session(report)


def _fail(report: "tracekeep.ledger.Report", as_json: bool) -> NoReturn:
    if as_json:
        print_json(report)
    else:
        kinds = {fault.kind for fault in report.faults}
        verdict = "Cannot be verified" if kinds == {"unverifiable"} else "FAILED"
        if kinds == {"incomplete"}:
            verdict = "FAILED: the proof does not show all that is in its scope"
        click.secho(verdict, fg="red", bold=True)
        for fault in report.faults:
            click.echo(f"  {one_line(str(fault))}")
        if kinds == {"incomplete"}:
            click.echo("What it does show is sound. --partial accepts that.")
    raise click.exceptions.Exit(1)


def _print_verdict(report: "tracekeep.ledger.Report | SessionReport", subject: str) -> None:
    verdict, colour = ("Partial proof", "yellow") if report.partial else ("Verified", "green")
    click.secho(one_line(f"{verdict}: {subject}"), fg=colour, bold=True)


def _print_session(report: "SessionReport") -> None:
    shown = f"{count(report.records, 'Record')} of {report.runtime} Session {report.session}"
    _print_verdict(report, shown if report.scope_signed else f"{shown} {UNSIGNED_SCOPE}")
    left_out = f"{report.withheld:,} withheld, {report.forgotten:,} forgotten under a signed note"
    _print_rows(
        {
            "Scope" if report.scope_signed else "Said to be": report.scope,
            "Left out": left_out if report.withheld or report.forgotten else "",
            "Sealed": f"{utc_text(report.sealed_at)}, in the word of {report.seals[0].key}",
            "Level": report.level,
            "Anchored": report.anchored_at and f"it all existed by {_by(report.anchored_at)}",
        }
    )
    for source in report.sources:
        rewritten = f"before line {source.rewritten_from} and those after it were sealed"
        _print_rows(
            {
                "File": source.name,
                "  shown": _ranges(source.lines),
                "  not shown": _ranges(source.gaps()),
                "  rewritten": source.rewritten_from and rewritten,
            }
        )
    _print_list("Missing", map(str, report.missing))
    _print_anchors(report.seals[-1])
    _print_list("Not checked", report.not_checked)


def _ranges(lines: list[tuple[int, int]]) -> str:
    spans = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in lines)
    return spans and f"lines {spans}"


def _print_success(report: "tracekeep.ledger.Report") -> None:
    subject = f"only part of {report.scope}" if report.partial else report.scope
    if report.may_be_narrowed():
        subject += f" {UNSIGNED_SCOPE}"
    erased = report.erased or report.content_erased
    _print_verdict(report, f"{subject}, apart from what was erased" if erased else subject)
    name = report.agent_name if report.name_signed else f"unsigned name: {report.agent_name}"
    records = f"{report.records:,} ({report.erased:,} erased, {report.withheld:,} withheld)"
    content = (
        f"{report.content:,} enclosed, {report.content_erased:,} erased, "
        f"{report.content_withheld:,} withheld"
    )
    rows = {
        "Agent": f"{report.agent_id} ({name})",
        "Checkpoint": f"{count(report.tree_size, 'record')}, signed by {report.key}",
        "Also shows": ", ".join(f"{key} ({name})" for key, name in report.cited_agents.items()),
        "Records": records,
        "Origins": in_words(report.origins),
        "Content": content,
        "Complete": f"{'yes' if report.complete else 'not provably'}: {report.completeness}",
        "Level": report.level,
        "Only history": report.only_history_at
        and f"no other was witnessed by {utc_text(report.only_history_at)}",
        "Only grew": " and ".join(f"since size {size:,}" for size in report.grew_from),
        "Agent signed": count(report.agent_signed, "record") if report.agent_signed else "",
    }
    _print_rows(rows)
    _print_list("Missing", map(str, report.missing))
    _print_anchors(report)
    _print_list("Not checked", report.not_checked)


def _print_rows(rows: dict[str, Any]) -> None:
    for name, value in rows.items():
        if value:
            click.echo(f"  {name:<13}{one_line(value)}")


def _print_list(title: str, notes: Iterable[str]) -> None:
    for number, note in enumerate(notes):
        if not number:
            click.secho(title, bold=True)
        click.echo(f"  {one_line(note)}")


def _print_anchors(report: "tracekeep.ledger.Report") -> None:
    if report.anchors:
        click.secho("Anchors", bold=True)
    for level, group in groupby(report.anchors, lambda anchor: anchor.level):
        anchors = list(group)
        for anchor in anchors if len(anchors) <= 4 else (anchors[0], anchors[-1]):
            held = f"first {count(anchor.size, 'record')} by {_by(anchor.time)}"
            click.echo(f"  {level:<13}{held}: {one_line(anchor.by)}")
        if len(anchors) > 4:
            click.echo(f"  {level:<13}{len(anchors) - 2:,} more between these; --json has them")


def _by(millis: int) -> str:
    """An upper bound stays one only if it is rounded up."""
    return utc_text(millis + 999)
