"""Times are UTC epoch milliseconds."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_LATEST = 253_402_214_400_000  # The last day that `datetime` can show in any time zone.


def epoch_ms(written: object) -> int | None:
    """Read RFC 3339 (UTC if it has no zone) or milliseconds. What is invalid is absent."""
    if isinstance(written, str):
        try:
            moment = datetime.fromisoformat(written)
        except ValueError:
            tidy = written.strip().upper()
            return None if tidy == written else epoch_ms(tidy)
        at = ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MILLISECOND
        return at if 0 <= at < _LATEST else None
    return int(written) if isinstance(written, (int, float)) and 0 <= written < _LATEST else None
