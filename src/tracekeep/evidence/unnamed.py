"""Traces that were kept although no Session could be named for them."""

from tracekeep.evidence.store import PRESENT, Evidence


def look_again(evidence: Evidence, kind: str) -> None:
    """Have the next sync ask anew whose they are, since a later release may know."""
    with evidence.transaction():
        evidence.db.execute(
            f"UPDATE paths SET signature = NULL WHERE missing = {PRESENT} AND source_id IN"
            " (SELECT source_id FROM sources WHERE session_id IS NULL AND kind = ?)",
            (kind,),
        )
