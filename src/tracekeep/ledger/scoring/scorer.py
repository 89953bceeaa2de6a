"""Scoring a proof of a whole Trace. No I/O."""

from tracekeep.errors import InvalidInputError
from tracekeep.ledger.leaf import NOTICE_SESSION
from tracekeep.ledger.note import Checkpoint
from tracekeep.ledger.scoring.forecasts import ForecastBook, mean
from tracekeep.ledger.scoring.model import POINTS, VERSION, Missing, Score
from tracekeep.ledger.scoring.process import score_cycles
from tracekeep.ledger.scoring.steps import read_steps
from tracekeep.ledger.verifier import Opened


def score(proof: Opened) -> Score:
    """Score what `open_proof` returned. The same records always give the same score."""
    report = proof.report
    if len(proof.records) != report.tree_size:
        raise InvalidInputError(
            f"a score needs the whole Trace, and this proof holds {len(proof.records):,} of its "
            f"{report.tree_size:,} records; ask for one made with `prove --agent AGENT`"
        )
    missing: list[Missing] = []
    steps, book = [], ForecastBook()
    for step, fields in read_steps(proof, missing):
        steps.append(step)
        if fields:
            book.read(step.record_id, fields)
    cycles = score_cycles(steps)
    points = [cycle.points for cycle in cycles]
    sessions = {step.session_id for step in steps} - {None, NOTICE_SESSION}
    lost = [loss.check for cycle in cycles for loss in cycle.losses]
    return Score(
        version=VERSION,
        agent_id=report.agent_id,
        records=report.tree_size,
        root=Checkpoint.parse(proof.checkpoint).root,
        process=mean(points),
        # Any missing record could have been the Acting of a cycle that would have scored nothing.
        process_if_missing_lost=mean(points + [0] * (report.erased + report.withheld)),
        scored_cycles=len(cycles),
        unscored_cycles=len(sessions) - len(cycles),
        passed={check: len(cycles) - lost.count(check) for check in POINTS},
        forecasts=book.finish(),
        missing=missing,
        cycles=cycles,
    )
