"""Times as people give them."""

import re
import time
from datetime import date, datetime, timedelta

from tracekeep.errors import InvalidInputError

When = str | int | datetime | date

_AGE = re.compile(r"(\d{1,6}) ?(m|h|d|w|mo|y)").fullmatch
_UNIT_SECONDS = {"m": 60, "h": 3600, "d": 86400, "w": 604800, "mo": 2592000, "y": 31536000}


def moment(when: When, *, end: bool = False) -> int:
    """Epoch milliseconds. With no zone a time is local, and a date is its start or its `end`."""
    if isinstance(when, int):
        return when
    try:
        if isinstance(when, str):
            text = when.strip().lower()
            if age := _AGE(text):
                return int((time.time() - int(age[1]) * _UNIT_SECONDS[age[2]]) * 1000)
            if text.isdecimal() and 11 < len(text) < 16:
                return int(text)
            when = _date_or_time(text)
        if not isinstance(when, datetime):
            when = datetime.combine(when + timedelta(days=end), datetime.min.time())
        return round(when.timestamp() * 1000)
    except (ValueError, OverflowError, OSError):
        raise InvalidInputError(
            f"{when!r} is not a time. Give an age such as 7d or 12h, today, yesterday, a date such "
            "as 2026-03-01, or a time such as 2026-03-01T14:30."
        ) from None


def _date_or_time(text: str) -> date:
    if text in ("today", "yesterday"):
        return date.today() - timedelta(days=text == "yesterday")
    if spelled := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", text):
        return date(*map(int, spelled.groups()))
    return date.fromisoformat(text) if len(text) == 8 else datetime.fromisoformat(text.upper())
