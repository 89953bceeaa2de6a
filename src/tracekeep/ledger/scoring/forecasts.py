"""Finding forecasts and their outcomes, and measuring one against the other. No I/O."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

from tracekeep.ledger.records.claims import as_object, claims_in
from tracekeep.ledger.records.content import Fields
from tracekeep.ledger.records.forecast_form import ACTION_TYPES, answer_key, question_key
from tracekeep.ledger.scoring.model import Bin, Forecasts
from tracekeep.ledger.scoring.steps import is_probability
from tracekeep.ledger.scoring.worst_case import Question, worst_mean

_BINS = 10
_LEAST_PROBABILITY = 1e-6  # Keeps the log loss of a wrong certainty finite.
_YES_NO = {"true", "false"}
# The payloads that `read` looks into, by behavior and field.
PAYLOADS_READ = {
    ("Observing", "trigger_payload"),
    ("Thinking", "output_payload"),
    ("Reflecting", "output_payload"),
    ("Acting", "parameters.$content"),
    ("Other", "data.$content"),
}


class _Forecast(NamedTuple):
    record_id: str
    probability: float


class ForecastBook:
    """Takes records in the order of the log."""

    def __init__(self) -> None:
        self._result = Forecasts()
        self._forecasts: dict[tuple[str, str], _Forecast] = {}
        self._answers: dict[str, str] = {}
        self._gaps = 0
        self._settled: set[str] = set()  # The questions that were answered before the first gap.

    def gap(self) -> None:
        """Note a record that may be a forecast or an outcome, but cannot be read."""
        if not self._gaps:
            self._settled = set(self._answers)
        self._gaps += 1

    def read(self, record_id: str, fields: Fields) -> None:
        if fields["behavior"] == "Acting" and fields["action_type"] in ACTION_TYPES:
            self._forecast(record_id, as_object(fields.get("parameters")) or {})
            return
        seen = as_object(fields.get("trigger_payload", fields.get("trigger_payload_summary")))
        for claims in (seen or {}, *(claims for _, claims in claims_in(fields))):
            if "actual_outcome" in claims:
                self._outcome(record_id, _question(claims), answer_key(claims["actual_outcome"]))
                return

    def _forecast(self, record_id: str, stated: Fields) -> None:
        question, answer = _question(stated), answer_key(stated.get("outcome", True))
        if question is None or answer is None or not is_probability(stated.get("probability")):
            self._result.unreadable.append(record_id)
        elif question in self._answers:
            self._result.late.append(record_id)
        else:
            if earlier := self._forecasts.get((question, answer)):
                self._result.superseded.append(earlier.record_id)
            self._forecasts[question, answer] = _Forecast(record_id, stated["probability"])

    def _outcome(self, record_id: str, question: str | None, answer: str | None) -> None:
        if question is None or answer is None:
            self._result.unreadable.append(record_id)
        elif self._answers.setdefault(question, answer) != answer:
            self._result.conflicting_outcomes.append(record_id)

    def finish(self) -> Forecasts:
        """Measure the records that are shown."""
        result, pairs, at_worst = self._result, [], []
        for (question, answer), (record_id, probability) in self._forecasts.items():
            happened = _happened(answer, self._answers.get(question))
            if happened is None:
                result.unresolved.append(record_id)
                at_worst.append(_error_or_lost(probability, None))
            else:
                pairs.append((probability, happened))
        errors = [_error_or_lost(*pair) for pair in pairs]
        result.stated, result.resolved = len(self._forecasts), len(pairs)
        result.unresolved_share = mean([0] * len(pairs) + [1] * len(at_worst))
        result.brier = mean(errors)
        result.brier_if_unresolved_lost = mean(errors + at_worst)
        result.log_loss = mean([_surprise(*pair) for pair in pairs])
        result.reliability = _reliability(pairs)
        return result

    def at_worst(self, shown: Forecasts) -> Forecasts:
        if not (self._gaps and self._forecasts):
            return shown
        return replace(
            shown,
            brier=self._worst(_error_or_lost, unresolved=False),
            brier_if_unresolved_lost=self._worst(_error_or_lost, unresolved=True),
            log_loss=self._worst(_surprise, unresolved=False),
        )

    def _worst(self, loss: Callable[[float, Any], float], *, unresolved: bool) -> float:
        stated: dict[str, list[tuple[float, bool | None]]] = {}
        for (question, answer), forecast in self._forecasts.items():
            happened = _happened(answer, self._answers.get(question))
            stated.setdefault(question, []).append((forecast.probability, happened))
        questions = [
            Question(
                len(pairs),
                [loss(*pair) for pair in pairs if unresolved or pair[1] is not None],
                question not in self._settled,
            )
            for question, pairs in stated.items()
        ]
        return worst_mean(questions, self._gaps, most=loss(1, False))


def _error_or_lost(probability: float, happened: bool | None) -> float:
    """The squared error. A forecast that was never resolved goes the worse way."""
    if happened is None:
        return max(probability, 1 - probability) ** 2
    return (probability - happened) ** 2


def _surprise(probability: float, happened: bool) -> float:
    return -math.log(max(probability if happened else 1 - probability, _LEAST_PROBABILITY))


def mean(values: list[Any]) -> float | None:
    """Rounded, so that no platform's last digits can show."""
    return round(math.fsum(values) / len(values), 6) + 0.0 if values else None


def _question(claims: Fields) -> str | None:
    return question_key(claims.get("question", claims.get("fixture_id")))


def _happened(answer: str, actual: str | None) -> bool | None:
    if actual is None:
        return None
    if (answer in _YES_NO) != (actual in _YES_NO):
        answer, actual = ({"1": "true", "0": "false"}.get(one, one) for one in (answer, actual))
        if not {answer, actual} <= _YES_NO:
            return None  # "Yes" says nothing of whether "home" won.
    return answer == actual


def _reliability(pairs: list[tuple[float, bool]]) -> list[Bin]:
    bins: dict[int, list[tuple[float, bool]]] = {}
    for pair in pairs:
        # Rounded first, or 1 - 0.9 would fall short of the bin that 0.1 is in.
        bins.setdefault(min(int(round(pair[0] * _BINS, 9)), _BINS - 1), []).append(pair)
    return [
        Bin(
            number / _BINS,
            (number + 1) / _BINS,
            len(held),
            mean([probability for probability, _ in held]) or 0.0,
            mean([happened for _, happened in held]) or 0.0,
        )
        for number, held in sorted(bins.items())
    ]
