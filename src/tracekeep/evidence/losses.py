"""What damage has cost the archive, in words."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tracekeep.errors import DamagedError
from tracekeep.evidence.journal import FORGOTTEN
from tracekeep.evidence.store import Evidence, describe
from tracekeep.figures import count
from tracekeep.folder import EVIDENCE_FILE, INDEX_FILE, printable

# An earlier release's index is kept under this name while it may hold the last copy of some text.
EARLIER_INDEX = f"{INDEX_FILE}.earlier"
# A damaged archive is kept under such a name if its repair could not bring every Source along.
SET_ASIDE = f"{EVIDENCE_FILE}.*.damaged"


class Loss(NamedTuple):
    path: str
    problem: str


def losses(evidence: Evidence, original: Path | None = None) -> list[Loss]:
    """The losses that are neither mended nor accepted. For a copy, give its `original`."""
    lost: dict[int, int] = {}
    for (first,) in evidence.db.execute(
        "SELECT first_record_id FROM frames WHERE lost NOT NULL"
        " AND first_record_id NOT IN (SELECT first_record_id FROM accepted_losses)"
    ):
        frame = evidence.frame(first)
        lost[frame.source_id] = lost.get(frame.source_id, 0) + len(frame.lost)
    found = []
    for source_id, records in lost.items():
        how = f"it has lost {count(records, 'Record')} of {describe(evidence.source(source_id))}"
        error = DamagedError(original or evidence.path, how)
        found.append(Loss(printable(evidence.path_of(source_id)), printable(str(error))))
    if original:
        return found
    found += set_aside(evidence)
    if found and (earlier := evidence.path.with_name(EARLIER_INDEX)).exists():
        problem = (
            "this index of an earlier release may still have the lost text. That release can "
            f"export it from a folder that holds nothing but this file, as {INDEX_FILE}."
        )
        found.append(Loss(printable(str(earlier)), problem))
    return found


def accept_losses(evidence: Evidence, first_record_ids: Iterable[int]) -> None:
    evidence.db.executemany("REPLACE INTO accepted_losses VALUES (?)", zip(first_record_ids))


def set_aside(evidence: Evidence) -> list[Loss]:
    found = []
    for aside in sorted(evidence.path.parent.glob(SET_ASIDE)):
        problem = (
            f"this is {EVIDENCE_FILE} as it was when it was found damaged. Its repair could not "
            f"bring everything along{_lost_sessions(evidence)}. `tracekeep import BACKUP` brings "
            "back what a backup has. Delete this file to give up the rest, and with it the "
            "index's text of that."
        )
        found.append(Loss(printable(str(aside)), problem))
    return found


def lost_sources(evidence: Evidence) -> dict[int, str]:
    """By id, the names of the Sources that were sealed and never forgotten, but have no row."""
    rows = evidence.db.execute(
        """SELECT source_id,
            iif(json_valid(leaf), coalesce(leaf ->> 'session', leaf ->> 'name'), '?')
        FROM (SELECT source_id, CAST(leaf AS TEXT) AS leaf FROM sealed WHERE leaf NOT NULL)
        WHERE source_id NOT IN (SELECT source_id FROM sources)"""
    )
    return dict(rows)


def is_accounted_for(evidence: Evidence, source_id: int, runtime: str, key: str) -> bool:
    """Whether a Source that has gone was forgotten, or its Session was captured again."""
    query = f"""SELECT 1 FROM sessions AS s WHERE (runtime, key) = (?2, ?3) AND (
            EXISTS (SELECT 1 FROM sources WHERE session_id = s.session_id)
            OR session_id IN (SELECT session_id FROM forgotten))
        UNION ALL SELECT 1 FROM journal, json_each(data, '$.source_ids')
        WHERE kind = '{FORGOTTEN}' AND value = ?1"""
    return bool(evidence.db.execute(query, (source_id, runtime, key)).get)


def _lost_sessions(evidence: Evidence) -> str:
    names = sorted(set(lost_sources(evidence).values()))
    more = f" and {len(names) - 10:,} more" if len(names) > 10 else ""
    return f", such as {', '.join(names[:10])}{more}" if names else ""


def is_damaged(evidence: Evidence) -> bool:
    """Whether it has lost Records, accepted or not, or Sources that are not given up."""
    has_holes = evidence.db.execute("SELECT EXISTS (SELECT 1 FROM frames WHERE lost NOT NULL)").get
    return bool(has_holes) or has_set_aside(evidence.path.parent)


def has_set_aside(folder: Path) -> bool:
    return any(folder.glob(SET_ASIDE))
