"""Times as people give them."""

import re
import time
from datetime import date, datetime, timedelta, tzinfo

from tracekeep.errors import InvalidInputError

When = str | int | datetime | date

_UNIT_SECONDS = {
    "m|mins?|minutes?": 60,
    "h|hrs?|hours?": 3600,
    "d|days?": 86400,
    "w|weeks?": 7 * 86400,
    "mo|months?": 30 * 86400,
    "y|years?": 365 * 86400,
}
# The year comes first, so no spelling can be read in two ways.
_CALENDAR = r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?)(?:[t ]+(\d\d?)(:.*))?)?)?"

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def moment(when: When, *, end: bool = False, zone: tzinfo | None = None) -> int:
    """Epoch milliseconds. A period is its start or its `end`.

    A time that names no zone is in `zone`, or else local.
    """
    if isinstance(when, int):
        return when
    try:
        if isinstance(when, str):
            if (age := _age(when.strip())) is not None:
                return int((time.time() - age) * 1000)
            text = when.strip().lower()
            if text.isdecimal() and 11 < len(text) < 16:
                return int(text)
            edge = _period(text, datetime.now(zone).date() if zone else date.today())[end]
        else:
            edge = when if isinstance(when, datetime) else when + timedelta(days=end)
        if not isinstance(edge, datetime):
            edge = datetime.combine(edge, datetime.min.time())
        return round(edge.replace(tzinfo=edge.tzinfo or zone).timestamp() * 1000)
    except (ValueError, OverflowError, OSError):
        raise InvalidInputError(
            f"{when!r} is not a time. Give an age such as 7d or 12h, today, yesterday, monday, "
            "last week, a date with the year first such as 2026-03-01 or 2026-03, or a time such "
            "as 2026-03-01T14:30."
        ) from None


def period_name(by: str, when: str) -> str:
    """What `usage` calls the day, week or month that has this time."""
    longer = r"\d{4}([-/.]\d\d?)?|(?!past).*(month|year)" + ("|(?!past).*week" * (by == "day"))
    if by != "month" and re.fullmatch(longer, when.strip().lower()):
        raise InvalidInputError(f"{when!r} is more than a {by}. Add up by month, or give a date.")
    first = period_start(by, date.fromtimestamp(moment(when) // 1000))
    return first.isoformat()[: 7 if by == "month" else None]


def period_start(by: str, day: date) -> date:
    """The day itself, its week's Monday, or the first of its month."""
    return {"day": day, "week": day - timedelta(day.weekday()), "month": day.replace(day=1)}[by]


def refuse_bare_minutes(when: str) -> None:
    """For where taking months for minutes would do harm."""
    if found := re.fullmatch(r"(\d+) ?m( ago)?", when.strip().lower()):
        raise InvalidInputError(
            f"{when!r} could be minutes or months. Write {found[1]}min or {found[1]}mo."
        )


def _age(text: str) -> int | None:
    """In seconds."""
    if text.lower() == "now":
        return 0
    text = re.sub(r"(?i)^(?:an? |(?:past|last) (?=hour)|past (?=\D))", "1 ", text)
    if not (found := re.fullmatch(r"(?i)(?:last |past )?(\d{1,6}) ?([a-z]+)(?: ago)?", text)):
        return None
    if found[2] == "M":
        refuse_bare_minutes(text)
    for spellings, seconds in _UNIT_SECONDS.items():
        if re.fullmatch(spellings, found[2].lower()):
            return int(found[1]) * seconds
    return None


def _named_period(text: str, today: date) -> tuple[date, date] | None:
    """Such as `yesterday`, `last week`, or `monday`: the latest one, which may be today."""
    if not (found := re.fullmatch(r"(?:(this|last)[ _-]+)?([a-z]{3,})", text)):
        return None
    is_last, name = found[1] == "last", found[2]
    if name == "year":
        return _period(str(today.year - is_last), today)
    if name in ("week", "month"):
        first = period_start(name, today)
        if is_last:
            return period_start(name, first - timedelta(days=1)), first
        return first, period_start(name, first + timedelta(days=7 if name == "week" else 31))
    if text in ("today", "yesterday"):
        days_ago = int(text == "yesterday")
    elif weekdays := [number for number, day in enumerate(_WEEKDAYS) if day.startswith(name)]:
        days_ago = (today.weekday() - weekdays[0]) % 7 or 7 * is_last
    else:
        return None
    return today - timedelta(days_ago), today - timedelta(days_ago - 1)


def _period(text: str, today: date) -> tuple[date, date]:
    """Where a year, month, day or instant begins, and where the next one does."""
    if named := _named_period(text, today):
        return named
    if found := re.fullmatch(_CALENDAR, text):
        year, month, day, hour, rest = found.groups()
        first = date(int(year), int(month or 1), int(day or 1))
        if hour:
            return (datetime.fromisoformat(f"{first}T{hour:0>2}{rest.upper()}"),) * 2
        if not day:
            return first, (first + timedelta(days=31 if month else 366)).replace(day=1)
    elif len(text) == 8:
        first = date.fromisoformat(text)
    else:
        return (datetime.fromisoformat(text.upper()),) * 2
    return first, first + timedelta(days=1)
