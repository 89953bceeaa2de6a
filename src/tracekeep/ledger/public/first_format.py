"""The score and the page in a public folder of format 1, as release 0.1 wrote them. No I/O.

Published copies are compared with what this gives, so its output never changes.
"""

from collections import Counter
from typing import Any

from msgspec.structs import asdict, replace

from tracekeep.ledger.public.html_text import table, text
from tracekeep.ledger.scoring.forecasts import mean
from tracekeep.ledger.scoring.model import POINTS, Score
from tracekeep.ledger.verifying.verifier import Verified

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


def score_and_page(verified: Verified, score: Score) -> tuple[dict[str, Any], str]:
    """Version 1 of the score gave the figures as shown."""
    if score.as_shown:
        shown = asdict(score.as_shown)
        process = shown.pop("process")
        score = replace(score, process=process, forecasts=replace(score.forecasts, **shown))
    absent = verified.report.erased + verified.report.withheld
    if_lost = mean([cycle.points for cycle in score.cycles] + [0] * absent)
    score = replace(score, version=1, process_if_missing_lost=if_lost)
    document = asdict(score)
    del document["origins"]
    del document["as_shown"]
    return document, _page(verified, score)


def _page(verified: Verified, score: Score) -> str:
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
        name=text(verified.report.agent_name),
        agent_id=text(score.agent_id),
        records=score.records,
        missing=len(score.missing),
        anchors=text(", ".join(f"{kinds[kind]:,} {kind}" for kind in sorted(kinds)) or None),
        process=text(score.process),
        version=score.version,
        cycles=score.scored_cycles,
        checks=table(
            ("Check", "Points", "Cycles that pass"),
            [(check, POINTS[check], passed) for check, passed in score.passed.items()],
        ),
        forecasts=table(("Measure", "Value"), list(figures.items())),
        reliability=table(
            ("Probability", "Forecasts", "Mean stated", "Happened"),
            [
                (f"{one.low} to {one.high}", one.forecasts, one.mean_probability, one.happened)
                for one in forecasts.reliability
            ],
        ),
        checkpoint=text(verified.checkpoint),
    )
