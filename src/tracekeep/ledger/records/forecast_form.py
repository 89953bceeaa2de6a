"""How a forecast and its outcome are written, for those who write them and for the score."""

from decimal import Decimal
from typing import Any

ACTION_TYPE = "forecast.state"
# `prediction` is the Arena's word, which schema 0.5 has no room for.
ACTION_TYPES = (ACTION_TYPE, "prediction")

_SPELLINGS = {"yes": "true", "no": "false"}
_WORDS = {key: word for word, key in _SPELLINGS.items()}
# A smaller percentage is written with an exponent.
_LEAST_EXPONENT = -8


def question_key(value: Any) -> str | None:
    """Return what identifies a question: 7, 7.0 and "7" are one, and letter case is nothing."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int | float):
        return None
    return " ".join(str(value).split()).casefold() or None


def answer_key(value: Any) -> str | None:
    key = question_key(value)
    return key and _SPELLINGS.get(key, key)


def forecast_in_words(question: Any, outcome: Any, probability: float | Decimal) -> str:
    """The number comes first, since a list or a narrow screen cuts the end."""
    percent = Decimal(str(probability)).scaleb(2)
    figure = format(percent, "f" if percent.adjusted() >= _LEAST_EXPONENT else "g")
    return f"{figure}% for {_in_words(outcome)}: {question}"


def outcome_in_words(question: Any, outcome: Any) -> str:
    return f"The answer was {_in_words(outcome)}: {question}"


def _in_words(answer: Any) -> str:
    return _WORDS.get(answer_key(answer) or "", str(answer))
