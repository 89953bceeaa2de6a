"""The front page of a public Trace, which has no script and loads nothing. No I/O.

The log signs the page, so that it can be checked without its template.
"""

import binascii
from base64 import b64decode
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable, Iterator
from hashlib import sha256

from msgspec.structs import astuple

from tracekeep.figures import count
from tracekeep.ledger.public.html_text import table, text
from tracekeep.ledger.records.origins import in_words
from tracekeep.ledger.scoring.model import POINTS, Score
from tracekeep.ledger.signing.note import Checkpoint, Verifier
from tracekeep.ledger.signing.statement import ForgedStatement, page_statement, signer_of
from tracekeep.ledger.verifying.report import Fault
from tracekeep.ledger.verifying.verifier import Verified

HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 46rem; margin: 2rem auto; padding: 0 1em }
table { border-collapse: collapse; margin: 1em 0 }
th, td { text-align: left; padding: .2em 1.5em .2em 0; border-bottom: 1px solid #8884 }
pre { overflow-x: auto }
</style>"""
_MEASURES = ("Process", "Brier score", "Brier score if the unresolved were lost", "Log loss")
PAGE_FILE = "index.html"
SIGNATURE_FILE = "index.sig"


def page(verified: Verified, score: Score, files: Iterable[str]) -> str:
    parts = [HEAD, *_opening(verified, score, files), *figures_of(score)]
    return "\n".join([*parts, "<h2>Checkpoint</h2>", f"<pre>{text(verified.checkpoint)}</pre>\n"])


def _opening(verified: Verified, score: Score, files: Iterable[str]) -> Iterator[str]:
    report = verified.report
    name = report.agent_name if report.name_signed else report.agent_id
    title = text(f"Part of the Trace of {name}" if report.partial else f"The Trace of {name}")
    yield f"<title>{title}</title>\n<h1>{title}</h1>"
    kinds = Counter(kind for kind, _ in {(one.kind, one.receipt) for one in verified.anchors})
    anchors = ", ".join(f"{kinds[kind]:,} {kind}" for kind in sorted(kinds))
    yield (
        f"<p>Agent <code>{text(report.agent_id)}</code> has {count(score.records, 'record')}. "
        f"Anchors enclosed: {text(anchors or None)}.</p>"
    )
    if score.missing:
        states = Counter(gap.state for gap in score.missing)
        missing = ", ".join(f"{number:,} {state}" for state, number in states.items())
        yield f"<p><strong>Records or payloads that are missing: {missing}.</strong></p>"
    links = ", ".join(f'<a href="{name}">{name}</a>' for name in files)
    command = f"tracekeep verify FOLDER --key KEY{' --partial' if report.partial else ''}"
    yield (
        "<p>This page proves nothing by itself. Get the log's key from someone you trust, copy "
        f"the files {links} into a folder, and run <code>{command}</code>.</p>"
    )


def figures_of(score: Score) -> Iterator[str]:
    forecasts, shown = score.forecasts, score.as_shown
    bound = " at worst" if shown else ""
    yield f"<h2>Process: {text(score.process)} of 100{bound}</h2>"
    yield (
        f"<p>The tracekeep score, version {score.version}, over "
        f"{count(score.scored_cycles, 'cycle')}. It judges the structure of the records, not "
        "their truth.</p>"
    )
    if score.origins:
        yield f"<p>Origins, as the records state them: {in_words(score.origins)}.</p>"
    checks = [(check, POINTS[check], passed) for check, passed in score.passed.items()]
    yield table(("Check", "Points", "Cycles that pass"), checks)
    yield f"<h2>Brier score: {text(forecasts.brier)}{bound}</h2>"
    yield f"<p>{count(forecasts.stated, 'forecast')} stated, {forecasts.resolved:,} resolved.</p>"
    figures = (
        score.process,
        forecasts.brier,
        forecasts.brier_if_unresolved_lost,
        forecasts.log_loss,
    )
    if shown:
        rows = list(zip(_MEASURES, figures, astuple(shown), strict=True))
        yield table(("Measure", "At worst", "From what is shown"), rows)
    else:
        yield table(("Measure", "Value"), list(zip(_MEASURES, figures, strict=True)))
    bins = [(f"{one.low} to {one.high}", *astuple(one)[2:]) for one in forecasts.reliability]
    yield table(("Probability", "Forecasts", "Mean stated", "Happened"), bins)


def page_hash(page: bytes) -> str:
    """The same whatever Git or an editor on Windows does to the file."""
    return sha256(page.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n").rstrip()).hexdigest()


def page_fault(page: bytes, signature: bytes, note: str, keys: Iterable[Verifier]) -> Fault | None:
    checkpoint = Checkpoint.parse(note)
    try:
        signed = b64decode(signature.removeprefix(BOM_UTF8).strip(), validate=True)
        message = page_statement(checkpoint.text, page_hash(page))
        if signer_of(message, signed, checkpoint.keys_of_log(keys)):
            return None
    except binascii.Error:
        return Fault("edited", f"{SIGNATURE_FILE} is not base64")
    except ForgedStatement:
        return Fault("edited", f"{PAGE_FILE} is not the page that {SIGNATURE_FILE} signs")
    return Fault("incomplete", f"{PAGE_FILE} is not signed by a pinned key, and could say anything")
