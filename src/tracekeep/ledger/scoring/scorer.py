"""Scoring a proof of a whole Trace as it is read. The same records always give the same score."""

from collections import Counter
from tempfile import SpooledTemporaryFile
from typing import Self

from tracekeep.errors import InvalidInputError, StoreError
from tracekeep.ledger.records.checking import decode_object
from tracekeep.ledger.records.content import Fields
from tracekeep.ledger.records.limits import MIB
from tracekeep.ledger.records.origins import is_instrumented
from tracekeep.ledger.scoring.forecasts import PAYLOADS_READ, ForecastBook, mean
from tracekeep.ledger.scoring.model import POINTS, VERSION, AsShown, Missing, Score
from tracekeep.ledger.scoring.process import Graph
from tracekeep.ledger.scoring.steps import (
    REASONING,
    UNFIT,
    Step,
    as_instrumented,
    missing_step,
    read_step,
)
from tracekeep.ledger.scoring.worst_case import worst_points
from tracekeep.ledger.signing.leaf import NOTICE_SESSION
from tracekeep.ledger.signing.note import Checkpoint
from tracekeep.ledger.verifying.verifier import Opened, ProvenRecord, Verified


class Spool:
    """Past a few megabytes it moves to a temporary file that has no name."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(8 * MIB)  # noqa: SIM115
        self._extents: dict[str, tuple[int, int]] = {}
        self._size = 0
        self._latest = ("", b"")  # Most content is asked for once, just after it came.

    def put(self, sha256: str, data: bytes) -> None:
        try:
            self._file.seek(self._size)
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise StoreError(f"cannot write a temporary file: {error.strerror}") from error
        self._extents[sha256] = (self._size, len(data))
        self._size += len(data)
        self._latest = sha256, data

    def get(self, sha256: str) -> bytes | None:
        if sha256 == self._latest[0]:
            return self._latest[1]
        if (extent := self._extents.get(sha256)) is None:
            return None
        self._file.seek(extent[0])
        return self._file.read(extent[1])

    def close(self) -> None:
        self._file.close()


def score(proof: Opened) -> Score:
    """Score what `open_proof` returned. `score_proof` does both steps in far less memory."""
    with Scorer() as scorer:
        for sha256, data in proof.content.items():
            scorer.content(sha256, data)
        for record in proof.records:
            scorer.record(record, None if record.body is None else decode_object(record.body))
        return scorer.finish(proof)


class Scorer:
    """A sink for the verifier. Version 1 of the score did not judge records `by_origin`."""

    def __init__(self, *, by_origin: bool = True) -> None:
        self._by_origin = by_origin
        self._graph, self._book, self._spool = Graph(), ForecastBook(), Spool()
        # A record's content comes after it.
        self._waiting: tuple[ProvenRecord, Fields | None] | None = None
        # A record, a field, and the id or hash that an erasure would name; None if encrypted.
        self._gaps: list[tuple[str, str, str | None]] = []
        self._lacking_reasoning: set[str] = set()  # Cycles with a payload missing that may be some.
        self._refusal = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._spool.close()

    def record(self, record: ProvenRecord, fields: Fields | None) -> None:
        self._read_waiting()
        self._waiting = record, fields

    def content(self, sha256: str, data: bytes) -> None:
        self._spool.put(sha256, data)

    def finish(self, proof: Verified | Opened) -> Score:
        self._read_waiting()
        report = proof.report
        if report.records != report.tree_size:
            raise InvalidInputError(
                f"a score needs the whole Trace, and this proof holds {report.records:,} of its "
                f"{report.tree_size:,} records; ask for one made with `prove --agent AGENT`"
            )
        if self._refusal:
            raise InvalidInputError(self._refusal)
        cycles = self._graph.finish()
        absent = report.erased + report.withheld
        process = mean(worst_points(cycles, absent, self._lacking_reasoning))
        forecasts, as_shown = self._book.finish(), None
        if any(key is not None for _, _, key in self._gaps):
            as_shown = AsShown(
                mean([cycle.points for cycle in cycles]),
                forecasts.brier,
                forecasts.brier_if_unresolved_lost,
                forecasts.log_loss,
            )
        lost = Counter(loss.check for cycle in cycles for loss in cycle.losses)
        return Score(
            version=VERSION,
            agent_id=report.agent_id,
            records=report.tree_size,
            root=Checkpoint.parse(proof.checkpoint).root,
            process=process,
            process_if_missing_lost=process,
            scored_cycles=len(cycles),
            unscored_cycles=len(self._graph.sessions - {NOTICE_SESSION}) - len(cycles),
            passed={check: len(cycles) - lost[check] for check in POINTS},
            forecasts=self._book.at_worst(forecasts),
            missing=[
                Missing(record_id, field, _state(key, proof.erased))
                for record_id, field, key in self._gaps
            ],
            cycles=cycles,
            as_shown=as_shown,
            origins=dict(sorted(report.origins.items())),
        )

    def _read_waiting(self) -> None:
        if self._waiting is None or self._refusal:
            return
        (record, fields), self._waiting = self._waiting, None
        if fields is None:
            self._absent(record.record_id, "", record.record_id)
            self._graph.read(missing_step(record))
            self._book.gap()
            return
        try:
            known = len(self._gaps)
            step = read_step(record, fields, self._spool.get, self._absent)
            if self._by_origin and is_instrumented(fields):
                step = as_instrumented(step, fields)
            if len(self._gaps) > known:
                self._lacks(step, fields["behavior"], self._gaps[known:])
            self._book.read(record.record_id, fields)
        except UNFIT as error:
            # Not raised yet: the proof may turn out to be forged, which is the better answer.
            self._refusal = f"record {record.record_id} cannot be scored: {error!r:.200}"
        else:
            self._graph.read(step)

    def _lacks(self, step: Step, behavior: str, gaps: list[tuple[str, str, str | None]]) -> None:
        """Note what absent payloads may hide. An encrypted one was never readable anyway."""
        absent = {(behavior, field) for _, field, key in gaps if key is not None}
        if absent & PAYLOADS_READ:
            self._book.gap()
        if absent and step.might_give & REASONING and step.session_id is not None:
            self._lacking_reasoning.add(step.session_id)

    def _absent(self, record_id: str, field: str, key: str | None) -> None:
        self._gaps.append((record_id, field, key))


def _state(key: str | None, erased: set[str]) -> str:
    if key is None:
        return "encrypted"
    return "erased" if key in erased else "withheld"
