"""Choosing log times, when the clock can be wrong.

A clock that leaps ahead looks just like a ledger that lay idle, so the leap cannot be refused. It
shows only when the clock returns. Log time then returns too, in a *reset* that every later
checkpoint of the Trace states, so that only the entries of that period are dated wrongly.
"""

import os

from tracekeep.ledger.records.ids import now_ms

# Log time waits for a clock that is less far behind, as after a mistaken time zone.
_TOLERANCE_MS = 24 * 3600 * 1000
_START_OF_2026_MS = 1_767_225_600_000


def log_time(last: int) -> int:
    """Return the time of a Trace's next entries, given that of its last."""
    now = now_ms()
    return now if now >= last or (is_ahead(last) and _is_possible(now)) else last


def is_ahead(logged_at: int) -> bool:
    return logged_at - now_ms() > _TOLERANCE_MS


def _is_possible(now: int) -> bool:
    """A clock from before this code was written or installed has lost its battery, say."""
    try:
        installed_at = os.stat(__file__).st_mtime_ns // 1_000_000
    except OSError:
        installed_at = 0
    return now >= max(installed_at, _START_OF_2026_MS)
