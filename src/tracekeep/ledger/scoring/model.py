"""What scoring a Trace gives."""

from msgspec import Struct

VERSION = 3
# The points of each check, out of 100 for a cycle.
POINTS = {
    "observed": 10,
    "data": 10,
    "alternatives": 20,
    "confidence": 20,
    "reasoned_first": 20,
    "reflected": 20,
}


class Missing(Struct, frozen=True):
    """A record, or its payload at `field`, that is `erased`, `withheld` or `encrypted`."""

    record_id: str
    field: str
    state: str


class Loss(Struct, frozen=True):
    """`records` are the Actings that fail the check, then any others at fault.

    `missing` are records whose absent evidence might have passed it.
    """

    check: str
    points: int
    reason: str
    records: list[str]
    missing: list[str]


class CycleScore(Struct, frozen=True):
    session_id: str
    points: int
    losses: list[Loss]


class Bin(Struct, frozen=True):
    """Resolved forecasts with a probability from `low` up to `high`; the last bin includes 1."""

    low: float
    high: float
    forecasts: int
    mean_probability: float
    happened: float


class Forecasts(Struct):
    """The lists hold record ids. `stated` is `resolved` plus the number of `unresolved`."""

    stated: int = 0
    resolved: int = 0
    unresolved_share: float | None = None
    brier: float | None = None
    brier_if_unresolved_lost: float | None = None
    log_loss: float | None = None
    reliability: list[Bin] = []
    unresolved: list[str] = []
    superseded: list[str] = []
    late: list[str] = []
    unreadable: list[str] = []
    conflicting_outcomes: list[str] = []


class AsShown(Struct, frozen=True):
    """The figures of the records that are there, as if nothing were missing."""

    process: float | None
    brier: float | None
    brier_if_unresolved_lost: float | None
    log_loss: float | None


class Score(Struct, kw_only=True):
    """`process` is the mean of the cycles' points, or None if no cycle has an Acting.

    If anything is withheld or erased there is `as_shown`, and the figures that it names are the
    worst that the missing evidence could make them.
    """

    version: int
    agent_id: str
    records: int
    root: bytes
    process: float | None
    process_if_missing_lost: float | None  # The same as `process`, since version 2.
    scored_cycles: int
    unscored_cycles: int
    passed: dict[str, int]
    forecasts: Forecasts
    missing: list[Missing]
    cycles: list[CycleScore]
    as_shown: AsShown | None = None
    origins: dict[str, int] = {}  # How the records that are shown say that they got there.
