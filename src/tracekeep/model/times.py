"""Times are UTC epoch milliseconds."""

from datetime import UTC, datetime

_LATEST = 253_402_214_400_000  # The last day that `datetime` can show in any time zone.


def epoch_ms(written: object) -> int | None:
    """Read a runtime's time: RFC 3339 (UTC if it has no zone) or milliseconds. Invalid is absent."""
    if isinstance(written, str):
        try:
            moment = datetime.fromisoformat(written)
        except ValueError:
            tidy = written.strip().upper()
            return None if tidy == written else epoch_ms(tidy)
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=UTC)
        # The half microsecond keeps float error from cutting a whole millisecond.
        written = moment.timestamp() * 1000 + 0.0005
    return int(written) if isinstance(written, (int, float)) and 0 <= written < _LATEST else None
