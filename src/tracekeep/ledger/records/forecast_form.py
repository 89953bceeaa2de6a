"""How a forecast and its outcome are written, for those who write them and for the score."""

from typing import Any

ACTION_TYPE = "forecast.state"
# `prediction` is the Arena's word, which schema 0.5 has no room for.
ACTION_TYPES = (ACTION_TYPE, "prediction")

_SPELLINGS = {"yes": "true", "no": "false"}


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
