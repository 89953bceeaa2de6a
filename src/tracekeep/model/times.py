"""Times are UTC epoch milliseconds."""

from datetime import UTC, datetime

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LATEST = 253_402_214_400_000  # The last day that `datetime` can show in any time zone.


def epoch_ms(written: object) -> int | None:
    """Read RFC 3339 (UTC if it has no zone) or milliseconds. What is invalid is absent."""
    if isinstance(written, str):
        try:
            moment = datetime.fromisoformat(written)
        except ValueError:
            tidy = written.strip().upper()
            return None if tidy == written else epoch_ms(tidy)
        since = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH
        at = since.days * 86_400_000 + since.seconds * 1000 + since.microseconds // 1000
        return at if 0 <= at < _LATEST else None
    return int(written) if isinstance(written, (int, float)) and 0 <= written < _LATEST else None
