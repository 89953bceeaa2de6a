"""The front page of a public Trace. It has no script, and loads nothing. No I/O.

Its bytes are part of format 1: published copies are compared with what this gives.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape

from tracekeep.ledger.proofs.verifier import Verified
from tracekeep.ledger.scoring.model import POINTS, Score

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>The Trace of {name}</title>
<style>
:root {{ color-scheme: light dark }}
body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 46rem; margin: 2rem auto; padding: 0 1em }}
table {{ border-collapse: collapse; margin: 1em 0 }}
th, td {{ text-align: left; padding: .2em 1.5em .2em 0; border-bottom: 1px solid #8884 }}
pre {{ overflow-x: auto }}
</style>
<h1>The Trace of {name}</h1>
<p>Agent <code>{agent_id}</code> has {records:,} records. Of them or their payloads, {missing:,} are
missing. Anchors enclosed: {anchors}.</p>
<p>This page proves nothing by itself. Get the log's key from someone you trust, copy the files
<a href="trace.proof">trace.proof</a>, <a href="records.jsonl">records.jsonl</a>,
<a href="checkpoint">checkpoint</a>, <a href="anchors.json">anchors.json</a>,
<a href="score.json">score.json</a>, <a href="format">format</a> and
<a href="index.html">index.html</a> into a folder, and run
<code>tracekeep verify FOLDER --key KEY</code>.</p>
<h2>Process: {process} of 100</h2>
<p>The tracekeep score, version {version}, over {cycles:,} cycles. It judges the structure of the
records, not their truth.</p>
{checks}
<h2>Forecasts</h2>
{forecasts}
{reliability}
<h2>Checkpoint</h2>
<pre>{checkpoint}</pre>
"""


def page(verified: Verified, score: Score) -> str:
    forecasts = score.forecasts
    kinds = Counter(kind for kind, _ in {(one.kind, one.receipt) for one in verified.anchors})
    figures = {
        "Stated": forecasts.stated,
        "Resolved": forecasts.resolved,
        "Never resolved": len(forecasts.unresolved),
        "Brier score": forecasts.brier,
        "Brier score if the unresolved were lost": forecasts.brier_if_unresolved_lost,
        "Log loss": forecasts.log_loss,
    }
    return _PAGE.format(
        name=_text(verified.report.agent_name),
        agent_id=_text(score.agent_id),
        records=score.records,
        missing=len(score.missing),
        anchors=_text(", ".join(f"{kinds[kind]:,} {kind}" for kind in sorted(kinds)) or None),
        process=_text(score.process),
        version=score.version,
        cycles=score.scored_cycles,
        checks=_table(
            ("Check", "Points", "Cycles that pass"),
            [(check, POINTS[check], passed) for check, passed in score.passed.items()],
        ),
        forecasts=_table(("Measure", "Value"), list(figures.items())),
        reliability=_table(
            ("Probability", "Forecasts", "Mean stated", "Happened"),
            [
                (f"{one.low} to {one.high}", one.forecasts, one.mean_probability, one.happened)
                for one in forecasts.reliability
            ],
        ),
        checkpoint=_text(verified.checkpoint),
    )


def _table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    def line(tag: str, cells: Iterable[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    body = "".join(line("td", row) for row in rows)
    return f"<table>\n{line('th', headers)}{body}</table>" if rows else ""


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    return "none" if value is None else escape(str(value)).replace("\r", "&#13;")
